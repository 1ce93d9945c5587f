"""BFCL's multi-turn results, with the outcomes from the score file that goes with them."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memdose_distill.readers.files import LogFile
from memdose_distill.readers.protocol import FileReader, RunDraft
from memdose_distill.readers.text_calls import TextCall
from memdose_dosing.dialects.blocks import text_of
from memdose_dosing.dialects.fields import as_list, count, dicts_in, dig, has, keyword, label, total
from memdose_dosing.dialects.transcript import Transcript


class BfclReader(FileReader):
    def matches(self, record: Any) -> bool:
        return has(record, "id", "result", "inference_log")

    def read(self, record: Any, log: LogFile) -> Iterator[RunDraft]:
        transcript = Transcript(structured_calls=True)
        for turn in dicts_in(
            record["inference_log"]
        ):  # the lists between them hold the hidden state
            for key, messages in sorted(turn.items(), key=lambda step: _number(step[0])):
                if not isinstance(messages, list):
                    transcript.note_missing("call", key)
                _add_step(transcript, dicts_in(messages))
        id, path = label(record["id"]), log.path.resolve() if log.path else None
        folders = [folder.name for folder in path.parents] if path else []
        scores = (
            log.read_beside(_score_file(path), lines=True)
            if path and "result" in folders[1:]
            else None
        )
        failure = next((line for line in scores or () if dig(line, "id") == id), None)
        counts = (
            turn
            for side in ("input", "output")
            for turn in as_list(record.get(f"{side}_token_count"))
        )
        model = folders[folders.index("result", 1) - 1] if "result" in folders[1:] else ""
        yield RunDraft(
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
            transcript.add_system_prompt(text_of(content))
        elif role == "user":
            transcript.add_text("user", text_of(content))
        elif role == "assistant":
            native = [(name, given) for call in dicts_in(content) for name, given in call.items()]
            calls = native or [_parsed_call(str(call)) for call in decoded]
            for tool, arguments in calls:
                transcript.add_call(tool, arguments)
            transcript.add_text("agent", "" if calls else text_of(content or None))
        elif role == "tool" and content is not None:
            transcript.add_result(text_of(content))
        elif role not in ("handler_log", "inference_input", "state_info"):
            transcript.note_missing("result", f"a message with the role {role!r}")


def _parsed_call(text: str) -> TextCall:
    """A model that is prompted, and has no tool calling of its own, writes Python."""
    try:
        call = ast.parse(text, mode="eval").body
        if isinstance(call, ast.Call) and not call.args:
            return ast.unparse(call.func), {k.arg: ast.literal_eval(k.value) for k in call.keywords}
    except (SyntaxError, ValueError, TypeError, MemoryError):
        pass
    tool, _, rest = text.partition("(")
    return tool, rest.removesuffix(")")
