"""The table of readers. To add a format, write its reader in this folder and list it here."""

from memdose_distill.readers.formats.atif import AtifReader
from memdose_distill.readers.formats.autogen import AutoGenReader
from memdose_distill.readers.formats.bfcl import BfclReader
from memdose_distill.readers.formats.browser_use import BrowserUseReader
from memdose_distill.readers.formats.chat import ExchangeReader, RolloutReader
from memdose_distill.readers.formats.claude_code import ClaudeCodeReader
from memdose_distill.readers.formats.codex import CodexReader, CodexStreamReader
from memdose_distill.readers.formats.continue_dev import ContinueReader
from memdose_distill.readers.formats.gemini import GeminiLinesReader, GeminiReader
from memdose_distill.readers.formats.inspect_ai import InspectReader
from memdose_distill.readers.formats.langfuse import LangfuseReader
from memdose_distill.readers.formats.langsmith import LangSmithReader
from memdose_distill.readers.formats.letta import LettaReader
from memdose_distill.readers.formats.lines import MessageLinesReader
from memdose_distill.readers.formats.opencode import OpenCodeReader
from memdose_distill.readers.formats.openhands import OpenHandsEventsReader, OpenHandsReader
from memdose_distill.readers.formats.pi import PiStreamReader
from memdose_distill.readers.formats.smolagents import SmolagentsReader, SmolagentsStepsReader
from memdose_distill.readers.formats.spans import SpanReader
from memdose_distill.readers.formats.swe_agent import MiniSweAgentReader, SweAgentReader
from memdose_distill.readers.formats.tau import Tau2Reader, TauBenchReader
from memdose_distill.readers.formats.toolbench import ToolBenchReader
from memdose_distill.readers.formats.vscode import VSCodeChangesReader, VSCodeReader
from memdose_distill.readers.formats.windsurf import WindsurfReader
from memdose_distill.readers.plain import LateOutcomeReader, PlainReader
from memdose_distill.readers.protocol import FileReader, Reader
from memdose_dosing.errors import InputError
from memdose_dosing.extensions import installed, load

NamedReader = tuple[str, Reader | FileReader]
"""A format's name and one of its readers. A format that is saved in two ways has two."""

_SPECIFIC: tuple[NamedReader, ...] = (
    ("tau-bench", TauBenchReader()),
    ("tau2", Tau2Reader()),
    ("atif", AtifReader()),
    ("inspect", InspectReader()),
    ("swe-agent", SweAgentReader()),
    ("mini-swe-agent", MiniSweAgentReader()),
    ("claude-code", ClaudeCodeReader()),
    ("codex", CodexReader()),
    ("codex-exec", CodexStreamReader()),
    ("gemini-cli", GeminiReader()),
    ("gemini-cli", GeminiLinesReader()),
    ("opencode", OpenCodeReader()),
    ("openhands", OpenHandsReader()),
    ("openhands", OpenHandsEventsReader()),
    ("smolagents", SmolagentsReader()),
    ("smolagents", SmolagentsStepsReader()),
    ("pi", PiStreamReader()),
    ("continue", ContinueReader()),
    ("vscode", VSCodeReader()),
    ("vscode", VSCodeChangesReader()),
    ("windsurf", WindsurfReader()),
    ("letta", LettaReader()),
    ("browser-use", BrowserUseReader()),
    ("bfcl", BfclReader()),
    ("toolbench", ToolBenchReader()),
    ("langsmith", LangSmithReader()),
    ("langfuse", LangfuseReader()),
)
"""Readers of one program's files. The first that matches a record gets it."""

_GENERAL: tuple[NamedReader, ...] = (
    ("spans", SpanReader()),
    ("autogen", AutoGenReader()),
    ("openai-responses", RolloutReader()),
    ("exchanges", ExchangeReader()),
    ("plain", PlainReader()),
    ("messages", MessageLinesReader()),
    ("outcomes", LateOutcomeReader()),
)
"""Readers of shapes that many programs write. They come last, after the plug-ins."""

_CONVERSATIONS = ("openai-responses", "exchanges", "plain", "messages", "outcomes")
_ALIASES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("plain", "openai-chat", "openai-responses"), _CONVERSATIONS),
    **dict.fromkeys(("anthropic-messages", "langchain", "pydantic-ai"), _CONVERSATIONS),
    **dict.fromkeys(("vercel-ai", "sharegpt", "cline", "litellm"), _CONVERSATIONS),
    **dict.fromkeys(("copilot-cli", "cursor", "kimi"), ("messages",)),
    **dict.fromkeys(("otel-genai", "openinference", "mlflow"), ("spans",)),
    "autogen": ("autogen",),
    "codex-app-server": ("codex-exec",),
    "pi": ("pi", "messages"),
    "qwen-code": ("claude-code",),
    "appworld": (),  # folders, which hold no JSON log
}
"""Other names that `--format` takes, each with the formats that it stands for."""


def readers_for(format: str | None) -> list[NamedReader]:
    """List the built-in and the installed readers, in the order in which they are tried.

    Args:
        format: The value of `--format`, which keeps only that format's readers.
    """
    plug_ins = [(name, load(target)()) for name, target in installed("readers").items()]
    table = [*_SPECIFIC, *plug_ins, *_GENERAL]
    if format is None:
        return table
    known = _ALIASES | {name: (name,) for name, _ in _SPECIFIC if name not in _ALIASES}
    known |= {name.lower(): (name,) for name, _ in plug_ins}
    if format.lower() not in known:
        raise InputError(f"--format {format}: no such format. Use one of: {', '.join(known)}.")
    return [(name, reader) for name, reader in table if name in known[format.lower()]]
