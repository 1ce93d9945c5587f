"""Secrets that are known by the name they are given: `password="..."`, `--token ...`."""

import re
from collections.abc import Iterator
from functools import lru_cache

from distill.redaction.languages import LABELS
from distill.redaction.settings import setting_value
from distill.redaction.text import Text

_HINTS = (
    "pass",
    "pw",
    "psw",
    "_pat",
    "secret",
    "token",
    "key",
    "auth",
    "credential",
    "cookie",
    "cvv",
)
_NAME = re.compile(
    r"(?:pass(?:word|wd|phrase|code)|(?:^|_)(?:pass|pw|psw)|(?:github|gh|gitlab|ado|devops)_pat|pwd|secret|token|credentials?|authorization|cookie"
    r"|(?:^|_)auth|cvv|(?:api|access|secret|private|signing|encryption|license|master|auth"
    r"|subscription|account|app|admin|client)_?key(?:_data)?)$"
)
_HARMLESS_NAME = re.compile(
    r"(?:page|next|continuation|cursor|sync|max|min|num|per|eos|bos|pad|unk|sep|stop|start|end|last"
    r"|first|unexpected|idempotency|cancellation)_?token$|(?:^|_)(?:to|first|second|tests?)_pass$"
    r"|^(?:has|is|use|needs?|requires?)_|^oldpwd$"
)
_VARIANTS = (
    r"_?\d{1,2}|_?(?:confirm(?:ation)?|again|base|prod(?:uction)?|staging|live|test|dev|old|new)"
)
_VARIANT = re.compile(rf"(?:{_VARIANTS})$")
_WORD_BEFORE = re.compile(r"[\w-]{0,60}$")
_VALUE = re.compile(
    rf"(?P<tail>[a-z]{{0,16}}(?:{_VARIANTS}|[_-]data)?)"
    r"""(?:\\{0,3}["'`*]{1,2}\]?)?
    (?P<link>(?::\ ?str)?[ \t]{0,9}(?::=|=>|==?|:)\*{0,2}[ \t]{0,9}|>|[ ](?:is|was|to):?[ ]|[ ])
    (?: [bru]?(?P<quote>\\{0,3}["'`])(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n\\])){1,4000})(?P=quote)
      | (?:(?:bearer|basic|token)[ ])?(?P<bare>[^\s"'`\\<][^\s,;"'`\\<]{0,4000}) )""",
    re.VERBOSE | re.IGNORECASE,
)
_TABLE = re.compile(
    r"""(?:passwords|secrets|api_keys|cookies)["']? ?[=:] ?\{([^{}]{1,2000})\}""", re.I
)
_ENTRY = re.compile(r""": ?(["'])([^\n]+?)\1""")
_SCHEME = re.compile(r"(?:bearer|basic|token) +", re.IGNORECASE)
# Miners learn from an agent that sent a placeholder, and from what a server said about a field.
_PLACEHOLDER = re.compile(
    r"\[REDACTED\].*|\[[A-Z]+\]|<[\w .-]*>|\$?\{+ ?[a-z_][\w.:'\[\] -]*\}+|%s|[*x.]+|\W{0,3}"
    r"|\$[{(](?:[a-z_]+|\{)?|(?-i:\$[A-Z_]+|\$[a-z_]+)"
    r"|(?:(?:your|my|the|dummy|fake|example|valid|invalid|user|access|api|auth)[_ -]?)*"
    r"(?:password|token|key|secret)(?:[_ -]here)?|your[_ -][a-z_ -]+|placeholder"
    r"|none|null|nil|true|false|undefined|str|string|int|bool|text|any|optional|bearer|basic"
    r"|required|invalid|missing|expired|incorrect|wrong|unknown|empty|denied|failed|include|omit",
    re.IGNORECASE,
)
_SENTENCE = re.compile(
    r"\b(?:required|invalid|missing|must|expired|incorrect|not|should|cannot|too|the|your)\b", re.I
)
_CODE = re.compile(r"[A-Za-z_][\w.]*[\[(].*|[A-Za-z_]+\d?(?:\.[A-Za-z_]\w*)+|[\[({].*")
_TERM = re.compile(r"[A-Za-z]{1,5}|[A-Z]{1,8}|[A-Z]?[a-z]{1,11}(?:[_-][a-z]{1,11})?")
_METHOD = re.compile(r"(?i:oauth\d|saml\d|x509|sig-?v\d)|[a-z]+(?:[_-][a-z]+){1,2}|api[Kk]ey")
_VARIABLE = re.compile(r"[A-Za-z_]+|(?:[a-z_]*(?:token|password|key|secret|pwd?|tok)|[a-z])_?\d")


@lru_cache(maxsize=4096)
def names_secret(name: str) -> bool:
    name = name.lower().replace("-", "_")
    base = _VARIANT.sub("", name)
    if base != "token" and not base.endswith(("pass", "auth")):  # `pass_1` is a score
        name = base
    if name.replace("_", " ").endswith(LABELS):
        return True
    return bool(_NAME.search(name)) and not _HARMLESS_NAME.search(name)


def may_be_choice(name: str) -> bool:
    """`auth` may name a method and `token` a currency, where `auth_token` can only be a secret."""
    return name.lower() in ("auth", "token", "credential", "credentials", "authorization")


def _is_choice(name: str, value: str) -> bool:
    word = _TERM.fullmatch(value) or (name.lower() == "auth" and _METHOD.fullmatch(value))
    return may_be_choice(name) and bool(word) and "secret" not in value.lower()


def is_placeholder(value: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(value))


def secret_part(name: str, value: str) -> str:
    """What to hide of a literal that was given under a secret's name. May be nothing."""
    if _is_choice(name, value):
        return ""
    scheme = _SCHEME.match(value)
    value = value[scheme.end() :] if scheme else value
    return "" if is_placeholder(value) or (" " in value and _SENTENCE.search(value)) else value


def named_secrets(given: Text) -> Iterator[tuple[int, int]]:
    text, lowered = given.text, given.lowered
    if given.having(("passwords", "secrets", "api_keys", "cookies")):
        for table in _TABLE.finditer(text):
            yield from (entry.span(2) for entry in _ENTRY.finditer(text, *table.span(1)))
    for hint in given.having(_HINTS):
        at = lowered.find(hint)
        while at >= 0:
            end = at + len(hint)
            if found := _VALUE.match(text, end):
                before = _WORD_BEFORE.search(text, max(0, at - 60), at)
                name = text[before.start() if before else at : found.end("tail")]
                if text.endswith("\\", 0, found.end("tail") - len(name)) and name[0] in "nrt":
                    name = name[1:]  # after a line break that JSON has escaped
                if lowered[max(0, at - 4) : end] == "api key":
                    name = "api_key"
                if names_secret(name) and (span := _span(name, found, at)):
                    yield span
                    end = span[1]
            at = lowered.find(hint, end)


def _span(name: str, found: re.Match[str], at: int) -> tuple[int, int] | None:
    link, text = found["link"].strip(), found.string
    prose = link in ("", "is", "was", "to", "is:", "was:", "to:") and not name.startswith("--")
    if name.lower() in ("pass", "auth") and (prose or found["bare"]):
        return None  # "PASS: test_1"
    if (quoted := found["quoted"]) is not None:
        between = quoted[0] in ",)+ " and (" " in quoted or quoted.endswith("("))
        if between or (prose and link == "" and _VARIABLE.fullmatch(quoted)):
            return None  # the quote that ends a prompt such as input("Password: ")
        secret = secret_part(name, quoted)
        return (found.end("quoted") - len(secret), found.end("quoted")) if secret else None
    if link == ":" and name.lower().startswith("credential"):
        return None  # "Invalid credentials: user_7" names the user
    start, value = found.start("bare"), found["bare"]
    whole = setting_value(text, name, found["link"], start)
    if whole and name != "PWD" and not is_placeholder(text[slice(*whole)]):
        return whole
    if name.islower() and _is_choice(name, value) and link != "=":
        return None
    if _CODE.fullmatch(value) and len(value.split("(")[0].split("[")[0]) < 60:
        return None
    in_url = text[max(0, found.end("tail") - len(name) - 1)] in "?&"
    value = re.split(r"&(?=\w+=)", value)[0].rstrip(")]}.:")
    if (
        not value
        or is_placeholder(value)
        or value.startswith(("${", "$("))
        or (name == "PWD" and value.startswith("/"))
    ):
        return None
    if prose:
        wordy = re.fullmatch(r"[A-Za-z_/*-]+[!?]?|[\d.-]{1,5}\w{0,2}", value)
        hidden = len(value) >= 6 and not wordy
        if link == "is" and "password" in name.lower() and not hidden:
            mine = text[max(0, at - 3) : at].lower() == "my "
            hidden = mine and len(value) >= 6 and not value.endswith(("ed", "ing"))
    elif _VARIABLE.fullmatch(value):
        ends_line = text[start + len(value) : start + len(value) + 1] in ("", "\n", "\r")
        setting = (name.isupper() and found["link"] == "=") or name.startswith("--") or in_url
        field = link in (":", ">") and "_" not in value and (ends_line or link == ">")
        random = len(value) >= 20 and "_" not in value and sum(map(str.isupper, value)) > 5
        hidden = random or ((setting or field) and not names_secret(value))
    else:
        hidden = len(value) >= 4 and not value.startswith("-")
    return (start, start + len(value)) if hidden else None
