"""Takes a run's steps into the accounts, one after another."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from distill.memory.ledger import cues
from distill.memory.ledger.accounts import Accounts
from distill.memory.ledger.claims import terms_of
from distill.memory.ledger.memo import Speaker
from distill.memory.ledger.statements import Statement, findings_in, statements_in
from distill.run import Step
from dosing.render import without_dose

_BRIEF = 5
"""Terms, in what names a subject and little else."""

Review = Callable[[list[Statement], Speaker, Accounts], list[Statement]]
"""A second opinion on a message's statements, which may relabel them or leave some out."""


@dataclass(slots=True)
class Place:
    """Where the conversation stands."""

    turn: int = 0
    asked: Statement | None = None
    """The question or proposal that the last message ended with."""
    asker: Speaker = "user"
    request: str = ""
    """The user's last message, if that was short and settled nothing."""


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
    found = list(_in_context(found, place.request if speaker == "agent" else ""))
    idle = all(statement.kind in ("finding", "question") for statement in found)
    if speaker == "user" or not idle:
        place.request = text.strip() if idle and len(text) <= 40 * _BRIEF else ""
    questions = [statement for statement in found[-3:] if statement.kind == "question"]
    # "I suggest Redis. Shall I go ahead?" asks about the first.
    questions.sort(key=lambda statement: statement.claim.shape != "word")
    place.asked, place.asker = questions[-1] if questions else None, speaker
    for statement in review(found, speaker, accounts) if review else found:
        if statement.kind != "question" or _stays_open(statement):
            accounts.take(statement, speaker, turn)


def _in_context(found: list[Statement], request: str) -> Iterator[Statement]:
    """After "And the admin console?", a bare "I'll use port 7001" is about that console."""
    before = request
    for statement in found:
        claim, theirs = statement.claim, terms_of(before)
        bare = len(claim.subject) < 2 and claim.shape != "word" and not claim.changes
        asks = before is request and ("?" in before or cues.UNDECIDED.search(before))
        tied = (
            claim.subject & theirs or cues.ASKS_NEXT.match(before) or (asks and not claim.subject)
        )
        chooses = statement.kind in ("decision", "question")
        if bare and chooses and tied and len(theirs) <= _BRIEF:
            statement = replace(statement, context=before)
        if statement.kind != "finding":
            before = ""
        elif not request:
            before = statement.text
        yield statement


def _stays_open(question: Statement) -> bool:
    """Most questions only ask for an answer, and the answer is what is worth keeping."""
    if cues.UNDECIDED.search(question.text) or question.listed:
        return True
    return bool(cues.PROPOSES.search(question.text)) and not cues.ASKS_LEAVE.match(question.text)
