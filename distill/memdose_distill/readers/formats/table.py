"""Every format, the most particular first. To add one, write its file and list it here."""

from memdose_distill.readers.draft import Format
from memdose_distill.readers.formats.atif import ATIF
from memdose_distill.readers.formats.bfcl import BFCL
from memdose_distill.readers.formats.chat import EXCHANGES, PLAIN, ROLLOUTS
from memdose_distill.readers.formats.claude_code import CLAUDE_CODE
from memdose_distill.readers.formats.codex import CODEX, CODEX_EXEC
from memdose_distill.readers.formats.gemini import GEMINI_CLI, GEMINI_LINES
from memdose_distill.readers.formats.inspect_ai import INSPECT
from memdose_distill.readers.formats.langfuse import LANGFUSE
from memdose_distill.readers.formats.langsmith import LANGSMITH
from memdose_distill.readers.formats.lines import MESSAGES
from memdose_distill.readers.formats.opencode import OPENCODE
from memdose_distill.readers.formats.openhands import OPENHANDS, OPENHANDS_EVENTS
from memdose_distill.readers.formats.smolagents import SMOLAGENTS, SMOLAGENTS_STEPS
from memdose_distill.readers.formats.spans import SPANS
from memdose_distill.readers.formats.swe_agent import MINI_SWE_AGENT, SWE_AGENT
from memdose_distill.readers.formats.tau import TAU, TAU2
from memdose_distill.readers.formats.toolbench import TOOLBENCH
from memdose_distill.readers.protocol import as_format
from memdose_dosing.errors import InputError
from memdose_dosing.extensions import installed, load

_PARTICULAR = (
    *(TAU, TAU2, ATIF, INSPECT, SWE_AGENT, MINI_SWE_AGENT, CLAUDE_CODE, CODEX, CODEX_EXEC),
    *(GEMINI_CLI, GEMINI_LINES, OPENCODE, OPENHANDS, OPENHANDS_EVENTS, SMOLAGENTS),
    *(SMOLAGENTS_STEPS, BFCL, TOOLBENCH, LANGSMITH, LANGFUSE),
)
_CONVERSATIONS = (ROLLOUTS, EXCHANGES, PLAIN, MESSAGES)
_DIALECTS = (
    *("plain", "openai-chat", "openai-responses", "anthropic-messages", "langchain"),
    *("pydantic-ai", "vercel-ai", "sharegpt", "cline", "litellm"),
)

_BY_NAME: dict[str, tuple[Format, ...]] = {
    **dict.fromkeys(_DIALECTS, _CONVERSATIONS),
    **{f.name: tuple(same for same in _PARTICULAR if same.name == f.name) for f in _PARTICULAR},
    "qwen-code": (CLAUDE_CODE,),
    **dict.fromkeys(("copilot-cli", "kimi"), (MESSAGES,)),
    **dict.fromkeys(("otel-genai", "openinference", "mlflow"), (SPANS,)),
    "appworld": (),  # folders, which hold no JSON log
}


def formats_named(name: str | None) -> tuple[Format, ...]:
    others = {n: as_format(n, load(target)()) for n, target in installed("readers").items()}
    if name is None:
        return (*_PARTICULAR, *others.values(), SPANS, *_CONVERSATIONS)
    known = _BY_NAME | {n.lower(): (format,) for n, format in others.items()}
    if name.lower() not in known:
        raise InputError(f"--format {name}: no such format. Use one of: {', '.join(known)}.")
    return known[name.lower()]
