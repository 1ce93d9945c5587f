"""Secrets that are known by their shape, and personal data."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module

from distill.redaction.text import Text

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
# Under a name that is often harmless (`SORT_KEY`), only a jumble of cases and digits is a secret.
_JUMBLE = r"(?P<secret>(?=\w{0,80}[a-z])(?=\w{0,80}\d[A-Za-z])[A-Za-z0-9]{9}[\w%+/=-]{3,})"
_PREFIXES = (
    *("dop_v1_", "shpat_", "lin_api_", "lsv2_", "pplx-", "nvapi-", "tvly-", "sbp_", "glsa_"),
    *("hvs.", "dckr_pat_", "ATATT3", "GOCSPX-", "AGE-SECRET-KEY-"),
)
# What those miss, or find only the start of.
_OWN = {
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
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----(?:[\w+/=\s\\:,]|-(?!----))*+"
    r"-----END [A-Z0-9 ]{0,40}-----": ("private key",),
    r"(?i:bearer) +(?P<secret>(?=[\w.~+/-]{0,80}\d)[\w.~+/=-]{8,}|[\w.~+/=-]{24,})": ("bearer ",),
    r"curl\b[^\n]{0,300}? (?:-u|--user)[ =]?[\"']?[^\s:]{1,99}:(?P<secret>[^\s\"']+)": ("curl",),
    r"(?:mysql\w{0,9}\b[^\n]{0,200}? -p|sshpass -p ?)[\"']?(?P<secret>[^\s\"']+)": (
        "mysql",
        "sshpass",
    ),
    r"login\(\s*[\"'][^\"'\n]{1,99}[\"'],\s*[\"'](?P<secret>[^\"'\n]+)[\"']": ("login(",),
    rf"(?:\bauth ?= ?|(?:Basic|Digest)Auth)\(\s*[\"'][^\"'\n]{{1,99}}[\"'],\s*{_QUOTED}": (
        *("auth=", "auth =", "auth("),
    ),
    r"\blogin\b[^\n]{0,200}? -p[ =][\"']?(?P<secret>[^\s\"']+)": ("login -",),
    rf"(?i:identified by) {_QUOTED}": ("identified by",),
    rf"(?:(?<=[A-Z])_KEY[\"']? ?[=:] ?[\"']?|[?&](?:key|sig|signature)=){_JUMBLE}": (
        *("_key", "?key=", "&key=", "sig=", "signature="),
    ),
    r"(?i:password (?:for|of) \S{1,80} is):? [\"']?(?P<secret>(?=\S{0,80}\d)[^\s\"',]{5,}\w)": (
        *("password for", "password of"),
    ),
}
_REST_OF_WORD = re.compile(r"[A-Za-z0-9_]*")


@cache
def _patterns() -> list[tuple[tuple[str, ...], re.Pattern[str]]]:
    patterns = [(hints, re.compile(pattern)) for pattern, hints in _OWN.items()]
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


def shaped_secrets(given: Text) -> Iterator[tuple[int, int]]:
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


_PERSONAL = {
    "[EMAIL]": re.compile(
        r"(?<![\w.+-])[\w.+-]{1,64}@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}"
    ),
    "[CARD]": re.compile(r"(?<![\w.-])[2-6]\d{3}(?:[ -]?\d){9,15}(?![\w-])"),
    "[IBAN]": re.compile(r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){3,7}(?: ?\d{1,3})?\b"),
    "[SSN]": re.compile(r"(?<![\w-])\d{3}-\d\d-\d{4}(?![\w-])"),
    "[PHONE]": re.compile(
        r"(?<![\w.+-])(?:\+\d(?:[ .()-]{0,2}\d){7,14}|(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4})\b"
    ),
}


def without_personal_data(text: str) -> str:
    for mark, pattern in _PERSONAL.items():
        text = pattern.sub(_card if mark == "[CARD]" else mark, text)
    return text


def _card(found: re.Match[str]) -> str:
    """Only a number with a right check digit is a card: others are ids."""
    digits = [int(c) for c in reversed(found[0]) if c.isdigit()]
    total = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return found[0] if total % 10 else "[CARD]"
