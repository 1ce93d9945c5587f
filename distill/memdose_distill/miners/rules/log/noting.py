"""All that mining needs of one run, as JSON that the library keeps, and that JSON read back."""

import json
import re
import zlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from memdose_distill.miners.rules.log.answer_key import pair
from memdose_distill.miners.rules.log.faults import Fault, Values, faults_of
from memdose_distill.miners.rules.log.records import Trace, Turn, Use
from memdose_distill.miners.rules.log.refusals import is_message, kind_of
from memdose_distill.miners.rules.log.traits import Bulk, Trait
from memdose_distill.miners.rules.log.values import Seen, flatten
from memdose_distill.redaction.redact import MARKS
from memdose_distill.run import Run
from memdose_distill.tool_calls.parse import calls_of
from memdose_distill.tool_calls.records import Call, Computed
from memdose_dosing.words import content_words

NOTES = "evidence 5"
"""Raise the number with any change to what is noted, the reading of faults included."""

_REQUEST = 400
_INSTRUCTED = 0.9
"""The share of an error's words that a sentence of the system prompt needs, to say the same."""
_HARNESSES = ("claude-code", "qwen-code", "codex", "gemini-cli", "opencode", "copilot-cli", "pi")
_HOME = re.compile(r"(?:/home|/Users|[A-Za-z]:[\\/]Users)[\\/][^\\/\s]+|^/root(?=/)")
_SIGNATURE = re.compile(r"^[ \t*`-]*(?:def )?([A-Za-z]\w*[._][\w.]*)\(([^()\n]*)\)", re.M)
_PARAMETER = re.compile(r"(?:^|,)\s*(\w+)(?:[^,[]|\[[^]]*\])*")


def note_on(run: Run) -> list[Any]:
    calls = [call for call in calls_of(run) if call.status != "skipped"]
    values = [flatten(call.arguments) for call in calls]
    asked = [n for n, step in enumerate(run.steps) if step.kind == "user" and not step.harness]
    seen = Seen()
    uses = _uses(run, calls, values, seen)
    expected, missing, due = _beside_the_key(run, calls, values, uses)
    given: dict[int, list[str]] = defaultdict(list)
    for call, held, use in zip(calls, values, uses, strict=True):
        use[0] = max(bisect_right(asked, call.step) - 1, 0)
        given[use[0]] += (v for found in held.values() for v in found if isinstance(v, str))
    texts = [run.task, *(run.steps[n].text for n in asked[1:])]
    acted = {*given, len(texts) - 1}
    turns = [
        [step, text[:_REQUEST], _stems(text, given[number]) if number in acted else []]
        for number, (step, text) in enumerate(zip(asked or [0], texts, strict=True))
    ]
    troubled = missing or any(call.status == "failed" for call in calls)
    fields = {name: sorted(found) for name, found in list(seen.fields.items())[:40] if found}
    head = [
        *(run.task_id, run.scenario, run.project, run.time),
        *(run.success, run.feedback[:2000], expected, missing),
        *(_documented(run) if troubled else "", json.dumps(fields)),
    ]
    return [run.environment, head, turns, uses, due]


def trace_of(id: str, note: list[Any]) -> Trace:
    _, head, turns, uses, due = note
    trace = Trace(id, *head)
    trace.turns = [Turn(trace, *turn) for turn in turns]
    for index, (turn, *fields, more) in enumerate(uses):
        use = Use(trace, trace.turns[turn], index, *fields)
        if more:
            _read_more(use, more)
        trace.uses.append(use)
        use.turn.uses.append(use)
    for index, values in due:
        right = {path: _read(held) for path, held in values.items()}
        use = replace(trace.uses[index], status="worked", values=right, faults=(), origins={})
        trace.due.append(replace(use, signature=_hash(repr(values))))
    return trace


def _uses(run: Run, calls: Sequence[Call], values: Sequence[Values], seen: Seen) -> list[Any]:
    uses = []
    given: dict[str, set[str]] = defaultdict(set)
    seen.tell(run.instructions)
    seen.tell(run.task)
    by_step = defaultdict(list)
    for call, held in zip(calls, values, strict=True):
        by_step[call.step].append((call, held))
    for number, step in enumerate(run.steps):
        if step.kind == "user":
            seen.tell(step.text)
        made = by_step.get(number, [])
        result, answer = _json(step.text) if made else None, _hash(step.text)
        for call, held in made:
            texts = [(p, v) for p, found in held.items() for v in found if isinstance(v, str)]
            # A step's output is one call's result only if the step made no other.
            alone = call.worked and len(made) == 1 and call.form != "shell"
            kind = kind_of(call.text, result, [v for _, v in texts]) if alone else ""
            more = {
                "odd": [p for p, found in held.items() if any(map(_is_odd, found))],
                "shared": sorted({f"{name} {p}" for p, v in texts for name in given.get(v, ())}),
                "words": [_portable(word, run.project)[:80] for word in call.words[:16]],
                "built_in": _is_built_in(call, run),
                "faults": _faults(call, held, run) if call.failed or is_message(kind) else (),
            }
            signature = _hash(repr((call.name, call.words[:1], sorted(call.arguments.items()))))
            uses.append(
                [
                    *(0, number, call.tool, call.name, call.form, call.status, _written(held)),
                    *(signature, kind, answer, seen.origins(held)),
                    {name: value for name, value in more.items() if value},
                ]
            )
            for _, value in () if call.failed else texts:
                given[value].add(call.name)
        if made:
            seen.show(*made[-1], result)
    return uses


def _is_built_in(call: Call, run: Run) -> bool:
    """A harness names the tools that users add after their server, as `mcp__linear__search`."""
    return run.agent in _HARNESSES and call.form == "json" and "__" not in call.name


def _portable(word: str, project: str) -> str:
    """A path as it holds on any machine: relative to the project, or else to the home folder."""
    if project[1:]:
        word = word.replace(f"{project}/", "./").replace(f"{project}\\", ".\\")
    return "." if word == project else _HOME.sub("~", word)


def _faults(call: Call, values: Values, run: Run) -> list[Fault]:
    """Each is marked if one sentence of the system prompt has most of its words."""
    faults = []
    for fault in faults_of(call, values):
        words = content_words(fault.template)
        shared = (len(words & sentence) for sentence in _sentences(run.instructions))
        instructed = len(words) > 2 and max(shared, default=0) >= _INSTRUCTED * len(words)
        faults.append(fault._replace(instructed=instructed))
    return faults


@lru_cache(maxsize=64)
def _sentences(instructions: str) -> list[set[str]]:
    return [content_words(part) for part in re.split(r"(?<=[.!?])\s+|\n", instructions)]


def _beside_the_key(
    run: Run, calls: Sequence[Call], values: Sequence[Values], uses: Sequence[Any]
) -> tuple[list[str] | None, list[str], list[Any]]:
    if not isinstance(run.expected, tuple):
        return None, [], []
    expected = [(c.name, flatten(c.arguments)) for c in calls_of(replace(run, steps=run.expected))]
    made = [n for n, call in enumerate(calls) if not call.failed]
    paired, missing = pair([(calls[n].name, values[n]) for n in made], expected)
    for position, number in enumerate(made):
        more, (wanted, surplus) = uses[number][-1], paired.get(position, ({}, []))
        more["key"] = "extra" if position not in paired else "wrong" if wanted else "right"
        if wanted:
            more["wanted"] = _written(wanted)
        if surplus:
            more["surplus"] = surplus
    tried = {call.name: number for number, call in enumerate(calls) if call.failed}
    due = [[tried[name], _written(right)] for name, right in missing if name in tried]
    return [name for name, _ in expected], [name for name, _ in missing], due


def _stems(request: str, values: Sequence[str]) -> list[str]:
    own = content_words(" ".join(values))
    return sorted(
        stem for stem in content_words(MARKS.sub("", request[:1000])) - own if stem.isalpha()
    )


def _documented(run: Run) -> str:
    return "\n".join([*_signatures(run.instructions), *run.tools])


@lru_cache(maxsize=64)
def _signatures(instructions: str) -> list[str]:
    return [
        f"{name}({', '.join(f'{each}=...' for each in _PARAMETER.findall(inside))})"
        for name, inside in _SIGNATURE.findall(instructions)
    ]


def _json(text: str) -> Any:
    try:
        return json.loads(text) if text.lstrip()[:1] in ("{", "[", '"') else None
    except (ValueError, RecursionError):
        return None


def _hash(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):x}"


def _is_odd(value: Any) -> bool:
    return isinstance(value, Bulk | Computed)


def _written(values: Values) -> Values:
    """What JSON has no word for is written as a list, which no real value here is."""

    def write(value: Any) -> Any:
        if isinstance(value, Bulk):
            return [value.type, value.size]
        return [value.source] if isinstance(value, Computed) else value

    return {path: list(map(write, held)) for path, held in values.items()}


def _read(held: list[Any]) -> list[Any]:
    return [v if type(v) is not list else Bulk(*v) if len(v) == 2 else Computed(*v) for v in held]


def _read_more(use: Use, more: dict[str, Any]) -> None:
    for name, value in more.items():
        if name == "odd":
            use.values = {**use.values, **{path: _read(use.values[path]) for path in value}}
        elif name == "wanted":
            use.wanted = {path: _read(held) for path, held in value.items()}
        elif name == "faults":
            use.faults = [_fault(*fault) for fault in value]
        else:
            setattr(use, name, value)


def _fault(*fields: Any) -> Fault:
    fault = Fault(*fields)
    traits = tuple(Trait(kind, tuple(terms)) for kind, terms in fault.traits)
    return fault._replace(traits=traits, echoes=tuple(fault.echoes), names=tuple(fault.names))
