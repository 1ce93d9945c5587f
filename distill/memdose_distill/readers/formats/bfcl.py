"""BFCL's multi-turn results, with the outcomes from the score file that goes with them."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memdose_distill.readers.actions import Action
from memdose_distill.readers.draft import Draft, Format, Log
from memdose_distill.readers.fields import as_list, count, dig, has, keyword, label, maps, total
from memdose_distill.readers.neighbours import beside
from memdose_distill.readers.shapes import text_of
from memdose_distill.readers.transcript import Transcript


def _read(record: Any, log: Log) -> Iterator[Draft]:
    transcript = Transcript(literal=True)
    for turn in maps(record["inference_log"]):  # the lists between them hold the hidden state
        for key, messages in sorted(turn.items(), key=lambda step: _number(step[0])):
            if not isinstance(messages, list):
                transcript.miss("call", key)
            _add_step(transcript, maps(messages))
    id, path = label(record["id"]), log.path.resolve() if log.path else None
    folders = [folder.name for folder in path.parents] if path else []
    scores = (
        beside(_score_file(path), log, lines=True) if path and "result" in folders[1:] else None
    )
    failure = next((line for line in scores or () if dig(line, "id") == id), None)
    counts = (
        turn for side in ("input", "output") for turn in as_list(record.get(f"{side}_token_count"))
    )
    model = folders[folders.index("result", 1) - 1] if "result" in folders[1:] else ""
    yield Draft(
        transcript=transcript,
        task_id=id,
        environment="bfcl",
        model=model,
        tokens=total([count(step) for turn in counts for step in as_list(turn)]),
        feedback=text_of(dig(failure, "error", "error_message")),
        scores={"success": failure is None} if scores else {},
        verdict="success" if scores else "",
    )


def _number(key: str) -> int:
    """`begin_of_turn_query` comes before `step_0`, and `step_2` before `step_10`."""
    return -1 if (number := count(key.rpartition("_")[2])) is None else number


def _score_file(results: Path) -> Path:
    """It lists the tasks that failed, after a line of totals."""
    root = next(folder for folder in results.parents[1:] if folder.name == "result")
    scores = root.with_name("score") / results.relative_to(root)
    return scores.with_name(results.name.replace("_result.", "_score."))


def _add_step(transcript: Transcript, messages: list[dict[str, Any]]) -> None:
    decoded = [call for m in messages for call in as_list(m.get("model_response_decoded"))]
    for message in messages:
        role, content = keyword(message.get("role")), message.get("content")
        if role == "system":
            transcript.instruct(text_of(content))
        elif role == "user":
            transcript.say("user", text_of(content))
        elif role == "assistant":
            native = [(name, given) for call in maps(content) for name, given in call.items()]
            calls = native or [_parsed_call(str(call)) for call in decoded]
            for tool, arguments in calls:
                transcript.call(tool, arguments)
            transcript.say("agent", "" if calls else text_of(content or None))
        elif role == "tool" and content is not None:
            transcript.result(text_of(content))
        elif role not in ("handler_log", "inference_input", "state_info"):
            transcript.miss("result", f"a message with the role {role!r}")


def _parsed_call(text: str) -> Action:
    """A model that is prompted, and has no tool calling of its own, writes Python."""
    try:
        call = ast.parse(text, mode="eval").body
        if isinstance(call, ast.Call) and not call.args:
            return ast.unparse(call.func), {k.arg: ast.literal_eval(k.value) for k in call.keywords}
    except (SyntaxError, ValueError, TypeError, MemoryError):
        pass
    tool, _, rest = text.partition("(")
    return tool, rest.removesuffix(")")


BFCL = Format("bfcl", lambda record: has(record, "id", "result", "inference_log"), _read)
