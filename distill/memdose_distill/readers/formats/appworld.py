"""AppWorld's experiment folders. An evaluation reveals answers, so only its verdict is read."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memdose_distill.readers.files import LogFile, children, read_text
from memdose_distill.readers.protocol import RunDraft
from memdose_dosing.dialects.blocks import text_of
from memdose_dosing.dialects.fields import (
    as_dict,
    as_list,
    dig,
    first,
    label,
    parse_json,
    tokens_in,
)
from memdose_dosing.dialects.transcript import Transcript

OUTPUTS = Path("experiments", "outputs")
STEPS = Path("logs", "environment_io.md")
_HEADING = re.compile(
    r"^### (?:Environment Interaction|Execution) [\d.]+ *\n.*\n(?=```python\n)", re.M
)
_OUTPUT = re.compile(r"\n```\n+```\n")


def task_folders(path: Path) -> list[Path]:
    """The tasks at an experiment's folder, a task's folder or its log. Nothing for other paths."""
    if path.name == STEPS.name:
        return [path.resolve().parent.parent]
    folders = children(path / "tasks") if (path / "tasks").is_dir() else [path]
    return [folder for folder in folders if (folder / STEPS).is_file()]


def read_task(folder: Path, log: LogFile) -> Iterator[RunDraft]:
    folder = folder.resolve()
    id, experiment = folder.name, folder.parent.parent
    data = next((p / "data" for p in folder.parents if (p / "data/tasks" / id).is_dir()), None)
    transcript = Transcript(structured_calls=True)
    task = _model_calls(folder / "logs/lm_calls.jsonl", transcript)
    if data:
        task = (
            text_of(dig(log.read_beside(data / "tasks" / id / "specs.json"), "instruction")) or task
        )
    if not task:
        log.report.note(
            f"{experiment}: some tasks have no instruction, which is kept in data/tasks."
        )
    transcript.add_text("user", task)
    for block in _HEADING.split(read_text(folder / STEPS).replace("\r\n", "\n"))[1:]:
        code, *rest = _OUTPUT.split(block.removeprefix("```python\n"), maxsplit=1)
        output = "".join(rest).rstrip().removesuffix("```").rstrip("\n")
        transcript.add_finished_call(
            "python", {"code": code}, output, output.startswith("Execution failed")
        )
    split, success = _evaluation(folder, log)
    split = split or _listed_in(data, id)
    if not split:
        log.report.note(f"{experiment}: some tasks have no known split. Give it with --split.")
    yield RunDraft(
        transcript=transcript,
        task_id=id,
        scenario=id.rpartition("_")[0] or id,
        split=split,
        environment="appworld",
        stamp=experiment.name,
        scores={"success": success},
        verdict="success",
    )


def _evaluation(folder: Path, log: LogFile) -> tuple[str, Any]:
    for path in sorted((folder.parent.parent / "evaluations").glob("*.json")):
        # A file named `on_only_<task>` comes from evaluating one task, and names no split.
        verdict = dig(log.read_beside(path), "individual", folder.name)
        if verdict and not path.stem.startswith("on_only_"):
            return path.stem, as_dict(verdict).get("success")
    report = folder / "evaluation/report.md"
    failed = (
        re.search(r"Num Failed Tests *: *(\d+)", read_text(report)) if report.is_file() else None
    )
    return "", failed[1] == "0" if failed else None


def _listed_in(data: Path | None, id: str) -> str:
    lists = sorted((data / "datasets").glob("*.txt")) if data else []
    return next((path.stem for path in lists if id in re.split(r"[\s:]+", read_text(path))), "")


def _model_calls(path: Path, transcript: Transcript) -> str:
    """Take the model and the tokens from the calls, and return the task in the first prompt."""
    calls = [parse_json(line) for line in read_text(path).split("\n")] if path.is_file() else []
    task = ""
    for call in calls:
        request = first(call, "input", "request") or call
        transcript.model = transcript.model or label(dig(request, "model"))
        transcript.tokens.append(tokens_in(dig(first(call, "output", "response"), "usage")))
        # Worked examples come first, so the real task is the last one named.
        for message in [] if task else as_list(dig(request, "messages")):
            _, named, rest = f"\n{text_of(dig(message, 'content'))}".rpartition("\nTask:")
            task = rest.strip() if named else task
    return task
