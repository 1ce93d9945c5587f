"""Secrets that are known by their shape: providers' tokens, private keys and card numbers."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module

from memdose_distill.redaction.spans import Span, Text

# detect-secrets' plugins, each with lower-case text that every match holds: looking for that first
# is far cheaper than the pattern. Only their patterns are used, never `verify`, which goes online.
# Its entropy plugins are left out, since they take ordinary ids and hashes for secrets.
# Kingfisher has more rules, but compiles them for seconds in each process, and a hook cannot wait.
_PLUGINS = {
    "artifactory.ArtifactoryDetector": ("artifactory", "jfrog"),
    "aws.AWSKeyDetector": ("akia", "asia", "abia", "acca", "a3t", "aws"),
    "azure_storage_key.AzureStorageKeyDetector": ("accountkey=",),
    "cloudant.CloudantDetector": ("cloudant",),
    "discord.DiscordBotTokenDetector": ("discord",),
    "github_token.GitHubTokenDetector": ("ghp_", "gho_", "ghu_", "ghs_", "ghr_"),
    "gitlab_token.GitLabTokenDetector": (
        *("glpat-", "gldt-", "glft-", "glsoat-", "glrt-", "glcbt-", "glimt-", "glptt-"),
        *("glagent-", "gloas-", "gr1348941"),
    ),
    "mailchimp.MailchimpDetector": ("-us",),
    "openai.OpenAIDetector": ("t3blbkfj",),
    "pypi_token.PypiTokenDetector": ("pypi-age",),
    "sendgrid.SendGridDetector": ("sg.",),
    "slack.SlackDetector": ("xox", "hooks.slack"),
    "softlayer.SoftlayerDetector": ("softlayer",),
    "square_oauth.SquareOAuthDetector": ("sq0csp-",),
    "stripe.StripeDetector": ("k_live_",),
    "telegram_token.TelegramBotTokenDetector": (":aa",),
    "twilio.TwilioKeyDetector": ("twilio",),
}
_QUOTED = r"[\"'](?P<secret>[^\"'\n]+)[\"']"
# Under a name that is often harmless (`SORT_KEY`), only a mix of cases and digits is a secret.
_RANDOM = r"(?P<secret>(?=\w{0,80}[a-z])(?=\w{0,80}\d[A-Za-z])[A-Za-z0-9]{9}[\w%+/=-]{3,})"
_PREFIXES = (
    *("dop_v1_", "shpat_", "lin_api_", "lsv2_", "pplx-", "nvapi-", "tvly-", "sbp_", "glsa_"),
    *("hvs.", "dckr_pat_", "ATATT3", "GOCSPX-", "AGE-SECRET-KEY-"),
)
# What those miss, or find only the start of.
_EXTRA_PATTERNS = {
    r"(?<![A-Za-z0-9])sk-(?=[\w-]{0,80}[0-9A-Z])[\w-]{20,}": ("sk-",),
    r"[sr]k_(?:test|live)_\w{16,}|whsec_\w{20,}": ("k_test_", "k_live_", "whsec_"),
    r"github_pat_\w{20,}|gh[pousr]_[A-Za-z0-9]{20,}": ("github_pat_", "ghp_", "gho_", "ghs_"),
    r"(?:hf|gsk|npm)_[A-Za-z0-9]{30,}|xai-[A-Za-z0-9]{40,}": ("hf_", "gsk_", "npm_", "xai-"),
    r"AIza[\w-]{30,}|ya29\.[\w-]{20,}": ("aiza", "ya29."),
    rf"(?<![A-Za-z0-9])(?:{'|'.join(map(re.escape, _PREFIXES))})(?=[\w-]*\d)[\w=-]{{24,}}": tuple(
        prefix.lower() for prefix in _PREFIXES
    ),
    r"xox[a-z]-[\w-]{10,}": ("xox",),
    r"(?<![\w-])eyJ[\w=-]{8,}\.[\w=-]{8,}(?:\.[\w=+/-]*)?": ("eyj",),
    r"://[^\s:/@\"']{0,100}:(?P<secret>[^\s/\"']{1,200})@[\w\[]": ("://",),
    # With a slash in it, a password looks like a port and a path, if it starts with digits.
    r"(?:(?<!http)(?<!https)://[\w.%-]{0,100}:|://[\w.%-]{0,100}:(?!\d+/|[${]))"
    r"(?P<secret>[^\s\"'@]{1,200})@[\w\[]": ("://",),
    r"https?://(?P<secret>(?=[\w.~%-]*\d)[\w.~%-]{8,}|[\w~%-]{20,})(?::(?:x-oauth-basic)?)?@\w": (
        "://",
    ),
    r"(?:\bsessionid|JSESSIONID|PHPSESSID|connect\.sid)=(?P<secret>[^\s;&\"'\\]{12,})": (
        *("sessionid=", "phpsessid=", "connect.sid="),
    ),
    r"(?i:bearer) +(?P<secret>(?=[\w.~+/-]{0,80}\d)[\w.~+/=-]{8,}|[\w.~+/=-]{24,})": ("bearer ",),
    r"login\(\s*[\"'][^\"'\n]{1,99}[\"'],\s*[\"'](?P<secret>[^\"'\n]+)[\"']": ("login(",),
    rf"(?:\bauth ?= ?|(?:Basic|Digest)Auth)\(\s*[\"'][^\"'\n]{{1,99}}[\"'],\s*{_QUOTED}": (
        *("auth=", "auth =", "auth("),
    ),
    rf"(?:(?<=[A-Z])_KEY[\"']? ?[=:] ?[\"']?|[?&](?:key|sig|signature)=){_RANDOM}": (
        *("_key", "?key=", "&key=", "sig=", "signature="),
    ),
    r"(?i:password (?:for|of) \S{1,80} is):? [\"']?(?P<secret>(?=\S{0,80}\d)[^\s\"',]{5,}\w)": (
        *("password for", "password of"),
    ),
}
_REST_OF_WORD = re.compile(r"[A-Za-z0-9_]*")


@cache
def _patterns() -> list[tuple[tuple[str, ...], re.Pattern[str]]]:
    patterns = [(hints, re.compile(pattern)) for pattern, hints in _EXTRA_PATTERNS.items()]
    for plugin, hints in _PLUGINS.items():
        module, name = plugin.split(".")
        detector = getattr(import_module(f"detect_secrets.plugins.{module}"), name)
        patterns += [(hints, pattern) for pattern in detector.denylist]
    return patterns


@cache
def _by_hint() -> dict[str, list[re.Pattern[str]]]:
    table: dict[str, list[re.Pattern[str]]] = {}
    for hints, pattern in _patterns():
        for hint in hints:
            table.setdefault(hint, []).append(pattern)
    return table


def shaped_secrets(given: Text) -> Iterator[Span]:
    """Find providers' keys and tokens, and credentials in URLs and login calls."""
    text = given.text
    likely = {p: None for hint in given.having(tuple(_by_hint())) for p in _by_hint()[hint]}
    for pattern in likely:
        for found in pattern.finditer(text):
            if "secret" in pattern.groupindex:
                yield found.span("secret")
            elif found.lastindex and len(found[found.lastindex]) >= 20:
                yield found.span(found.lastindex)  # a shorter group is only the key's prefix
            else:
                start = found.end() - len(found[0].lstrip(" \t\n=:\"'"))
                rest = _REST_OF_WORD.match(text, start + len(found[0].strip(" \t\n=:\"'")))
                yield start, rest.end() if rest else found.end()


_BEGIN = r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----"
_END = re.compile(r"-----END [A-Z0-9 ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----")
# How the base64 of a key opens: RSA, PKCS #8, OpenSSH, EC and Ed25519; then a PEM file's own.
_OPENINGS = (
    r"MII[\w+/]{3}IBA(?:AK|DAN)|b3BlbnNzaC1rZXktdjE|MH[cQ]CAQEE|MIGHAgEAMBM|MC4CAQAwBQYDK2V"
    r"|LS0tLS1CRUdJTiB(?:SU0EgUFJJVkFU|QUklWQVRF|FQyBQUklWQVRF|PUEVOU1NIIFBSSVZBVE|FTkNSWVBURUQg)"
)
_START = re.compile(rf"{_BEGIN}|(?={_OPENINGS})")
_KEY_HINTS = (
    "private key",
    "ibaak",
    "ibadan",
    "b3blbnnzac1",
    "caqee",
    "mighagea",
    "mc4caqaw",
    "ls0tls1",
)
_BASE64 = re.compile(r"(?<!\\)(?=[\w+/]{0,40}[A-Z])[A-Za-z0-9+/]{32,}={0,2}")
_LAST_LINE = re.compile(r"[^\n]{0,200}?(?:\n|\\n)[^\n]{0,200}?[A-Za-z0-9+/]=")
_LINE_BREAK = r"""(?:["',+ \t\r]{0,9}(?:\n|\\n|\\r))"""
_SHORT_LINE = r"(?:(?<=\\n)|(?<![A-Za-z0-9+/\\]))(?P<body>[A-Za-z0-9+/]{4,31}={0,2})"
_SHORT_BODY = re.compile(
    rf"(?:{_LINE_BREAK}[^\n]{{0,200}}?| ?){_SHORT_LINE}(?={_LINE_BREAK}|$| ?-----)"
)
_SHORT_TAIL = re.compile(rf"{_SHORT_LINE}{_LINE_BREAK}{{1,2}}[^\n]{{0,200}}\Z")
MAX_BETWEEN_KEY_LINES = 300
"""Room for a file name and a line number, or for the headers of an encrypted key."""


def private_keys(given: Text) -> Iterator[Span]:
    """Find each private key, however a tool has numbered, prefixed, quoted, cut or encoded it.

    Each line is also given alone, as it may be shown again without the others.
    """
    text = given.text
    if not given.having(_KEY_HINTS):
        return
    done = 0
    for start in _START.finditer(text):
        if start.start() >= done and (lines := _lines_from(text, start.end())):
            end = lines[-1][1]
            closing = _END.search(text, end, end + 2 * MAX_BETWEEN_KEY_LINES) or _LAST_LINE.match(
                text, end
            )
            done = closing.end() if closing else end
            yield from ((start.start(), done), *lines)
        elif start.start() >= done and start[0] and (short := _SHORT_BODY.match(text, start.end())):
            closing = _END.search(text, short.end(), short.end() + 2 * MAX_BETWEEN_KEY_LINES)
            if closing or _looks_encoded(short["body"]):
                done = closing.end() if closing else short.end("body")
                yield from ((start.start(), done), short.span("body"))
    floor = 0
    for closing in _END.finditer(text):  # the tail of a key, as `tail` or `grep -B` shows it
        lines, start_at = [], closing.start()
        for line in reversed(list(_BASE64.finditer(text, floor, start_at))):
            if start_at - line.end() > MAX_BETWEEN_KEY_LINES:
                break
            lines.append(line.span())
            start_at = line.start()
        if lines:
            yield from ((start_at, closing.end()), *lines)
        near = max(floor, closing.start() - 2 * MAX_BETWEEN_KEY_LINES)
        if (last := _SHORT_TAIL.search(text, near, closing.start())) and _looks_encoded(
            last["body"]
        ):
            yield from ((last.start("body"), closing.end()), last.span("body"))
        floor = closing.end()


def _lines_from(text: str, at: int) -> list[Span]:
    lines = []
    while (near := _BASE64.search(text, at, at + MAX_BETWEEN_KEY_LINES)) and not _END.search(
        text, at, near.start()
    ):
        at = (_BASE64.match(text, near.start()) or near).end()
        lines.append((near.start(), at))
    return lines


def _looks_encoded(word: str) -> bool:
    return word.endswith("=") or len(re.findall(r"[a-z\d][A-Z]|[A-Za-z]\d", word)) >= 2


# The prefixes and lengths that card networks issue, whole or in the groups that cards print.
_CARD_DIGITS = re.compile(
    r"(?:4\d|5[1-5]|2[2-7]|35|6[0245])\d{14}|3[47]\d{13}|3[068]\d{12}|(?:4\d|62)\d{17}"
)
_CARD = re.compile(
    r"[2-6](?<![\w.-].)\d{3}(?:\d{10,15}|([ .-])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5}))"
    r"(?![\w-]|\.\d)"
)
_ID_LABEL = re.compile(r"(?:(?<![a-z])(?i:ids?)|Ids?)\W{1,6}\Z")


def card_numbers(given: Text) -> Iterator[Span]:
    """Find card numbers. One in ten long ids has a right check digit too, so its label counts."""
    for found in _CARD.finditer(given.text):
        label = _ID_LABEL.search(given.text, max(0, found.start() - 10), found.start())
        if is_card_number(found[0]) and not label:
            yield found.span()


def is_card_number(text: str) -> bool:
    """Whether it has a card network's prefix and length, and a right (Luhn) check digit."""
    if not _CARD_DIGITS.fullmatch(number := re.sub("[ .-]", "", text)):
        return False
    digits = [int(digit) for digit in reversed(number)]
    return not (sum(digits[::2]) + sum(sum(divmod(2 * d, 10)) for d in digits[1::2])) % 10
