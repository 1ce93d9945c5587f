"""Join what an owner said in different conversations, where it is one thing in changing words."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

from memdose_distill.miners.people import meaning
from memdose_distill.miners.people.changes import claim_of, effect_of_rule
from memdose_distill.miners.people.habits import Habit
from memdose_distill.miners.people.limits import MIN_HABIT_TASKS, MIN_SHARED, MIN_TASKS, SAME
from memdose_distill.miners.people.sentences import cues_of, subject_words
from memdose_distill.miners.people.statements import Statement

_RECURS = "the owner said something like it in another conversation too"


@dataclass(frozen=True, slots=True)
class Said:
    """A statement, and where it was made."""

    run: str
    task: str
    """Equal for two runs of one scenario, and for two that open with the same request."""
    statement: Statement
    key: str
    """Equal for the statements of one rule."""
    vector: str = ""
    habit: Habit | None = None


def key_of(text: str) -> str:
    """Equal for statements that differ only in letter case, punctuation and articles."""
    words = re.findall(r"\w+", text.casefold().replace("do not", "don't").replace("'", ""))
    return " ".join(word for word in words if word not in ("a", "an", "the", "please"))


def count_tasks(said: Iterable[Said]) -> int:
    return len({each.task for each in said})


def join_by_meaning(history: Sequence[Said]) -> list[Said]:
    """Give the statements that repeat each other one key and one wording, and keep their order.

    Likeness of meaning alone sends a statement to review. To count as the same rule it must be
    very close or share most words, since the embedder takes "use tabs" for "use spaces".
    """
    joined = list(history)
    sides = defaultdict(list)
    for position, said in enumerate(history):
        if said.vector and not said.habit:
            sides["forbids" in cues_of(said.statement.text)].append(position)
    for side in sides.values():
        for group in meaning.group([history[position].vector for position in side]):
            members = [history[side[index]] for index in group]
            if count_tasks(members) >= MIN_TASKS:
                for index, said in zip(group, _join(members), strict=True):
                    joined[side[index]] = said
    return joined


def _join(members: Sequence[Said]) -> Iterator[Said]:
    typical = _most_typical(members)
    text, claim = typical.statement.text, claim_of(typical.statement.text)
    words = subject_words(text)

    def agrees(said: Said) -> bool:
        other = said.statement.text
        return bool(words & subject_words(other)) and not effect_of_rule(claim_of(other), claim)

    def repeats(said: Said) -> bool:
        other = subject_words(said.statement.text)
        if said.statement.verdict == "stands":  # a rule with a word of its own is another rule
            return other == words
        if len(other - words) == len(words - other) == 1:  # "to staging" and "to production"
            return False
        shares_words = len(words & other) >= MIN_SHARED * len(words)
        return shares_words or meaning.cosine(said.vector, typical.vector) >= SAME

    alike = [said is typical or agrees(said) for said in members]
    same = [is_alike and repeats(said) for said, is_alike in zip(members, alike, strict=True)]
    repeated = list(compress(members, same))
    is_request = bool(cues_of(text) - {"follows up"})
    support = list(compress(members, alike)) if is_request else repeated
    is_meant = any(said.statement.verdict != "mentioned" for said in support)
    recurs = count_tasks(support) >= (MIN_TASKS if is_meant else MIN_HABIT_TASKS)
    # The first key stays when a better wording comes, so that a person's decision stays too.
    key = min(repeated, key=lambda said: said.statement.verdict != "stands").key
    for said, is_same in zip(members, same, strict=True):
        if is_same:
            held = _RECURS if recurs else said.statement.doubt
            statement = replace(said.statement, text=text, doubt=held)
            if statement.verdict == "corrected" and said.key != key:  # less sure than exact words
                statement = replace(statement, verdict="wished")
            yield replace(said, key=key, statement=statement)
        else:
            yield said


def _most_typical(members: Sequence[Said]) -> Said:
    """Choose a rule that stands, or else the plain statement with the fewest words of its own."""
    counts = Counter(word for said in members for word in subject_words(said.statement.text))

    def rank(said: Said) -> tuple[bool, bool, float]:
        statement, words = said.statement, subject_words(said.statement.text)
        shared = sum(counts[word] > 1 for word in words) / max(len(words), 1)
        return statement.verdict == "stands", statement.verdict != "mentioned", shared

    return max(members, key=rank)


def add_habits(
    history: Sequence[Said], habits: Iterable[Habit], tasks: dict[str, str]
) -> list[Said]:
    """Put each request for a habit into the history, in place of the sentence that made it.

    Args:
        history: A project's statements, in order.
        habits: The project's habits.
        tasks: The task of each run, from the oldest run to the latest.
    """
    by_step = defaultdict(list)
    for said in history:
        by_step[said.run, said.statement.step].append(said)
    for habit in habits:
        about = [
            said
            for place in habit.asked_at
            for said in by_step[place]
            if not said.habit and habit.setting.words <= subject_words(said.statement.text)
        ]
        rule = next((said for said in about if said.statement.verdict == "stands"), None)
        text, key = (rule.statement.text, rule.key) if rule else (habit.text, repr(habit.setting))
        for run, step in habit.asked_at:
            request = Said(run, tasks[run], Statement(step, text, "stands"), key, habit=habit)
            by_step[run, step] = [*(s for s in by_step[run, step] if s not in about), request]
    order = {run: position for position, run in enumerate(tasks)}
    places = sorted(by_step, key=lambda place: (order[place[0]], place[1]))
    return [said for place in places for said in by_step[place]]
