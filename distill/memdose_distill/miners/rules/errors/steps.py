"""Several runs' calls of one tool, written as one: with the values that all of them had."""

import json
import re
import shlex
from collections.abc import Sequence

from memdose_distill.miners.rules.log.faults import names_someone
from memdose_distill.miners.rules.log.records import Use, scenarios
from memdose_distill.redaction.redact import MARKS
from memdose_distill.tool_calls.templates import GAP


def spoken(uses: Sequence[Use], failures: Sequence[Use] = ()) -> str:
    """One scenario cannot show which values are its own, so it gives the name alone."""
    first = min(uses, key=lambda use: (len(use.words), use.signature))
    if first.form == "shell":
        return f"`{' '.join(command(uses))}`" if scenarios(uses) > 1 else first.name
    write = repr if first.form == "python" else json.dumps
    constants = [
        f"{path}={write(held[0])}"
        for path, held in first.values.items()
        if scenarios(uses) > 1 and path.isidentifier() and not names_someone(path)
        if type(held[0]) in (str, int, float, bool) and len(str(held[0])) <= 40
        if not re.search(r"[/\\]", str(held[0]))  # a path is one machine's
        if all(use.values.get(path) == held for use in uses)
        if not any(failure.values.get(path) == held for failure in failures)  # merely passed on
    ]
    if not constants:
        return first.name
    rest = [GAP] if any(len(use.values) > len(constants) for use in uses) else []
    return f"{first.name}({', '.join(constants + rest)})"


def command(uses: Sequence[Use]) -> list[str]:
    """The words of a shell command, with a gap for those that differ."""
    words: list[str] = []
    for word in min(uses, key=lambda use: (-len(use.words), use.signature)).words:
        if all(word in use.words for use in uses) and len(word) < 60 and not MARKS.search(word):
            words.append(shlex.quote(word) if " " in word else word)
        elif words[-1:] != [GAP]:
            words.append(GAP)
    return words
