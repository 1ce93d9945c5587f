"""Whether a lesson carries one task's own ids, names or answers, which no other task can use."""

import re
from collections.abc import Sequence

from distill.calls.templates import error_template, whole
from distill.grounding.names import QUOTED, step_text
from distill.grounding.toolbox import expected_calls, leaves
from distill.run import Run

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
_STANDARD = re.compile(
    r"(?:sha|iso|rfc|utf|cp|aes|rsa|x|pep|latin|u?int|float|base)[-_\d]+|\d+-[a-z-]+", re.IGNORECASE
)
_NUMBER = re.compile(r"(?<![\w.,-])(?:(?<=[$€£])\d[\d,]*|\d[\d,]{2,}|\d+(?=\.\d\d))(?:\.\d+)?\b")
_NUMBERED = re.compile(r"\b([A-Za-z]+)(?:[ _](?:id|ID|number))?[ =]#?(\d{1,2})\b")
_FULL_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)+")
_CAPITALISED = re.compile(r"(?<=[\w,] )['\"]?([A-Z][A-Za-z]{2,})\b")
_OWN_FIELD = r"(?:\bid|_id|Id|name|title|answer|city|password)\\?['\"]?\s*[:=]\s*\\?['\"]?"
_LIMIT = (
    r"(?:most|least|max|min|limit|between|than|exceed|up to|over|under|range|[<>])[^;.\n]{0,24}"
)
_CODE = r"(?:^|\b(?:error|code|status|http)(?: is)?)\W{0,4}"


def about_one_user(advice: str) -> str:
    found = _ABOUT_THE_USER.search(advice)
    return f"states a fact about one user: {found[0].strip()}" if found else ""


def leaked_value(text: str, runs: Sequence[Run], common: str) -> str:
    """`common` is the same for every task, and so are the fixed words of an error."""
    steps = [step for run in runs for step in run.steps]
    errors = {step.text for step in steps if step.error}
    shared = "\n".join({common, *map(error_template, errors)}).casefold()
    tasks = "\n".join({run.task for run in runs})
    said = "\n".join({tasks, *map(step_text, steps)})

    def own(value: str, pattern: str = "", within: str = said) -> bool:
        return (
            value in within
            and bool(re.search(pattern or whole(value), within))
            and not re.search(whole(value.casefold()), shared)
        )

    for value in _ID_SHAPED.findall(text):
        if not _STANDARD.fullmatch(value) and own(value) and not _given_as(_CODE, value, errors):
            return f"carries a task's own id or date: {value}"
    for value in _SHORT_ID.findall(text):
        if not _STANDARD.fullmatch(value) and own(value) and not _is_stated(value, errors):
            return f"carries a task's own id: {value}"
    dates = "\n".join({said, *(step_text(call) for run in runs for call in expected_calls(run))})
    for date in _DATE.finditer(text):
        month, day = _MONTHS.index(date[1] or date[4]) + 1, int(date[2] or date[3])
        occurs = date[0] in dates or f"-{month:02}-{day:02}" in dates
        if occurs and date[0].casefold() not in shared:
            return f"carries a task's own date: {date[0]}"
    for value in _named_and_passed(runs):
        if re.search(whole(value), text) and own(value) and not _states(value, errors):
            return f"carries a task's own name or id: {value}"
    for value in _FULL_NAME.findall(text):
        if own(value) and value.lower() not in said:
            return f"carries a task's own name: {value}"
    for value in _CAPITALISED.findall(text):
        if own(value, rf"{_OWN_FIELD}(?:[A-Z]\w+ )?{value}\b"):
            return f"carries a task's own name or id: {value}"
    for value in QUOTED.findall(text):
        if own(value, rf"['\"]{re.escape(value)}['\"]", tasks) and not _states(value, errors):
            return f"carries a task's own value: {value}"
    for value in _NUMBER.findall(text):
        value = value.rstrip(",")
        digits = value.replace(",", "")
        if re.fullmatch(r"10+|8601|3339", digits) or _given_as(f"{_LIMIT}|{_CODE}", digits, errors):
            continue
        if own(value) or own(digits):
            return f"carries a task's own number: {value}"
    # Too short to tell by its shape: "order 26", where the task names 26 and a call passes it so.
    passed = {
        (re.sub(r"_?(?:id|number)$", "", name.casefold()), str(argument))
        for step in steps
        for name, argument in step.arguments.items()
    }
    for noun, value in _NUMBERED.findall(text):
        theirs = (noun.casefold(), value) in passed and re.search(whole(value), tasks)
        if theirs and not _given_as(_LIMIT, value, errors):
            return f"carries a task's own id: {noun} {value}"
    return ""


def _named_and_passed(runs: Sequence[Run]) -> list[str]:
    """Names and codes that went from the user's words into a call, as a place or a room does."""
    steps = [step for run in runs for step in run.steps]
    asked = "\n".join({run.task for run in runs} | {s.text for s in steps if s.kind == "user"})
    passed = {value.casefold() for step in steps for _, value in leaves(step.arguments)}
    words = {word for value in passed if value.count(" ") < 3 for word in value.split()}
    return sorted({name for name in _NAME_OR_CODE.findall(asked) if name.casefold() in words})


def _is_stated(value: str, errors: set[str]) -> bool:
    return _given_as(_CODE, value, errors) or _states(value, errors)


def _states(value: str, errors: set[str]) -> bool:
    return any(
        value in error and re.search(r"one of|allowed|valid|should", error) for error in errors
    )


def _given_as(lead: str, value: str, errors: set[str]) -> bool:
    """Whether an error gives the value as a limit or a code, rather than as this task's."""
    pattern = re.compile(f"(?:{lead}){whole(value)}", re.IGNORECASE)
    return any(pattern.search(error) for error in errors if value in error)
