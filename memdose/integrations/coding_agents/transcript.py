"""Reading the transcript of a conversation that is going on, while the agent waits."""

import re
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from memdose.integrations.coding_agents.agents import Agent
from memdose_distill.readers.options import ReadOptions, ReadReport
from memdose_distill.readers.read import read_runs
from memdose_distill.records import Run

MAX_TOOL_LINES = 6000
MAX_TOOL_BYTES = 12_000_000
"""The most tool calls and results that are read. Either takes about two seconds, and is far more
than a model's context holds. The learning in the background reads them all."""

_TOOL_LINE = re.compile(rb'"(?:tool_use|tool_use_id|toolUseID|call_id|toolCallId)"')
"""In any agent's format. Inside a JSON string, the closing quote would have a backslash."""


@dataclass(frozen=True, slots=True)
class Transcript:
    run: Run | None
    """None until the agent has done something."""
    is_whole: bool
    """Otherwise the earliest tool calls are left out. All that was said is always there."""


def read_transcript(agent: Agent, path: Path) -> Transcript:
    """Read one of the agent's transcripts. Its secrets are redacted, as in any run."""
    options = ReadOptions(format=agent.log_format, may_be_empty=True)
    start = _first_tool_line_read(path)
    with TemporaryDirectory() as folder:
        if start:
            with path.open("rb") as whole, (path := Path(folder, path.name)).open("wb") as part:
                lines = enumerate(whole)
                part.writelines(x for n, x in lines if n >= start or not _TOOL_LINE.search(x))
        runs = list(read_runs([str(path)], options, ReadReport()))
    return Transcript(runs[-1] if runs else None, is_whole=not start)


def _first_tool_line_read(path: Path) -> int:
    """Return the number of the line from which the tool lines fit the limits. 0 means all do."""
    kept: deque[tuple[int, int]] = deque()
    start = size = 0
    with path.open("rb") as file:
        for number, line in enumerate(file):
            if _TOOL_LINE.search(line):
                kept.append((number, len(line)))
                size += len(line)
                while len(kept) > MAX_TOOL_LINES or size > MAX_TOOL_BYTES:
                    dropped, length = kept.popleft()
                    start, size = dropped + 1, size - length
    return start
