"""A run's goal, constraints, decisions, work, failures and remainder, in its own words."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from distill.memory.handoff import work
from distill.memory.handoff.deeds import clip, deed_of
from distill.memory.handoff.layout import Briefing, Section, fit
from distill.memory.ledger import cues
from distill.memory.ledger.accounts import Accounts
from distill.memory.ledger.claims import terms_of
from distill.memory.ledger.keeper import Place, Review, keep
from distill.memory.ledger.memo import Kind, Memo, Speaker
from distill.memory.ledger.statements import Statement, statements_in
from distill.readers.read import ReadOptions, ReadReport, read_runs
from distill.run import Run, Step
from dosing.errors import InputError
from dosing.render import without_dose

TOKENS = 2000

_DEAD_END = re.compile(
    r"(?i)^(?!if\b).*\b(?:(?<!that )(?:did|does|wo)(?:n.t| not) (?:work"
    r"|help|fix)|dead end|made it worse"
    r"|(?:i|we) tried|no effect|(?:failed|fails) because)\b"
)
_FOUND = re.compile(
    r"(?i)\b(?:root cause|turn(?:s|ed) out|caused by|the (?:bug|cause|problem|issue) (?:is|was))\b"
    r"(?! (?:now )?(?:resolved|fixed))"
)
_REMAINS = re.compile(
    r"(?i)\b(?:still (?:need|ha(?:ve|s) to|to do|fail|missing)|remain(?:s|ing)|left to do|not yet"
    r"|ha(?:ve|s)(?:n.t| not)|next steps?|todo:|(?:next|then),? (?:i"
    r"|we)(?:.ll| will| need))|^next[,:]"
)


def briefing_for(path: str, tokens: int = TOKENS) -> Briefing:
    """For the run in a transcript. Reading it redacts it."""
    return brief(chosen_run(read_runs([path], ReadOptions(), ReadReport()))[0], tokens)


def chosen_run(runs: Iterable[Run], id: str | None = None) -> tuple[Run, int]:
    """The run of that id or task, or else the latest that a person began; and out of how many."""
    best, count = None, 0
    for run in runs:
        if id is None or id == run.task_id or run.id.startswith(id):
            count += 1
            best = max(run, best or run, key=lambda run: (bool(_requests(run)), run.time))
    if best is None:
        raise InputError(f"--run {id}: no run has that id or task. `memdose runs` lists them.")
    return best, count


def brief(run: Run, tokens: int = TOKENS, teacher: Review | None = None) -> Briefing:
    said = _said(run, teacher)
    deeds = [deed_of(step, run.project) for step in run.steps if step.kind == "call"]
    failures, mended = work.failed(deeds)
    tasks = work.plan(run.steps)
    asks = list(dict.fromkeys(filter(None, map(_asked, _requests(run)[:0:-1]))))
    reply = next((step.text for step in reversed(run.steps) if step.kind == "agent"), "")

    def lines(kind: Kind, cue: re.Pattern[str] | None = None) -> list[str]:
        found = (e for e in reversed(said) if e.kind == kind and (not cue or cue.search(e.text)))
        whole = (e for e in found if kind == "constraint" or not e.text.endswith(":"))
        return list(dict.fromkeys(map(_line, whole)))

    left = [words for words, finished in tasks if not finished]
    left += [s.text for s in statements_in(reply, "agent") if _remains(s)] + lines("question")
    finished = [f"The agent ticked off: {words}" for words, finished in reversed(tasks) if finished]
    sections = [
        Section("goal", "Goal", [clip(text, 4 * tokens) for text in _goal(run)], 1, prose=True),
        Section("requests", "Asked since", asks, 2, backwards=True),
        Section("constraints", "The user's constraints", lines("constraint"), 0, backwards=True),
        Section("decisions", "Decided", lines("decision"), 2, backwards=True),
        Section("findings", "Found", lines("finding", _FOUND), 3, backwards=True),
        Section("done", "Done", work.done(deeds) + finished, 2),
        Section(
            "failures", "Failed: do not repeat as it was", lines("finding", _DEAD_END) + failures, 2
        ),
        Section("mended failures", "Failed at first", mended, 3),
        Section(
            "still to do",
            "Left to do",
            _distinct([*_ending(run), *left, *work.loose_ends(deeds)]),
            2,
        ),
        Section(
            "last reply", "The agent's last words", [clip(reply, 800)] * bool(reply), 2, prose=True
        ),
    ]
    return fit(sections, tokens)


def _requests(run: Run) -> list[str]:
    return [without_dose(s.text) for s in run.steps if s.kind == "user" and not s.harness]


def _said(run: Run, teacher: Review | None) -> list[Memo]:
    """What holds at the end. With no embedder, since a hook waits for this and no query follows."""

    def review(found: list[Statement], speaker: Speaker, accounts: Accounts) -> list[Statement]:
        found = teacher(found, speaker, accounts) if teacher else found
        return [s for s in found if s.core and (speaker == "user" or not _muses(s))]

    accounts = Accounts(None)
    spoken = (
        replace(step, kind="user") if step.rejected else step
        for step in run.steps
        if step.kind != "call" or (step.rejected and step.text)
    )
    keep(spoken, accounts, Place(), review)
    return accounts.current()


def _muses(statement: Statement) -> bool:
    """An agent's "maybe", as it thinks aloud, is nothing that is left to do."""
    stated = statement.listed or cues.UNDECIDED.search(statement.text)
    return statement.kind == "question" and not stated


def _line(entry: Memo) -> str:
    return entry.words if entry.kind == "constraint" else f"({entry.speaker}) {entry.words}"


def _goal(run: Run) -> list[str]:
    """A bare command such as `/init` means what the harness expanded it to."""
    goal = without_dose(run.task or "".join(_requests(run)[:1])).strip()
    expanded = [clip(step.text, 400) for step in run.steps[1:2] if step.harness]
    return [goal, *expanded] if re.fullmatch(r"/[\w:-]+", goal) else [goal] * bool(goal)


def _asked(request: str) -> str:
    """Without what another heading shows, or would show had it not been superseded."""
    found = (s for s in statements_in(request, "user") if s.kind not in ("decision", "constraint"))
    words = " ".join(s.text for s in found if terms_of(s.text))
    return "" if cues.AGREES.match(words) and len(words) < 30 else clip(words, 600)


def _remains(statement: Statement) -> bool:
    asks = statement.kind == "question" and statement.text.endswith("?")
    return bool(statement.core) and (asks or bool(_REMAINS.search(statement.text)))


def _ending(run: Run) -> list[str]:
    """How the run stopped, where that is not with the agent's reply."""
    steps = [step for step in run.steps if not step.harness]
    last = steps[-1] if steps else Step("agent")
    lines = ["The run was scored as failed."] * (run.success is False)
    if last.kind == "user":
        lines.append(f'The user\'s last message has no reply: "{clip(last.text, 300)}"')
    elif last.kind == "call" and run.success is None:
        lines.append(f"The log ends with the call {deed_of(last, run.project).words}.")
    return lines


def _distinct(lines: Sequence[str]) -> list[str]:
    plain = {re.sub(r"^\((?:user|agent)\) ", "", " ".join(x.split())): x for x in lines}
    return [" ".join(line.split()) for line in plain.values()]
