"""Reading runs: all that mining needs of one run as a JSON note, and the index made from notes.

The library keeps the notes, so that no transcript is worked through twice.
"""

import json
import re
import zlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from memdose_distill.miners.projects import project_of
from memdose_distill.miners.protocol import Corpus
from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.constraints import Constraint, Sized, Values, as_text
from memdose_distill.miners.rules.expected_calls import match_calls
from memdose_distill.miners.rules.index import IndexedCall, IndexedRun, RunIndex, Turn
from memdose_distill.miners.rules.origins import OriginTracker, flatten
from memdose_distill.miners.rules.parsed_errors import ParsedError, parse_errors
from memdose_distill.miners.rules.relabel import (
    is_message,
    mark_operands,
    mark_silent_errors,
    result_kind,
)
from memdose_distill.readers.text_calls import has_several_commands
from memdose_distill.records import Run, Step
from memdose_distill.redaction.redact import MARKS
from memdose_distill.replay import moments
from memdose_distill.tool_calls.effects import only_reads, words_of
from memdose_distill.tool_calls.parse import calls_of
from memdose_distill.tool_calls.records import Computed, ToolCall
from memdose_dosing.checks import is_warning
from memdose_dosing.text import content_words, split_sentences, without_home

NOTES = "evidence 10"
"""Raise the number with any change to what is noted, the parsing of errors included."""

Note = list[Any]
"""A call's note lists the fields of `IndexedCall` in order, and then the optional ones by name."""

_HARNESSES = ("claude-code", "qwen-code", "codex", "gemini-cli", "opencode", "copilot-cli", "pi")
_PREFIXING_HARNESSES = ("claude-code", "codex")
"""These name each tool that a user adds after its server, as in `mcp__linear__search`."""
_HARNESS_WORDS = frozenset(
    words_of(
        "activate agent apply ask bash code codesearch command content create directory edit editor"
        " enter exit fetch file files find glob google grep intent list ls lsp many memory mode"
        " multiedit patch plan powershell question read replace report run save search shell skill"
        " stop str task todo todoread todos todowrite update user view web webfetch websearch write"
    )
)
"""The other harnesses' own tools are named with these words alone."""
_SIGNATURE = re.compile(r"^[ \t*`-]*(?:def )?([A-Za-z]\w*[._][\w.]*)\(([^()\n]*)\)", re.M)
_PARAMETER = re.compile(r"(?:^|,)\s*(\w+)(?:[^,[]|\[[^]]*\])*")
_STATE = re.compile(r"[A-Za-z][a-z]*(?:[ _-][a-z]+){0,2}|[A-Z]+(?:_[A-Z]+){0,2}")


def load_indexes(corpus: Corpus) -> dict[str, RunIndex]:
    """Index a corpus by environment, since two environments can give one tool different rules."""
    corpus.save_notes(NOTES, ((r.id, take_note(r)) for r in corpus.runs_without_notes(NOTES)))
    runs = defaultdict(list)
    for id, (environment, *note) in corpus.saved_notes(NOTES):
        runs[environment].append(_read_note(id, *note))
    return {environment: _build_index(runs[environment]) for environment in sorted(runs)}


def take_note(run: Run) -> Note:
    """Extract what mining needs of a run."""
    calls = [call for call in calls_of(run) if call.status != "skipped"]
    values = [flatten(call.arguments) for call in calls]
    requests = [
        number
        for number, step in enumerate(run.steps)
        if step.kind == "user" and not step.harness and not is_warning(step.text)
    ]
    notes, result_fields = _note_calls(run, calls, values, requests)
    expected, missing, corrected = _note_expected(run, calls, values, notes)
    went_wrong = missing or any(call.failed for call in calls)
    head = [
        *(run.task_id, run.scenario, project_of(run), run.time, run.success),
        *(run.feedback[: limits.MAX_FEEDBACK_LENGTH], expected, missing),
        _documented_tools(run) if went_wrong else "",
        json.dumps(result_fields),
        _hash(repr((NOTES, run.task, run.steps, run.scenario, run.success, run.expected))),
        [step for step, _, call in moments(run) if call is None],
        _refused_replies(run) if run.agent == "mini-swe-agent" else [],
    ]
    return [run.environment, head, _note_turns(run, requests, values, notes), notes, corrected]


def _note_calls(
    run: Run, calls: Sequence[ToolCall], values: Sequence[Values], requests: Sequence[int]
) -> tuple[list[Note], dict[str, list[str]]]:
    """Return a note on each call, and a few values of each field in the results."""
    notes: list[Note] = []
    fields: dict[str, list[str]] = {}
    tracker = OriginTracker()
    tracker.add_request(run.instructions)
    tracker.add_request(run.task)
    prompt = None
    latest: dict[tuple[str, Any], dict[str, int]] = defaultdict(dict)
    by_step = defaultdict(list)
    for call, own in zip(calls, values, strict=True):
        by_step[call.step].append((call, own))
    for number, step in enumerate(run.steps):
        if step.kind == "user" and not is_warning(step.text):
            tracker.add_request(step.text)
        if not (made := by_step.get(number)):
            continue
        result, result_hash = _parse_json(step.text), _hash(step.text)
        for call, own in made:
            # A step's output is one call's result only if the step made no other call.
            alone = call.worked and len(made) == 1 and call.form != "shell"
            kind, reads = (
                result_kind(call.text, result, own) if alone else "",
                only_reads(call.name),
            )
            errors = parse_errors(call, own) if call.failed or is_message(kind) else ()
            if errors and prompt is None:
                lines = run.instructions.splitlines()
                prompt = [content_words(each) for line in lines for each in split_sentences(line)]
            given = [(p, v[0]) for p, v in own.items() if p in call.arguments]
            given = [(path, value) for path, value in given if type(value) in (str, int)]
            optional = {
                "encoded": [path for path, each in own.items() if any(map(_needs_encoding, each))],
                "earlier_calls": [
                    (name, path, position)
                    for path, value in given
                    for name, position in latest[path, value].items()
                ],
                "state": _state(result) if alone and reads else None,
                "words": [
                    _portable(w, run.project) for w in call.words[: limits.MAX_COMMAND_WORDS]
                ],
                "shell": _shell(step) if errors and call.form == "shell" else None,
                "built_in": _is_built_in(call, run),
                "errors": [e._replace(in_prompt=_is_in(e, prompt or ())) for e in errors],
            }
            for argument in () if call.failed else given:
                latest[argument][call.name] = len(notes)
            signature = _hash(repr((call.name, call.words[:1], sorted(call.arguments.items()))))
            notes.append(
                [
                    max(bisect_right(requests, number) - 1, 0),
                    *(number, call.tool, call.name, call.form, call.status, reads, _encode(own)),
                    *(signature, kind, result_hash, tracker.origins(own)),
                    {name: value for name, value in optional.items() if value},
                ]
            )
        tracker.add_result(*made[-1])
        _sample_fields(result, fields)
    return notes, fields


def _note_turns(
    run: Run, requests: Sequence[int], values: Sequence[Values], notes: Sequence[Note]
) -> list[Note]:
    passed_on: dict[int, list[str]] = defaultdict(list)
    for (turn, *_), own in zip(notes, values, strict=True):
        passed_on[turn] += (v for each in own.values() for v in each if isinstance(v, str))
    texts = [run.task, *(run.steps[number].text for number in requests[1:])]
    turns = []
    for turn, (step, text) in enumerate(zip(requests or [0], texts, strict=True)):
        stems: set[str] = set()
        if turn in passed_on or turn == len(texts) - 1:
            stems = content_words(MARKS.sub("", text[: limits.MAX_STEMMED_LENGTH]))
            stems -= content_words(" ".join(passed_on[turn]))
        turns.append([step, text[: limits.MAX_REQUEST_LENGTH], sorted(filter(str.isalpha, stems))])
    return turns


def _note_expected(
    run: Run, calls: Sequence[ToolCall], values: Sequence[Values], notes: Sequence[Note]
) -> tuple[list[str] | None, list[str], list[Note]]:
    """Add to each note how its call matches. Return the expected, missing and corrected calls."""
    if not isinstance(run.expected, tuple):
        return None, [], []
    expected = [(c.name, flatten(c.arguments)) for c in calls_of(replace(run, steps=run.expected))]
    made = {n: (call.name, values[n]) for n, call in enumerate(calls) if not call.failed}
    matched, missing = match_calls(made, expected)
    for position in made:
        optional = notes[position][-1]
        right_values, extra_arguments = matched.get(position, ({}, []))
        optional["match"] = "wrong" if right_values else "right" if position in matched else "extra"
        if right_values:
            optional["expected_values"] = _encode(right_values)
        if extra_arguments:
            optional["extra_arguments"] = extra_arguments
    failed = {call.name: position for position, call in enumerate(calls) if call.failed}
    corrected = [[failed[name], _encode(right)] for name, right in missing if name in failed]
    return [name for name, _ in expected], [name for name, _ in missing], corrected


def _refused_replies(run: Run) -> list[int]:
    """A reply that ran is read as a call, so one that still holds its blocks did not."""
    return [
        number
        for number, (step, answer) in enumerate(pairwise(run.steps))
        if step.kind == "agent" and answer.harness and has_several_commands(step.text)
    ]


def _shell(step: Step) -> list[str]:
    """Name the tool that ran a command and the argument that held it, if it is one string."""
    fields = [name for name in ("command", "cmd") if isinstance(step.arguments.get(name), str)]
    return [step.tool, fields[0]] if fields else []


def _is_built_in(call: ToolCall, run: Run) -> bool:
    if run.agent not in _HARNESSES or call.form != "json" or "__" in call.name:
        return False
    return run.agent in _PREFIXING_HARNESSES or _HARNESS_WORDS.issuperset(words_of(call.name))


def _portable(word: str, project: str) -> str:
    """Write a path as it holds on any machine: from the project, or else from the home folder."""
    if project[1:]:
        word = word.replace(f"{project}/", "./").replace(f"{project}\\", ".\\")
    return "." if word == project else without_home(word)[: limits.MAX_WORD_LENGTH]


def _is_in(error: ParsedError, sentences: Iterable[set[str]]) -> bool:
    words = content_words(error.template)
    overlap = max((len(words & sentence) for sentence in sentences), default=0)
    return len(words) > 2 and overlap >= limits.MIN_PROMPT_OVERLAP * len(words)


def _state(result: Any) -> dict[str, str]:
    fields = list(result.items())[: limits.MAX_RESULT_FIELDS] if isinstance(result, dict) else []
    texts = ((name, as_text(value)) for name, value in fields if isinstance(value, str | bool))
    return {n: text for n, text in texts if n.isidentifier() and _STATE.fullmatch(text)}


def _sample_fields(result: Any, fields: dict[str, list[str]]) -> None:
    """Keep two values of each field, which is enough to show what they have in common."""
    for record in result[: limits.MAX_ITEMS] if isinstance(result, list) else [result]:
        for name, value in record.items() if isinstance(record, dict) else ():
            short = isinstance(value, str) and len(value) <= limits.MAX_WORD_LENGTH
            if short and (name in fields or len(fields) < limits.MAX_RESULT_FIELDS):
                fields[name] = list(dict.fromkeys([*fields.get(name, ()), value]))[:2]


def _documented_tools(run: Run) -> str:
    signatures = (
        f"{name}({', '.join(f'{each}=...' for each in _PARAMETER.findall(parameters))})"
        for name, parameters in _SIGNATURE.findall(run.instructions)
    )
    return "\n".join([*signatures, *run.tools])


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text) if text.lstrip()[:1] in ("{", "[", '"') else None
    except (ValueError, RecursionError):
        return None


def _hash(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):x}"


def _needs_encoding(value: Any) -> bool:
    return isinstance(value, Sized | Computed)


def _encode(values: Values) -> Values:
    """Write what JSON has no type for as a list, which no flattened value is."""

    def encode(value: Any) -> Any:
        if isinstance(value, Sized):
            return [value.type, value.size]
        return [value.source] if isinstance(value, Computed) else value

    return {path: list(map(encode, each)) for path, each in values.items()}


def _decode(values: Values, paths: Iterable[str]) -> Values:
    def decode(value: Any) -> Any:
        if not isinstance(value, list):
            return value
        return Sized(*value) if len(value) == 2 else Computed(*value)

    return {**values, **{path: list(map(decode, values[path])) for path in paths}}


def _read_note(
    id: str, head: Note, turns: list[Note], calls: list[Note], corrected: list[Note]
) -> IndexedRun:
    run = IndexedRun(id, *head)
    run.turns = [Turn(run, *turn) for turn in turns]
    for position, (turn, *fields, optional) in enumerate(calls):
        call = IndexedCall(run, run.turns[turn], position, *fields)
        if optional:
            _read_optional(call, optional)
        run.calls.append(call)
        call.turn.calls.append(call)
    for position, values in corrected:
        right = replace(run.calls[position], status="worked", errors=(), origins={})
        right.values, right.signature = _decode(values, values), _hash(repr(values))
        run.corrected.append(right)
    return run


def _read_optional(call: IndexedCall, optional: Mapping[str, Any]) -> None:
    for name, value in optional.items():
        match name:
            case "encoded":
                call.values = _decode(call.values, value)
            case "expected_values":
                call.expected_values = _decode(value, value)
            case "earlier_calls":
                call.earlier_calls = list(map(tuple, value))
            case "errors":
                call.errors = [_read_error(*fields) for fields in value]
            case _:
                setattr(call, name, value)


def _read_error(
    template: str, text: str, kind: Any, argument: str, stated: Note, *rest: Any
) -> ParsedError:
    constraints = tuple(Constraint(name, tuple(terms)) for name, terms in stated)
    return ParsedError(template, text, kind, argument, constraints, *rest)


def _build_index(runs: list[IndexedRun]) -> RunIndex:
    if all(run.time for run in runs):  # otherwise the order of arrival stands for time
        runs.sort(key=lambda run: (run.time, run.id))
    mark_operands(call for run in runs for call in run.calls)
    index = RunIndex(runs)
    mark_silent_errors(index.by_tool)
    for order, run in enumerate(runs):
        run.order = order
        for call in run.calls:
            if call.failed:
                _link_fix(call)
            else:
                run.first_call.setdefault(call.name, call.position)
    return index


def _link_fix(failure: IndexedCall) -> None:
    calls, position = failure.run.calls, failure.position
    between = []
    for call in calls[position + 1 : position + 1 + limits.FIX_WINDOW]:
        if call.worked and call.name == failure.name:
            failure.fix = call
            break
        if not call.failed:
            between.append(call)
    if failure.fix and between:
        # What is done on every try, as the `cd` in `cd app && make`, is no part of the fix.
        before = calls[max(position - limits.RETRY_WINDOW, 0) : position]
        every_try = {call.signature for call in before if call.step == failure.step}
        between = [call for call in between if call.signature not in every_try]
    failure.between = between
