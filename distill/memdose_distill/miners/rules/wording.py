"""Words that several kinds share: names, quoted errors and calls, with no task's values."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.failures import Failure
from memdose_distill.miners.rules.index import IndexedCall, count_scenarios
from memdose_distill.miners.rules.parsed_errors import CONDUCT, is_identity
from memdose_distill.redaction.redact import MARKS
from memdose_distill.tool_calls.effects import disarms
from memdose_distill.tool_calls.error_text import GAP, mask
from memdose_distill.tool_calls.records import POSITIONAL
from memdose_dosing.text import content_words

_EXAMPLE = re.compile(r"[,;:]? ?\(?\b(?:e\.g\.|for example|example:|such as).*", re.I)
_CONSTANT = re.compile(
    r"""(?<![\w.:/-])\d{1,4}(?![\w:/-]|\.\d)|(?<=['"`])[a-z_\W]{1,16}?(?=['"`])"""
)
_CAPITALISED = re.compile(r"(?<=[a-z] )[A-Z][a-z]+(?: [A-Z][a-z]+)*")
_HTTP_STATUS = re.compile(r"[45]\d\d")


def list_names(names: Iterable[str], word: str = "or") -> str:
    """List names in a sentence, the commonest first."""
    ranked = [name for name, _ in Counter(sorted(names)).most_common()]
    if len(ranked) > limits.MAX_NAMED_TOOLS:
        return f"{', '.join(ranked[: limits.MAX_NAMED_TOOLS - 1])} {word} similar tools"
    return f" {word} ".join(filter(None, [", ".join(ranked[:-1]), ranked[-1]]))


def show_path(path: str) -> str:
    return path if path.startswith(POSITIONAL) else f"`{path}`"


def in_quotes(text: str, length: int = limits.MAX_QUOTE) -> str:
    """Put text in quotation marks, cut at a word. Text with no word in it gives nothing."""
    text = text if len(text) <= length else text[:length].rpartition(" ")[0] + GAP
    text = text.rstrip(". ").replace('"', "'")
    return f'"{text}"' if any(map(str.isalnum, text)) else ""


def error_words(failures: Sequence[Failure]) -> str:
    """Return the commonest template, with the numbers and words that never change put back."""
    template = Counter(sorted(f.error.template for f in failures)).most_common(1)[0][0]
    alike = [failure for failure in failures if failure.error.template == template]
    scenarios = count_scenarios(alike)
    widespread = scenarios >= limits.MIN_SCENARIOS_UNSTATED
    if GAP in template and (widespread or re.search(r"\bmust\b", template)):
        texts = {failure.error.text for failure in alike}
        constants = set.intersection(*(set(_CONSTANT.findall(text)) for text in texts))
        if scenarios < limits.MIN_SCENARIOS:
            constants = {constant for constant in constants if len(constant) < 3}
        if widespread and len(texts) == 1:
            constants.update(_CAPITALISED.findall(min(texts)))  # they only look like names
        sent = {str(v) for f in alike for values in f.call.values.values() for v in values}
        # Among several values, a number may equal a constant by chance.
        if constants := constants - {v for v in sent if len(sent) < 3 or not v.isdigit()}:
            error = min((failure.error for failure in alike), key=lambda error: error.text)
            template = mask(error.text, error.echoes, {*constants, *error.names})
    first, *rest = _EXAMPLE.sub("", template).replace("; ", ". ").split(". ")
    # An offer to switch off a safeguard is not passed on.
    return ". ".join([first, *(sentence for sentence in rest if not disarms(sentence))])


def error_code(failures: Sequence[Failure]) -> str:
    """Return the tool's own error code. An HTTP status is shared by too many errors to help."""
    codes = (failure.error.code for failure in failures)
    own = sorted(code for code in codes if code and not _HTTP_STATUS.fullmatch(code))
    return Counter(own).most_common(1)[0][0] if own else ""


def quote_error(failures: Sequence[Failure]) -> str:
    """Quote the error, so that a search by its words finds the guideline."""
    sentences = error_words(failures).split(". ")
    text = ". ".join(each for each in sentences if not gives_an_order(each, failures))
    code = error_code(failures)
    return in_quotes(text if code in text else f"{code}: {text}")


def error_in_brackets(failures: Sequence[Failure]) -> str:
    return f" (error: {quote})" if (quote := quote_error(failures)) else ""


def gives_an_order(sentence: str, failures: Sequence[Failure]) -> bool:
    """Say whether a sentence tells the agent how to behave, and not how to make this call."""
    if not CONDUCT.search(sentence):
        return False
    arguments = content_words(" ".join(path for f in failures for path in f.call.values))
    arguments -= content_words("user customer id")
    return arguments.isdisjoint(content_words(CONDUCT.split(sentence)[0]))


def show_call(calls: Sequence[IndexedCall], failed: Sequence[IndexedCall] = ()) -> str:
    """Write several runs' calls of one tool as one, with the values that all of them had.

    Args:
        calls: The calls. One scenario cannot show which values are its own, so it gives the name.
        failed: The calls that these fixed. A value that they had too was only passed on.
    """
    first = min(calls, key=lambda call: (len(call.words), call.signature))
    if count_scenarios(calls) < limits.MIN_SCENARIOS:
        return first.name
    if first.form == "shell":
        return f"`{' '.join(shared_words(calls))}`"
    paths = [
        path
        for path in constant_paths(calls)
        if type(value := first.values[path][0]) in (str, int, float, bool)
        if len(str(value)) <= limits.MAX_SHOWN_VALUE
        if "/" not in str(value) and "\\" not in str(value)  # a file's path is one machine's
        if not any(call.values.get(path) == first.values[path] for call in failed)
    ]
    return with_arguments(calls, paths)


def constant_paths(calls: Sequence[IndexedCall]) -> list[str]:
    """Return the arguments that have one value in all the calls, and that name nobody."""
    return [
        path
        for path, values in calls[0].values.items()
        if path.isidentifier() and not is_identity(path)
        if all(call.values.get(path) == values for call in calls)
    ]


def with_arguments(calls: Sequence[IndexedCall], paths: Sequence[str]) -> str:
    """Write `tool(path=value, …)`, or the tool's name alone if there are no paths."""
    first = calls[0]
    write = repr if first.form == "python" else json.dumps
    shown = [f"{path}={write(first.values[path][0])}" for path in paths]
    more = any(path not in paths for call in calls for path in call.values)
    return f"{first.name}({', '.join(shown + [GAP] * more)})" if shown else first.name


def shared_words(calls: Sequence[IndexedCall]) -> list[str]:
    """Return the words of a shell command, with a gap for those that differ between the calls."""
    words: list[str] = []
    for word in min(calls, key=lambda call: (-len(call.words), call.signature)).words:
        fit = len(word) < limits.MAX_SHOWN_VALUE and not MARKS.search(word)
        if fit and all(word in call.words for call in calls):
            words.append(shlex.quote(word) if " " in word else word)
        elif words[-1:] != [GAP]:
            words.append(GAP)
    return words
