"""Finds the code that a model meant to run, among whatever else its reply quotes."""

import ast
import re
import textwrap
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

_OPENING = re.compile(r"(?P<fence>`{3,})[ \t]*(?P<language>[\w+-]*)[ \t]*(?P<newline>\r?\n)?")
_PYTHON = ("python", "python3", "py", "ipython", "tool_code")
_MOST_FENCES = 12
_PARSING = threading.Lock()  # warning filters are shared by all threads


@dataclass(frozen=True, slots=True)
class Block:
    language: str
    code: str
    start: int
    end: int
    closed: bool
    """The closing fence may be missing, since it can be a stop sequence."""

    @property
    def is_whole(self) -> bool:
        """Fit to run even though the reply was cut off."""
        return self.closed and _does_something(self.code)


def code_in(reply: str) -> Block | None:
    """The first block marked as Python, or else the first unmarked one that is not mere data."""
    blocks = list(_blocks(reply))
    unmarked = [block for block in blocks if not block.language]
    candidates = (
        [block for block in blocks if block.language in _PYTHON]
        or [block for block in unmarked if _does_something(block.code)]
        or [block for block in unmarked if _tree(block.code) is None]  # so that it sees its error
    )
    return next((block for block in candidates if block.code), None)


def _blocks(reply: str) -> Iterator[Block]:
    position = 0
    while opening := _OPENING.search(reply, position):
        position, language = opening.end(), opening["language"].lower()
        fence = opening["fence"]
        closing = re.compile(rf"^[ \t]*{fence}`*|{fence}(?![`\w])", re.MULTILINE)
        if opening["newline"]:
            fences = list(islice(closing.finditer(reply, position), _MOST_FENCES))
        else:  # a block on one line, or else words about a fence
            line_end = len(reply[position:].partition("\n")[0]) + position
            fences = list(islice(closing.finditer(reply, position, line_end), 1))
            if not (fences and language):
                position = fences[0].end() if fences else position
                continue
        ends = [(found.start(), found.end()) for found in fences] + [(len(reply), len(reply))]
        blocks = [
            Block(language, _tidy(reply[position:stop]), opening.start(), end, stop < end)
            for stop, end in ends
        ]
        # A fence inside a string does not end the code.
        may_be_code = blocks if language in (*_PYTHON, "") else []
        block = next((b for b in may_be_code if _tree(b.code) is not None), blocks[0])
        yield block
        position = block.end


def _tidy(code: str) -> str:
    return textwrap.dedent(code.replace("\r\n", "\n")).rstrip()


def _tree(code: str) -> ast.Module | None:
    with _PARSING, warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(code)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def _does_something(code: str) -> bool:
    """Printed output often parses too, as a bare value or as `name: value`."""
    tree = _tree(code)
    return tree is not None and any(
        isinstance(node, ast.Call | ast.Assign | ast.Import | ast.ImportFrom | ast.FunctionDef)
        for node in ast.walk(tree)
    )
