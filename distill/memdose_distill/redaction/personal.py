"""Find personal data in text, by its shape or by the words that introduce it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_NAME = r"[A-ZÀ-ÖØ-ÞĀ-Ž][a-zß-öø-ÿā-ž]+(?:[-'][A-Z]?[a-z]{2,})?\b"
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}")
_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){3,7}(?: ?\d{1,3})?\b")
_SSN = re.compile(r"(?<![\w-])\d{3}-\d\d-\d{4}(?![\w-])")
_PHONE = re.compile(
    r"(?<![\w.+-])(?:\+\d(?:[ .()-]{0,2}\d){7,14}|(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}"
    r"|0[1-9]\d{0,3} \d(?: ?\d){5,7})\b"
)
_MARKED = {"[EMAIL]": _EMAIL, "[IBAN]": _IBAN, "[SSN]": _SSN, "[PHONE]": _PHONE}

PERSONAL_FIELD = re.compile(
    r"(?:(?:first|last|full|middle|given|family)_?name|dob|date_of_birth|birthday|address\d?|street"
    r"|zip|zip_?code|postal_?code|phone|phone_?number|passport(?:_number)?|ssn)",
    re.IGNORECASE,
)
_FIELD_VALUE = re.compile(
    rf"""["']{PERSONAL_FIELD.pattern}["']: ?(["'])(?!\[[A-Z]+\])"""
    r"""(?P<value>[^"'\n]{1,200})(?=\1)""",
    re.IGNORECASE,
)

_DETAILS = (
    ("an e-mail address", _EMAIL),
    ("a bank account", _IBAN),
    ("a social security number", _SSN),
    ("a phone number", _PHONE),
    (
        "a phone number",
        re.compile(
            r"(?i:\b(?:phone|mobile|cell|tel|whatsapp|(?:call|text|ring|reach) \w+ (?:on|at))\b)"
            r"[^\d\n.]{0,20}(?P<value>\d{3}(?:[ .-]?\d){4,12})\b"
        ),
    ),
    (
        "a street address",
        re.compile(
            rf"\b\d{{1,5}}[A-Za-z]? (?:(?:{_NAME}|\d+(?:st|nd|rd|th)) ){{1,3}}(?:Street|St|Road|Rd"
            r"|Avenue|Ave|Lane|Ln|Drive|Dr|Boulevard|Blvd|Way|Court|Close|Place|Square|Terrace)\b"
            r"|\b[A-Z]\w{2,30}(?:straße|strasse|weg|gasse|straat|gatan) \d{1,4}\b"
            r"|\b[A-Z]{1,2}\d[A-Z\d]? \d[ABD-HJLNP-UW-Z]{2}(?<![GT]B)\b"
        ),
    ),
    (
        "a date of birth",
        re.compile(
            r"(?i:\b(?:born|birthday|date of birth|dob)\b)\D{0,8}(?P<value>\d[\w ,/-]{2,20}\d\d)"
        ),
    ),
    (
        "an account's id",
        re.compile(
            r"(?i:\b(?:user|customer|client|account|member|patient|passenger|passport|employee"
            r"|policy)(?:[ _]?(?:id|number|no\.))?(?: is)?)[ :=#`\"']{1,4}"
            r"(?P<value>(?=[\w-]{0,30}\d{4})\w[\w-]{4,40})"
        ),
    ),
    (
        "a person's name",
        re.compile(
            r"\b(?:(?:Mrs?|Ms|Dr|Prof)\.?|(?i:my name is|call me|ask|tell|ping|cc|e-?mail|notify"
            r"|contact|check with|(?:approved|reviewed|signed off) by|(?:approval|sign-off) from"
            r"|(?:assign|escalate)(?: \w+){0,3} to))"
            rf" (?P<value>{_NAME}(?: {_NAME}){{0,2}})"
        ),
    ),
    (
        "a person's name",
        re.compile(
            r"\b(?i:I am|I['\u2019]m|this is|customer|client|patient|passenger|user|colleague)"
            rf" (?P<value>{_NAME}(?: {_NAME}){{1,2}})"
        ),
    ),
    (
        "a person's name",
        re.compile(rf"\b(?P<value>{_NAME})['\u2019]s (?:approval|review|sign-off|phone|e-?mail)\b"),
    ),
    # Health, family and the like have no shape. They come as someone describing a person.
    (
        "a statement about a person",
        re.compile(
            r"\bI(?:['\u2019]m| am) (?!(?:not |still |just )?(?:\w+ing|sure|done|ready|fine|sorry"
            r"|unable|afraid|the)\b)\w+"
            r"|\bI (?:have (?!\w+ed\b|to\b|told\b|said\b)|live |suffer |was born )\w+"
            r"|\b[Mm]y (?:wife|husband|partner|son|daughter|child|kids?|mother|father|doctor"
            r"|health|medication|\w+ (?:allergy|condition|diagnosis))\b"
            r"|\b(?:[Hh]e|[Ss]he) (?:is|has|was|lives)\b"
        ),
    ),
)
_NOT_A_PERSON = frozenset(
    # Mailboxes and teams, then placeholders, then programs that one asks or tells things.
    {"support", "help", "info", "sales", "billing", "security", "abuse", "admin", "ops", "team"}
    | {"finance", "legal", "customer", "service", "noreply", "no", "reply", "git", "bot"}
    | {"name", "user", "username", "you", "your", "someone", "first", "last", "firstname"}
    | {"lastname", "email", "address", "example", "test", "the", "for", "before"}
    | {"claude", "code", "codex", "copilot", "cursor", "gemini", "slack", "docker", "python"}
)


@dataclass(frozen=True, slots=True)
class Detail:
    """One piece of personal data, and its place in a text."""

    kind: str
    """In words, for a message: "a phone number"."""
    start: int
    end: int
    names: tuple[str, ...] = ()
    """The names or the id in it, which may come again with nothing to introduce them."""


def personal_details(text: str) -> Iterator[Detail]:
    """Find contact details, ids, names and statements about a person.

    This also goes by the words around a value, so it errs more often than `mark_personal_data`.
    """
    for kind, pattern in _DETAILS:
        for found in pattern.finditer(text):
            start, end = found.span("value" if "value" in pattern.groupindex else 0)
            names: tuple[str, ...] = ()
            if kind in ("an e-mail address", "a person's name"):
                words = re.findall(r"[^\W\d_]+", text[start:end].partition("@")[0])
                names = tuple(word.title() for word in words if word.lower() not in _NOT_A_PERSON)
                if words and not names:
                    continue
            elif kind == "an account's id":
                names = (text[start:end],)
            yield Detail(kind, start, end, names)


def names_in_data(text: str) -> set[str]:
    """Find the names, in lower case, that e-mail addresses and fields for names give away."""
    values = [found[0].partition("@")[0] for found in _EMAIL.finditer(text)] if "@" in text else []
    if "ame" in text:
        values += [f["value"] for f in _FIELD_VALUE.finditer(text) if "name" in f[0].lower()]
    return set(re.findall(r"[^\W\d_]{2,}", " ".join(values).lower())) - _NOT_A_PERSON


def personal_fields(text: str) -> Iterator[tuple[int, int]]:
    """Find the values of JSON fields such as `first_name` and `dob`."""
    return (found.span("value") for found in _FIELD_VALUE.finditer(text))


def mark_personal_data(text: str) -> str:
    """Replace what has an unmistakable shape with a mark such as `[EMAIL]`."""
    for mark, pattern in _MARKED.items():
        text = pattern.sub(mark, text)
    return text
