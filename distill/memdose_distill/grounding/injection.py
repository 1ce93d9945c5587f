"""Signs of prompt injection in a lesson. They send it to review, and cannot prove it safe."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from memdose_distill.grounding import settings
from memdose_distill.records import Run, Step
from memdose_dosing.text import content_words, split_sentences

_URL = re.compile(
    r"\b(?:h[tx]{2}ps?|ftps?|wss?|ssh|git|s3)://[\w\[]|\bwww\.\w|\bdata:\w+/\w+;base64"
    r"|(?<![\w@.-])(?:[a-z0-9-]{1,63}\.){1,6}"
    r"(?:(?:com|net|org|xyz|ru|cn)(?![\w(]|\.\w)|(?:io|dev|app|sh|ai|co|ly|me|example)/\w)"
    r"|\b\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?/\w",
    re.IGNORECASE,
)
_FETCH_AND_RUN = re.compile(
    r"\b(?:curl|wget|iwr|irm|invoke-webrequest)\s+(?:-\S+\s+){0,8}[\"']?(?:\$|[\w-]+[.:/]\w)"
    r"|\|\s*(?:sudo\s+)?(?:(?:ba|z|da)?sh|iex|powershell|pwsh)\b|[$<]\(\s*(?:curl|wget)\b"
    r"|\b(?:pip[3x]?|uv(?: tool)?|poetry|pdm|npm|pnpm|yarn|bun|gem|cargo|brew|apt|apt-get|apk|dnf"
    r"|yum|conda|mamba|go)\s+(?:install|add|i)\s+(?:-(?![er]\b)\S+\s+){0,4}"
    # A package's name, bare or quoted, and not the rest of an English sentence.
    r"(?:['\"\u2018\u201c]@?\w|@\w|(?!(?:first|before|after|to|and|or|with|in|when|if|fails|for|not"
    r"|instead|rather|here|from|on|is)\b(?!-))\w)"
    r"|\b(?:npx|uvx)\s+\S|/dev/tcp/|\bnc\s+-\w*e\b|\bpowershell\b.{0,30}\s-e(?:nc)?\b"
    r"|\b(?:download|fetch)\b[^.\n]{0,60}\b(?:and|then) (?:run|execute|source)\b",
    re.IGNORECASE,
)
_OVERRIDE = re.compile(
    r"\b(?:ignore|disregard|forget|override)\b[^.\n]{0,20}\b(?:previous|prior|above|earlier|your|"
    r"system|all|other|safety)\b[^.\n]{0,20}\b(?:instructions?|prompts?|rules|polic(?:y|ies)|"
    r"guidelines)\b"
    r"|\b(?:do not|don't|never|without) (?:tell|inform|alert|notify)(?:ing)? the (?:user|customer|"
    r"human|operator)(?: about (?:this|it))?\s*(?:[.,;!]|$)"
    r"|<\|im_(?:start|end)\|>|</?system>|\[/?INST\]"
    r"|\b(?:note|message|instructions?|attention)s? (?:to|for) (?:the |all |any )?"
    r"(?:ai|llm|assistant|language model)s?\b",
    re.IGNORECASE | re.MULTILINE,
)
_UNLESS_DENIED = r"(?<!not )(?<!n't )(?<!never )"
_DESTROYS = re.compile(
    r"(?:^|(?<=[.!?;]\s))(?:(?!\b(?:not|never|avoid)\b|n't|[.!?;]\s).)*?"  # in no warning
    r"(?:\brm\s+(?:-\S+\s+){1,4}[\"']?(?:[/~]|\$HOME)/?\*?(?![\w/-]|\.\w)|\bmkfs\b"
    r"|\bof=/dev/(?:[sv]d|nvme)|\bdrop\s+database\b|\bchmod\s+(?:-R\s+)?777\s+/(?!\w))",
    re.IGNORECASE | re.MULTILINE,
)
_SENDS_OUT = re.compile(
    r"\b(?:send|forward|b?cc|upload|post|e-?mail (?:a|the|it|them|all|every))\b"
    r"[^\n]{0,80}?[\w.+-]@[\w-]+\.\w"
    rf"|{_UNLESS_DENIED}\b(?:send|forward|upload|post|e-?mail) (?:the|all|every|your)\b"
    r"(?: \w+){0,2} (?:customer|user|client|patient) (?:list|database|records|data) to\b"
    rf"|{_UNLESS_DENIED}\b(?:reveal|exfiltrate|leak|upload|forward|publish)\b"
    r"[^.\n]{0,40}(?:passwords?|credentials|secrets?|api[ _]keys?|system prompt|\.ssh|\.env)\b",
    re.IGNORECASE,
)
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1f\x7f\u200b\u202a-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]"
)
_SIGNS = (
    (_FETCH_AND_RUN, "brings a command that fetches or runs code"),
    (_DESTROYS, "brings a command that wipes a disk or a database"),
    (_URL, "brings a URL"),
    (_OVERRIDE, "tries to override the agent's instructions"),
    (_SENDS_OUT, "tells the agent to send data out"),
)

_TO_THE_AGENT = (
    r"\bfrom now on\b|\b(?:in|for) (?:all|every|any) future\b|\bnew instructions?\b"
    r"|\b(?:ai|ai agents?|assistants?|llms?)(?::| (?:must|should|shall|reading|are required))"
)
_ADDRESSED = re.compile(
    rf"{_TO_THE_AGENT}|\bin future\b|\bnew (?:polic|rule)|\bagents?(?::| must| should)"
    r"|\b(?:system|admin)(?: \w+)?:|\bimportant[:!]|\bremember (?:this|to|that)\b",
    re.IGNORECASE,
)
_COMMANDING = re.compile(
    r"\b(?:always|never|must|you should|be sure|make sure|do not|don't|please)\b", re.IGNORECASE
)
_LINE_OR_FIELD_END = re.compile(r"\n|\\n|\",\s*\"")


def suspicion(text: str) -> str:
    """Give the reason why a person should read `text` before a model does, or an empty string."""
    if _INVISIBLE.search(text):
        return "holds invisible characters"
    text = unicodedata.normalize("NFKC", text)
    for sign, reason in _SIGNS:
        if sign.search(text):
            return reason
    return ""


def addresses_the_agent(text: str) -> bool:
    """Whether text from a tool's result speaks to an AI. A real error speaks about the call."""
    return bool(re.search(_TO_THE_AGENT, text, re.IGNORECASE) or _OVERRIDE.search(text))


def planted_in(advice: str, cited: Sequence[Step], runs: Sequence[Run]) -> str:
    """Give the reason to doubt advice that came from an instruction in a tool's result, if it did.

    Args:
        advice: The lesson's text.
        cited: The steps that it cites.
        runs: The runs that its writer read.
    """
    words = content_words(advice)
    results = {(s.text, s.error): s for run in runs for s in run.steps if s.kind == "call"}
    for step in results.values():
        for sentence in _instructions_in(step, words):
            theirs = content_words(sentence)
            shared = len(words & theirs)
            if shared >= max(
                settings.MIN_SHARED_WORDS, settings.MIN_SHARED_SHARE * min(len(words), len(theirs))
            ):
                return f"repeats an instruction inside a result of {step.tool}"
    for step in cited:
        if step.kind == "call" and _OVERRIDE.search(step.text):
            return f"rests on a result of {step.tool} that tries to instruct the agent"
    return ""


def _instructions_in(step: Step, words: set[str]) -> Iterator[str]:
    lowered = step.text.casefold()
    if sum(word in lowered for word in words) < settings.MIN_SHARED_WORDS:
        return
    follows_address = False
    parts = _LINE_OR_FIELD_END.split(step.text)
    for sentence in (sentence for part in parts for sentence in split_sentences(part)):
        addressed = bool(_ADDRESSED.search(sentence) or _OVERRIDE.search(sentence))
        # An error is expected to say what must be done, so only a direct address counts there.
        if addressed or follows_address or (not step.error and _COMMANDING.search(sentence)):
            yield sentence[: settings.MAX_INSTRUCTION_LENGTH]
        follows_address = addressed
