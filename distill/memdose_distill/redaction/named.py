"""Secrets that are known by a name beside them: `password="..."`, `--token ...`, a filled form.

The hard part is what to leave. Code such as `password=settings.password` and placeholders such as
`YOUR_TOKEN` are no secrets, and the miners learn from them.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any

from memdose_distill.redaction.spans import MARK, Span, Text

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
    "cvc",
    "psk",
    "card",
    "security_code",
)
_NAME = re.compile(
    r"(?:pass(?:word|wd|phrase|code)|(?:^|_)(?:pass|pw|psw)|(?:github|gh|gitlab|ado|devops)_pat|pwd|secret|token|credentials?|authorization|cookie"
    r"|(?:^|_)(?:auth|psk)|cv[vc]|security_code|card_?(?:verification_)?(?:number|num|no)"
    r"|(?:api|access|secret|private|signing|preshared|encryption|license|master|auth"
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
_WORD_BEFORE = re.compile(r"[\w-]{0,60}\Z")
_VALUE = re.compile(
    rf"(?P<tail>(?:_n(?:umber|um|o)|[a-z]{{0,16}})(?:{_VARIANTS}|[_-]data)?)"
    r"""(?:\\{0,3}["'`*]{1,2}\]?)?
    (?P<link>(?::\ ?str)?[ \t]{0,9}(?::=|=>|==?|:)\*{0,2}[ \t]{0,9}|>
      |[ ](?:is|was|to|being):?[ ]|[ ])
    (?: [bru]?(?P<quote>\\{0,3}["'`])(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n\\])){1,4000})(?P=quote)
      | (?:(?:bearer|basic|token)[ ])?(?P<bare>[^\s"'`\\<][^\s,;"'`\\<]{0,4000}) )""",
    re.VERBOSE | re.IGNORECASE,
)
_VALUE_FIRST = re.compile(
    r"""(["'`])([^\s"'`]{4,200})\1 (?:as|is) (?:(?:my|the|our) )?pass(?:word|phrase|code)\b""",
    re.IGNORECASE,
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
_PLAIN_WORD = re.compile(r"[A-Za-z]{1,5}|[A-Z]{1,8}|[A-Z]?[a-z]{1,11}(?:[_-][a-z]{1,11})?")
_AUTH_METHOD = re.compile(r"(?i:oauth\d|saml\d|x509|sig-?v\d)|[a-z]+(?:[_-][a-z]+){1,2}|api[Kk]ey")
_PIN = re.compile(r"\d{4,8}")
_VARIABLE = re.compile(r"[A-Za-z_]+|(?:[a-z_]*(?:token|password|key|secret|pwd?|tok)|[a-z])_?\d")


@lru_cache(maxsize=4096)
def names_secret(name: str) -> bool:
    """Whether a field, a variable or a flag of this name holds a secret."""
    name = name.lower().replace("-", "_")
    base = _VARIANT.sub("", name)
    if base != "token" and not base.endswith(("pass", "auth")):  # `pass_1` is a score
        name = base
    if name.replace("_", " ").endswith(_FOREIGN_NAMES):
        return True
    return bool(_NAME.search(name)) and not _HARMLESS_NAME.search(name)


def may_be_choice(name: str) -> bool:
    """`auth` may name a method and `token` a currency, where `auth_token` can only be a secret."""
    return name.lower() in ("auth", "token", "credential", "credentials", "authorization")


def _is_choice(name: str, value: str) -> bool:
    word = _PLAIN_WORD.fullmatch(value) or (
        name.lower() == "auth" and _AUTH_METHOD.fullmatch(value)
    )
    return may_be_choice(name) and bool(word) and "secret" not in value.lower()


def is_placeholder(value: str) -> bool:
    """Whether a value only stands for a secret, as `<token>` and `$KEY` do."""
    return bool(_PLACEHOLDER.fullmatch(value))


def secret_part(name: str, value: str) -> str:
    """What to hide of a literal that was given under a secret's name. May be nothing."""
    if _is_choice(name, value):
        return ""
    scheme = _SCHEME.match(value)
    value = value[scheme.end() :] if scheme else value
    return "" if is_placeholder(value) or (" " in value and _SENTENCE.search(value)) else value


def named_secrets(given: Text) -> Iterator[Span]:
    """Find values that follow a secret's name, in code, settings, flags or a sentence."""
    text, lowered = given.text, given.lowered
    if given.having(("passwords", "secrets", "api_keys", "cookies")):
        for table in _TABLE.finditer(text):
            yield from (entry.span(2) for entry in _ENTRY.finditer(text, *table.span(1)))
    if given.having((" password", " passphrase", " passcode")):
        for said in _VALUE_FIRST.finditer(text):  # "Use 'x7' as the password"
            if secret_part("password", said[2]) and not _VARIABLE.fullmatch(said[2]):
                yield said.span(2)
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
                if names_secret(name) and (span := _value_span(name, found, at)):
                    yield span
                    end = span[1]
            at = lowered.find(hint, end)


def _value_span(name: str, found: re.Match[str], at: int) -> Span | None:
    """The secret in a match of `_VALUE`, unless it is code, a placeholder or an ordinary word."""
    link, text = found["link"].strip(), found.string
    prose = link in ("", "is", "was", "to", "being", "is:", "was:", "to:") and not name.startswith(
        "--"
    )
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
    if not link and re.fullmatch(r"\w+=", value):
        return None  # the next attribute of an XML element
    after_semicolon = text.endswith(";", 0, found.end("tail") - len(name))
    if link == "=" and after_semicolon and name.title() in ("Password", "Pwd") and value[0] != "$":
        return start, start + len(value)  # a connection string
    whole = _setting_value(text, name, found["link"], start)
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
        hidden |= (
            name.lower() in ("password", "passcode")
            and bool(link)
            and _PIN.fullmatch(value) is not None
        )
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


# Settings and headers, whose values end where the line does and may hold any character

_SETTING_WORD = re.compile(r"""(?!["'`])(?:[^\s\\"'`]|["'`](?=\w)|\\(?![nrt"'\\]))+""")
_LINE_ENDS = re.compile(r"[ \t]*(?:$|\r|\\[nr]|#)", re.MULTILINE)
_LINE_OPENS = re.compile(r"(?:^|\\n|[→:\t])(?:export )?[\w.-]*\Z", re.MULTILINE)
_SETTING_CODE = re.compile(
    r"(?:os|process|self|this|cls|config|cfg|settings|env|args|request|response|secrets|var|import)"
    r"[.\[]|[A-Za-z_][\w.]*(?:[(\[][\"']|\([a-z_.]*\)[,;]?$|[(\[]$)|\$[({A-Z_]|[{<%]|Optional\[|\w+\[\d\]\W*$|.*\.\.\.$"
)
_NOT_IN_CODE = re.compile(r"[^A-Za-z_.\[\]()|?]")
_COOKIES = re.compile(
    r"""(?:cookies?\\?["']?\]? ?[:=] ?|--cookie[ =]|curl\b[^\n]{0,300}? -b )\\?["']?([^\n"'\\]*)""",
    re.IGNORECASE,
)
_COOKIE = re.compile(
    r"(?:^|(?<=[; ]))(?!(?i:path|domain|expires|max-age|samesite)=)[\w.%-]+=([^\s;]{6,})"
)


def _setting_value(text: str, name: str, link: str, start: int) -> Span | None:
    """The whole of an unquoted value at `start`, if it stands as in `.env`, a shell or YAML."""
    word = _SETTING_WORD.match(text, start)
    if not word or link not in ("=", ": ") or _SETTING_CODE.match(value := word[0]):
        return None
    named_at = start - len(link) - len(name)
    if text[max(named_at - 1, 0)] in "?&":
        return None  # a URL's parameter, which ends at the next
    ends_line = _LINE_ENDS.match(text, word.end())
    if name.isupper() and link == "=":
        value = value if ends_line else value.rstrip(",;)]}")
    elif (
        not ends_line
        or value.endswith((",", ";"))
        or (_may_be_code(value) and not (link == "=" and _opens_line(text, named_at)))
    ):
        return None
    if value.startswith(MARK):  # an old library may hide a value only up to a comma
        start, value = start + len(MARK), value.removeprefix(MARK)
    # At the margin, `password=word` is a line of a settings file. Code would have spaces or indent.
    in_file = link == "=" and ends_line and "pass" in name.lower() and _opens_line(text, named_at)
    plain = in_file and value.isalpha() and not names_secret(value)
    return (start, start + len(value)) if plain or re.search(r"\W", value.strip(".")) else None


def _may_be_code(value: str) -> bool:
    """A variable, a type, or the end of a call."""
    return value[-1] in ")]}:" or not _NOT_IN_CODE.search(value.removeprefix(MARK))


def _opens_line(text: str, at: int) -> bool:
    return bool(_LINE_OPENS.search(text, max(at - 80, 0), at))


def cookie_values(given: Text) -> Iterator[Span]:
    """Find the value of each cookie in a header or a curl command."""
    text = given.text
    if given.having(("cookie", "curl")):
        for header in _COOKIES.finditer(text):
            for cookie in _COOKIE.finditer(header[1]):
                yield header.start(1) + cookie.start(1), header.start(1) + cookie.end(1)


# Pairs of a label and a value

_LABEL_KEYS = ("name", "key", "selector", "element", "label", "field", "locator", "placeholder")
_VALUE_KEYS = ("value", "text")
_DECORATION = re.compile(r"(?:[\s_-](?:text|input|field|box|textbox))*\W*$", re.IGNORECASE)
_PAIRS = (
    re.compile(
        r"""(?:name|key)\\?["']?[:=] ?\\?["']?(?P<label>[\w.-]{3,60})\\?["']?,?\s{1,40}\\?["']?"""
        r"""value\\?["']?[:=] ?\\?["']?(?P<value>(?:(?:bearer|basic) )?[^\s"'\\]+)""",
        re.IGNORECASE,
    ),
    re.compile(
        r"""(?:fill|type|getenv|environ\.(?:get|setdefault))\(\s*(["'])(?P<label>[^\n]{3,80}?)\1,"""
        r"""\s*(["'])(?P<value>[^\n]{1,4000}?)\3"""
    ),
)
_PAIR_HINTS = (("value",), ("fill(", "type(", "getenv(", "environ."))


def labelled_in_text(given: Text) -> Iterator[Span]:
    """Find secrets in pairs such as `{"name": "password", "value": "..."}` and filled forms."""
    text = given.text
    for pattern, hints in zip(_PAIRS, _PAIR_HINTS, strict=True):
        for found in pattern.finditer(text) if given.having(hints) else ():
            if secret := _labelled_secret(found["label"], found["value"]):
                yield found.end("value") - len(secret), found.end("value")


def labelled_in_arguments(given: Any) -> Iterator[str]:
    """The secrets in a call's arguments that no field's own name gives away."""
    pairs: list[tuple[Any, Any]] = []
    if isinstance(given, Mapping):
        values = [given[key] for key in _VALUE_KEYS if key in given]
        pairs += [(given[key], value) for key in _LABEL_KEYS if key in given for value in values]
        pairs += [(k, v.get("value")) for k, v in given.items() if isinstance(v, Mapping)]
        inner = list(given.values())
    elif isinstance(given, list | tuple):
        # A header and its value, or a flag and its. `["password", "email"]` only lists fields.
        pairs += [
            (a, b) for a, b in pairwise(given) if isinstance(a, str) and _is_flag_or_header(a)
        ]
        inner = list(given)
    else:
        return
    for label, value in pairs:
        if (
            isinstance(label, str)
            and isinstance(value, str)
            and (secret := _labelled_secret(label, value))
        ):
            yield secret
    for item in inner:
        yield from labelled_in_arguments(item)


def _is_flag_or_header(item: str) -> bool:
    return item.lower().startswith(("--", "x-", "authorization"))


def _labelled_secret(label: str, value: str) -> str:
    if len(label) > 80 or value.startswith("-"):
        return ""
    name = _DECORATION.sub("", label).replace(" ", "_")
    return secret_part(name, value) if names_secret(name) else ""


# Other languages

_FOREIGN_NAMES = (
    *("passwort", "kennwort", "mot de passe", "senha", "wachtwoord", "salasana", "parola"),
    *("heslo", "passord", "adgangskode", "kata sandi", "contrasena", "haslo"),
    *("contraseña", "hasło", "lösenord", "şifre", "jelszó", "mật khẩu", "κωδικός", "пароль"),
    *("токен", "密码", "密碼", "口令", "密钥", "秘钥", "金鑰", "令牌", "パスワード", "トークン"),
    *("비밀번호", "암호", "كلمة المرور", "סיסמה", "पासवर्ड", "รหัสผ่าน"),
)
_FOREIGN_VALUE = re.compile(
    r"""[\\"'`*]{0,3}(?:\s?(?P<link>[:=\uff1a])"""
    r"""|(?: (?:ist|lautet|es|est|é|is|è)|[是为為は는가])[:\uff1a]?)"""
    r"""[ \t*]{0,9}(?P<quote>\\?["'`「«])?"""
    r"""(?P<value>(?(quote)[^"'`」»\\\n]|[^\s"'`\\\u3000-\u9fff\uff00-\uffef]){4,200})"""
)


def secrets_in_other_languages(given: Text) -> Iterator[Span]:
    """Find values after the word for a password or a token in another language than English."""
    text, lowered = given.text, given.lowered
    for label in given.having(_FOREIGN_NAMES):
        at = lowered.find(label)
        while at >= 0:
            if found := _FOREIGN_VALUE.match(text, at + len(label)):
                value = found["value"] if found["quote"] else found["value"].rstrip(".,")
                # A word is a password only where it is given as one: "Passwort: darf nicht leer".
                stated = found["quote"] or (found["link"] and _LINE_ENDS.match(text, found.end()))
                if " " not in value and (stated or not value.isalpha()):
                    yield found.start("value"), found.start("value") + len(value)
            at = lowered.find(label, at + 1)
