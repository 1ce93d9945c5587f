"""One call of one tool, whether it was made as JSON, inside Python code or in a shell."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

Status = Literal["worked", "failed", "unsure", "skipped"]
"""`unsure` may or may not have run and worked; `skipped` came after the failure in its step."""

Form = Literal["json", "python", "shell"]
"""`json` is a call that the model makes itself. The others are found in the code that it wrote."""

POSITIONAL = "argument "
"""Arguments without a name are `argument 1`, `argument 2` and so on."""


@dataclass(frozen=True, slots=True)
class Computed:
    """A value that only running the code would tell."""

    source: str = ""
    """The tool whose result it was made from, if any."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call and how it went. A step that runs code may hold several."""

    tool: str
    name: str
    """The tool, with its subcommand in a shell: `git commit` where the tool is `git`."""
    arguments: Mapping[str, Any]
    step: int
    status: Status
    text: str
    """The output of the whole step."""
    form: Form = "json"
    words: tuple[str, ...] = ()
    """A shell command as it was typed."""

    @property
    def worked(self) -> bool:
        return self.status == "worked"

    @property
    def failed(self) -> bool:
        return self.status == "failed"
