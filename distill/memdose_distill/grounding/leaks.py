"""Find what belongs to one task in a lesson: its ids, names, dates and numbers, or its answer.

No other task can use such a value, and it may be a person's data. An answer is worse: the teacher
saw the expected result, and an agent that is given it would be measured wrongly.
"""

import re
from collections.abc import Iterator, Sequence

from memdose_distill.grounding import settings
from memdose_distill.grounding.toolbox import QUOTED, expected_calls, leaves, step_text
from memdose_distill.records import Run
from memdose_distill.tool_calls.error_text import error_template, whole

_ID_SHAPED = re.compile(
    r"[\w.+-]{1,64}@[\w-]+\.[\w.]*\w|\b\d{4}-\d\d-\d\d\b"
    r"|\b(?=[\w-]{0,40}[A-Za-z])(?=[\w-]{0,40}(?:\d{3}|\d[A-Z]|_\d|-\d\d))\w[\w-]{3,}\w"
    r"|\b(?=[A-Z]*\d)(?=\d*[A-Z])[A-Z\d]{6,}\b"
)
_SHORT_ID = re.compile(r"\b(?:[A-Z]{1,3}-?\d{2,}|\d{1,3}[A-FH-JL-Z]|[A-Z]{2,}-\d)\b")
_NAME_OR_CODE = re.compile(r"(?<=[\w,] )[^\W\da-z_]\w{2,}|\b[A-Za-z]+-?\d\w*")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH, _DAY = f"({'|'.join(_MONTHS)})[a-z]*", r"(\d\d?)(?:st|nd|rd|th)?"
_DATE = re.compile(rf"\b(?:{_MONTH}\.? {_DAY}|{_DAY} (?:of )?{_MONTH})\b")
_ABOUT_THE_USER = re.compile(
    r"(?:^|(?<=[.!?] )|(?<=[Rr]emember that )|(?<=[Nn]ote that ))"
    r"[Tt]h(?:e|is) (?:user|customer|client|caller|travell?er)(?:'s(?: [a-z]+){1,2})? "
    r"(?:is|was|has|likes|dislikes|loves|hates|prefers|lives|works|wants|owns|uses|always|usually)"
    r"\b(?! (?:to be|the (?:one|only|final)|not|often|listed|needed|required|allowed)\b)"
    r"(?!(?<=has) to\b)(?![^.]*(?:\w_\w|[;:]|, so\b))"  # unless it goes on to say what to do
)
_UNIT = re.compile(r"usd|eur|gbp|jpy|cny|utc|gmt", re.IGNORECASE)
_STANDARD = re.compile(
    r"(?:sha|iso|rfc|utf|cp|aes|rsa|x|pep|latin|u?int|float|base)[-_\d]+|\d+-[a-z-]+"
    rf"|{_UNIT.pattern}|\W+",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"(?<![\w.,-])(?:(?<=[$€£])\d[\d,]*|\d[\d,]{2,}|\d+(?=\.\d\d))(?:\.\d+)?\b")
_NUMBERED = re.compile(r"\b([A-Za-z]+)(?:[ _](?:id|ID|number))?[ =]#?(\d{1,2})\b")
_FULL_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)+")
_CAPITALISED = re.compile(r"(?<=[\w,] )['\"]?([A-Z][A-Za-z]{2,})\b")
_OWN_FIELD = r"(?:\bid|_id|Id|name|title|answer|city|password)\\?['\"]?\s*[:=]\s*\\?['\"]?"
_LIMIT = (
    r"(?:most|least|max|min|limit|between|than|exceed|up to|over|under|range|[<>])[^;.\n]{0,24}"
)
_ERROR_CODE = r"(?:^|\b(?:error|code|status|http)(?: is)?)\W{0,4}"
_ROUND_OR_STANDARD = re.compile(r"10+|8601|3339")  # powers of ten, and the standards for dates
_VALUE_SHAPED = re.compile(
    r"[\w.+-]+@[\w.-]*\w|[\w-]*\d(?:[\w:/-]|[.,](?=\d))*|(?<=[\w,:] )[A-Z]\w+(?: [A-Z]\w+)*"
)
_STATED_ANSWER = re.compile(
    r"(?:\b(?:answer|result|value|output|one)\b[^.\n]{0,20}?(?:\b(?:is|was|be|been)\b|[:=])"
    r"|\bexpected\b(?! (?:an?|the|to|call|state|answer|result|value|output)\b):?"
    r"|\btold:|\bshould (?:be|have been)\b)"
    r"\s*(?:the |an? )?([\w'-]+(?: [\w'-]+){0,3}?)(?=\s*(?:[.,;(\n]|$)| (?:but|not|got|and)\b)",
    re.IGNORECASE,
)
_TRIVIAL = re.compile(r"\w|yes|no|true|false|none|null", re.IGNORECASE)
_ANSWERING = r"\b(?:answer|reply|respond|result|total|say|choose|option)\w*\b[^.;\n]{0,25}?"


def about_one_user(advice: str) -> str:
    """Give the reason to refuse advice that only states a fact about a user, or an empty string."""
    found = _ABOUT_THE_USER.search(advice)
    return f"states a fact about one user: {found[0].strip()}" if found else ""


def leaked_value(text: str, runs: Sequence[Run], common: str) -> str:
    """Give the reason to refuse a lesson that holds one task's value, or an empty string.

    Args:
        text: The lesson's words.
        runs: The runs that its writer read.
        common: Text that is the same for every task. Its values belong to no task.
    """
    values = _TaskValues(runs, common)
    searches = {
        "id or date": values.long_ids(text),
        "id": values.short_ids(text),
        "date": values.dates(text),
        "name": values.full_names(text),
        "name or id": values.names(text),
        "value": values.quotations(text),
        "number": values.numbers(text),
    }
    reasons = (
        f"carries a task's own {kind}: {v}" for kind, found in searches.items() for v in found
    )
    return next(reasons, "")


class _TaskValues:
    """Each method finds one kind of value that a lesson took from these runs."""

    def __init__(self, runs: Sequence[Run], common: str) -> None:
        self._steps = [step for run in runs for step in run.steps]
        self._expected = [call for run in runs for call in expected_calls(run)]
        self._errors = {step.text for step in self._steps if step.error}
        # The fixed words of an error are the same for every task too.
        self._common = "\n".join({common, *map(error_template, self._errors)}).casefold()
        self._tasks = "\n".join({run.task for run in runs})
        self._everything = "\n".join({self._tasks, *map(step_text, self._steps)})

    def long_ids(self, text: str) -> Iterator[str]:
        for value in _ID_SHAPED.findall(text):
            if self._is_own_id(value):
                yield value

    def short_ids(self, text: str) -> Iterator[str]:
        for value in _SHORT_ID.findall(text):
            if self._is_own_id(value) and not self._is_allowed_value(value):
                yield value
        # Too short to tell by its shape: "order 26", where the task names 26 and a call passes it.
        passed = {
            (re.sub(r"_?(?:id|number)$", "", name.casefold()), str(argument))
            for step in self._steps
            for name, argument in step.arguments.items()
        }
        for noun, value in _NUMBERED.findall(text):
            own = (noun.casefold(), value) in passed and re.search(whole(value), self._tasks)
            if own and not self._follows_in_error(_LIMIT, value):
                yield f"{noun} {value}"

    def dates(self, text: str) -> Iterator[str]:
        known = "\n".join({self._everything, *map(step_text, self._expected)})
        for date in _DATE.finditer(text):
            month, day = _MONTHS.index(date[1] or date[4]) + 1, int(date[2] or date[3])
            occurs = date[0] in known or f"-{month:02}-{day:02}" in known
            if occurs and date[0].casefold() not in self._common:
                yield date[0]

    def names(self, text: str) -> Iterator[str]:
        """Those that went from the user's words into a call, or that a field such as `id` holds."""
        asked = "\n".join({self._tasks} | {s.text for s in self._steps if s.kind == "user"})
        passed = {value.casefold() for step in self._steps for _, value in leaves(step.arguments)}
        short = (value for value in passed if value.count(" ") < settings.MAX_NAME_WORDS)
        words = {word for value in short for word in value.split()}
        for value in sorted(set(_NAME_OR_CODE.findall(asked))):
            used = value.casefold() in words and re.search(whole(value), text)
            if used and self._is_own(value) and not self._is_allowed_value(value):
                yield value
        for value in _CAPITALISED.findall(text):
            if self._is_own(value, rf"{_OWN_FIELD}(?:[A-Z]\w+ )?{value}\b"):
                yield value

    def full_names(self, text: str) -> Iterator[str]:
        for value in _FULL_NAME.findall(text):
            if self._is_own(value) and value.lower() not in self._everything:
                yield value

    def quotations(self, text: str) -> Iterator[str]:
        for value in QUOTED.findall(text):
            quoted = re.search(rf"['\"]{re.escape(value)}['\"]", self._tasks)
            if quoted and not self._is_common(value) and not self._is_allowed_value(value):
                yield value

    def numbers(self, text: str) -> Iterator[str]:
        for found in _NUMBER.findall(text):
            value = found.rstrip(",")
            digits = value.replace(",", "")
            stated = self._follows_in_error(f"{_LIMIT}|{_ERROR_CODE}", digits)
            own = self._is_own(value) or self._is_own(digits)
            if own and not stated and not _ROUND_OR_STANDARD.fullmatch(digits):
                yield value

    def _is_own(self, value: str, pattern: str = "") -> bool:
        """Whether the runs hold the value (as `pattern`, if given) and the common text does not."""
        held = value in self._everything and re.search(pattern or whole(value), self._everything)
        return bool(held) and not self._is_common(value)

    def _is_own_id(self, value: str) -> bool:
        return self._is_own(value) and not self._follows_in_error(_ERROR_CODE, value)

    def _is_common(self, value: str) -> bool:
        return bool(_STANDARD.fullmatch(value) or re.search(whole(value.casefold()), self._common))

    def _is_allowed_value(self, value: str) -> bool:
        """Whether an error offers it as one of the choices."""
        holding = (error for error in self._errors if value in error)
        return any(re.search(r"one of|allowed|valid|should", error) for error in holding)

    def _follows_in_error(self, words: str, value: str) -> bool:
        """Whether an error has it after these words, as it would have a limit or an error code."""
        pattern = re.compile(f"(?:{words}){whole(value)}", re.IGNORECASE)
        return any(pattern.search(error) for error in self._errors if value in error)


def answers_in(text: str, runs: Sequence[Run], common: str) -> list[re.Pattern[str]]:
    """Find the runs' expected answers in a lesson, and give a pattern that matches each.

    The arguments are those of `leaked_value`.
    """
    found = []
    for lead, value in sorted({answer for run in runs for answer in _answers(run)}):
        pattern = re.compile(_spellings(value), re.IGNORECASE)
        if not pattern.search(text):
            continue
        # Given as the answer, it is one even where the instructions happen to have it too.
        given = re.compile(f"{lead}(?:{pattern.pattern})", re.IGNORECASE)
        if not (_TRIVIAL.fullmatch(value) or _UNIT.fullmatch(value) or pattern.search(common)):
            found.append(pattern)
        elif given.search(text) and (lead == _ANSWERING or not pattern.search(common)):
            found.append(given)
    return found


def _answers(run: Run) -> Iterator[tuple[str, str]]:
    """Each value, after a pattern for the words that would present it as the answer."""
    for call in expected_calls(run):
        for name, value in leaves(call.arguments):
            lead = rf"\b{re.escape(name)}\b[^.;\n]{{0,12}}?"
            yield from ((lead, part) for part in _answer_parts(value))
    texts = [*_answer_parts(run.expected)] if isinstance(run.expected, str) else []
    # A checker's words name tools and say what to do, which is just what a lesson should take.
    texts += [text for text in _likely_answers(run.feedback) if not _is_tool(text, run)]
    yield from ((_ANSWERING, text) for text in texts)


def _is_tool(name: str, run: Run) -> bool:
    return name in run.tools or any(s.tool == name for s in (*run.steps, *expected_calls(run)))


def _answer_parts(value: str) -> Iterator[str]:
    value = value.strip().rstrip(".")
    if re.search(r"\w", value):
        yield value
    yield from _likely_answers(value)
    items = re.split(r"\s*(?:[,;\n]\s|\band\b)\s*", value)
    if len(items) > 1 and all(
        len(item.split()) <= settings.MAX_ANSWER_ITEM_WORDS for item in items
    ):
        yield from filter(None, items)


def _likely_answers(text: str) -> list[str]:
    return [*_VALUE_SHAPED.findall(text), *QUOTED.findall(text), *_STATED_ANSWER.findall(text)]


def _spellings(value: str) -> str:
    """Matches the value as a whole, and a number with or without its commas and final zeros."""
    if re.fullmatch(r"\d[\d,]*(?:\.\d+)?", value):
        units, _, fraction = value.replace(",", "").partition(".")
        fraction = fraction.rstrip("0")
        decimals = rf"\.{fraction}0*" if fraction else r"(?:\.0+)?"
        return rf"(?<![\w.]){',?'.join(units)}{decimals}(?!\w|[.,]\d)"
    return rf"(?<!\w){'[ _-]'.join(map(re.escape, re.split('[ _-]', value)))}(?!\w)"
