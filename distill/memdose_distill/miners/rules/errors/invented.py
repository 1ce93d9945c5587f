"""Calls of tools that do not exist.

Advice about Python names only the right function, because a small model copies any name that it
sees. It repeats the whole signature, since the agent has shown that it loses it in a long list.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import log as ln

from memdose_distill.miners.rules.check import Occasion, check
from memdose_distill.miners.rules.errors.survey import Case, runs_in
from memdose_distill.miners.rules.errors.ways import ways_past
from memdose_distill.miners.rules.learned import Advice, Learned
from memdose_distill.miners.rules.log.log import Log
from memdose_distill.miners.rules.log.records import Use
from memdose_distill.tool_calls.effects import only_reads, words_of
from memdose_dosing.words import content_words

_MARGIN = 1.25
"""How far the likeliest tool must lead the next."""


@dataclass(frozen=True, slots=True)
class NoSuchTool:
    name: str
    right: str = ""

    def replay(self, log: Log) -> Iterator[Occasion]:
        for use in log.calls(self.name):
            trace = use.trace
            # A run that needed no call of the supposed right tool shows that the guess is wrong.
            needed = trace.first if trace.success else trace.expected
            misread = bool(self.right) and needed is not None and self.right not in needed
            if use.worked or misread or any(fault.kind == "no_tool" for fault in use.faults):
                yield Occasion(use, False, use.worked or misread)


def invented(groups: Sequence[Sequence[Case]], log: Log) -> Iterator[Learned]:
    by_key: dict[tuple[str, str], list[Case]] = defaultdict(list)
    for cases in groups:
        use = cases[0].use
        if cases[0].fault.kind != "no_tool":
            continue
        right = "" if use.form == "shell" else _meant(cases, log)
        if right and check([NoSuchTool(use.name, right)], log).needed:
            by_key["instead", right] += cases
        elif use.form == "shell" and any(ways_past(case.use) for case in cases):
            continue  # it can be run after all, if in no one way
        elif use.form == "shell" and "not found" in cases[0].fault.text:
            by_key["no_tool", use.tool] += cases
        else:
            by_key["no_tool", "" if use.form == "python" else use.name] += cases
    for key, cases in by_key.items():
        right = key[1] if key[0] == "instead" else ""
        rules = [NoSuchTool(name, right) for name in sorted({case.use.name for case in cases})]
        record = check(rules, log)
        # Once may be a typo, unless it cost the run.
        if record.needed and (
            runs_in(cases) > 1 or (right and cases[0].use.trace.success is False)
        ):
            yield Learned(key, rules, record, _advice(key[1], right, cases, log))


def recalled(name: str, log: Log) -> Advice:
    job = " ".join(words_of(name.rpartition(".")[2]))
    return Advice(f"To {job}, call {log.documented.get(name, name)}.", f"you need to {job}", [name])


def _advice(name: str, right: str, cases: Sequence[Case], log: Log) -> Advice:
    use, errors = cases[0].use, [case.fault.template for case in cases]
    if right and use.form == "python":
        return replace(recalled(right, log), errors=errors)
    if right:
        text = f"Call {right}, not {use.name}, which does not exist."
        return Advice(text, f"calling {right}", [use.name, right], errors=errors, stated=True)
    if not name:
        text = "Call only functions that are documented, by their exact names; never guess one."
        return Advice(text, "choosing a function", errors=errors)
    if name == use.tool and use.form == "shell":
        text = f'Do not run {name}: it is not installed (error: "command not found").'
    else:
        text = f"Do not call {name}: it does not exist."
    return Advice(text, f"calling {name}", [name], errors=errors, stated=True)


def _meant(cases: Sequence[Case], log: Log) -> str:
    """What the key calls, or the real tool that shares most rare words with the invented call."""
    use = cases[0].use
    due = {name for case in cases for name in case.use.trace.expected or ()} - log.always_keyed
    if len(due) == 1 and only_reads(min(due)) == only_reads(use.name):
        return due.pop()
    real = {name for name, uses in log.by_tool.items() if any(other.worked for other in uses)}
    known = {name: name for name in real} | log.documented
    known.pop(use.name, None)
    space, _, last = use.name.rpartition(".")
    words = {name: content_words(line.removeprefix(space)) for name, line in known.items()}
    counts = Counter(word for found in words.values() for word in found)
    strong = content_words(" ".join([last, *use.values]))
    weak = {stem for case in cases for stem in case.use.turn.stems}

    def score(name: str) -> float:
        shared = sum(
            ln(1 + len(known) / counts[word]) * (2 * (word in strong) + (word in weak))
            for word in sorted(words[name])
        )
        return shared * (1 + name.startswith(f"{space}.")) * (1 + _followed(cases, name))

    ranked = sorted(known, key=lambda name: (-score(name), name))[:2]
    if not ranked or (ranked[1:] and score(ranked[0]) <= _MARGIN * score(ranked[1])):
        return ""
    # A tool that changes things must never be offered to code that wished only to look.
    return (
        ranked[0] if only_reads(ranked[0]) == only_reads(last) and strong & words[ranked[0]] else ""
    )


def _followed(cases: Sequence[Case], name: str) -> bool:
    def next_call(use: Use) -> str:
        return use.between[0].name if use.between else ""

    return 2 * sum(next_call(case.use) == name for case in cases) > len(cases)
