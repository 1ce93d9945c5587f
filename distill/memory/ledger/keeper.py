"""Takes a run's steps into the accounts, one after another."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from distill.memory.ledger import cues
from distill.memory.ledger.accounts import Accounts
from distill.memory.ledger.entry import Speaker
from distill.memory.ledger.statements import Statement, findings_in, statements_in
from distill.run import Step
from dosing.render import without_dose

Review = Callable[[list[Statement], Speaker, Accounts], list[Statement]]
"""A second opinion on a message's statements, which may relabel them or leave some out."""


@dataclass(slots=True)
class Place:
    """Where the conversation stands."""

    turn: int = 0
    asked: Statement | None = None
    """The question or proposal that the last message ended with."""
    asker: Speaker = "user"


def keep(steps: Iterable[Step], accounts: Accounts, place: Place, review: Review | None) -> None:
    for step in steps:
        if step.kind == "call":
            for finding in findings_in(step):
                accounts.take(finding, "tool", max(place.turn, 1))
        elif not step.harness:
            place.turn += step.kind == "user"
            _keep_message(without_dose(step.text), step.kind, accounts, place, review)


def _keep_message(
    text: str, speaker: Speaker, accounts: Accounts, place: Place, review: Review | None
) -> None:
    found, turn = list(statements_in(text, speaker)), max(place.turn, 1)
    if found and place.asked and place.asker != speaker:
        found = found[accounts.answer(place.asked, place.asker, found[0], turn) :]
    questions = [statement for statement in found[-3:] if statement.kind == "question"]
    # "I suggest Redis. Shall I go ahead?" asks about the first.
    questions.sort(key=lambda statement: statement.claim.shape != "word")
    place.asked, place.asker = questions[-1] if questions else None, speaker
    for statement in review(found, speaker, accounts) if review else found:
        if statement.kind != "question" or _stays_open(statement):
            accounts.take(statement, speaker, turn)


def _stays_open(question: Statement) -> bool:
    """Most questions only ask for an answer, and the answer is what is worth keeping."""
    if cues.UNDECIDED.search(question.text) or question.listed:
        return True
    return bool(cues.PROPOSES.search(question.text)) and not cues.ASKS_LEAVE.match(question.text)
