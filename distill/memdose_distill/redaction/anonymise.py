"""Keep one person's particulars out of what leaves the library.

A task is needed only for what it is about, so it keeps only the words that several scenarios
share. A guideline needs all of its words, so one that holds personal data is left out whole.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace

from memdose_distill.records import Run
from memdose_distill.redaction.personal import names_in_data, personal_details
from memdose_distill.redaction.redact import Redactor
from memdose_distill.redaction.spans import replace_spans
from memdose_dosing.checks import Check
from memdose_dosing.records import GAP, Guideline
from memdose_dosing.retrieval.indexes import mask_values
from memdose_dosing.text import HOME, content_words, without_controls, without_home

MIN_SCENARIOS = 3
"""Scenarios that must use a word before it is nobody's own. Two are often one person's."""

SAMPLE_CHARACTERS = 2_000_000
"""How much of the runs is read for their vocabulary. It bounds the time that a pack takes."""
_STEP_CHARACTERS = 2000

_TOKEN = re.compile(r"(?P<opens>(?:^|[.!?:\n])\s*)?(?P<word>\w+(?:['\u2019]\w+)?)")
_KEYS_WITH_VALUES = ("arg", "seen", "path", "matches", "user", "error", "gt", "lt")
_PATTERN_SYNTAX = re.compile(
    r"\\(?P<escaped>\W)|\[(?P<single>[^\]\\])\]"  # one literal character
    r"|(?:\\\w|\[[^?\]][^\]]*\])[*+?]*|\{[\d,]+\}|\(\?\w*[:)]|\.[*+]|[()|^$]"
)
_STAND_INS = frozenset(content_words("someone file folder"))  # what `gist` puts for data


@dataclass(frozen=True, slots=True)
class Vocabulary:
    """The words that may leave the library."""

    stems: frozenset[str]
    names: frozenset[str]
    """In lower case. These never leave, however many scenarios have them."""


def learn_vocabulary(
    tasks: Iterable[tuple[Hashable, str]], runs: Iterable[Run], public: Iterable[str] = ()
) -> Vocabulary:
    """Find the ordinary words that `MIN_SCENARIOS` scenarios use, and the names that runs show.

    Args:
        tasks: The scenario and the text of every task.
        runs: Read in turn, up to `SAMPLE_CHARACTERS`.
        public: Texts that leave the library anyway, such as the guidelines.
    """
    texts, names, tools, read = set(tasks), set[str](), set[str](), 0
    for run in runs:
        said = [step.text for step in run.steps if step.kind != "call"]
        said = [text[:_STEP_CHARACTERS] for text in said] + [run.instructions, str(run.tools)]
        texts.update((run.scenario_key, text) for text in said)
        tools.update(name for step in run.steps for name in (step.tool, *step.arguments))
        names.update(
            *(names_in_data(f"{s.text} {s.arguments}"[:_STEP_CHARACTERS]) for s in run.steps)
        )
        if (read := read + sum(len(step.text) + 100 for step in run.steps)) > SAMPLE_CHARACTERS:
            break
    stems = {text: content_words(_ordinary_words(text)) for text in {text for _, text in texts}}
    uses = Counter(stem for _, stem in {(key, s) for key, text in texts for s in stems[text]})
    shared = {stem for stem, scenarios in uses.items() if scenarios >= MIN_SCENARIOS}
    own = content_words(" ".join((*public, *tools)))
    return Vocabulary(
        frozenset(shared | own | _STAND_INS),
        frozenset(name for name in names if not content_words(name) <= own),
    )


def _ordinary_words(text: str) -> str:
    """A name or an id is no ordinary word, however many people have it."""
    words = set(_TOKEN.findall(text))
    return " ".join(w for opens, w in words if w.isalpha() and (opens or w == w.lower()))


def anonymous_task(task: str, vocabulary: Vocabulary) -> str:
    """Reduce a task to the words of the vocabulary. Gives an empty string if too few are left."""

    def kept(found: re.Match[str]) -> str:
        word = found["word"]
        bare = re.split("['\u2019]", word)[0]
        if bare.lower() in vocabulary.names:
            word = word.replace(bare, "someone", 1)
        elif not (content_words(bare) <= vocabulary.stems or re.fullmatch(r"\d\d?", word)):
            word = ""
        return (found["opens"] or "") + word

    reduced = _TOKEN.sub(kept, mask_values(_replace_details(without_home(task), "")))
    reduced = " ".join(re.findall(r"\w\S*|[.?!]", reduced))
    return reduced if content_words(reduced) - _STAND_INS else ""


def anonymous_guideline(guideline: Guideline) -> Guideline:
    """Take out what a guideline can do without: home folders, and details in errors and cues."""
    names = _names_behind(guideline)
    name_stems = content_words(" ".join(names))

    def template(error: str) -> str:
        error = HOME.sub(GAP, error)
        error = _replace_details(error, GAP)
        return re.sub(r"\w[\w-]*", lambda word: GAP if word[0] in names else word[0], error)

    return replace(
        guideline,
        text=without_controls(without_home(guideline.text)),
        when=without_controls(without_home(guideline.when)),
        tools=tuple(map(without_home, guideline.tools)),
        errors=tuple(dict.fromkeys(map(template, guideline.errors))),
        cues=tuple(cue for cue in guideline.cues if cue not in name_stems),
    )


def personal_data_in(guideline: Guideline) -> str:
    """Say what kind of personal data a guideline's words hold, or give an empty string."""
    words = without_controls(without_home(f"{guideline.when}\n{guideline.text}"))
    if detail := next(personal_details(words), None):
        return detail.kind
    if _names_behind(guideline) & {*re.findall(r"\w+", words), *re.findall(r"\w[\w-]*", words)}:
        return "a name or an id from its runs"
    return ""


def check_text(check: Check) -> str:
    """Spell out the values in a check's tests as plain text, one to a line, to be searched."""
    values = (test.get(key) for test in check.to_json()["if"] for key in _KEYS_WITH_VALUES)
    texts = (_PATTERN_SYNTAX.sub(_literal, value) for value in values if isinstance(value, str))
    return "\n".join(texts)


def _literal(found: re.Match[str]) -> str:
    return found["escaped"] or found["single"] or " "


def personal_data_in_check(guideline: Guideline) -> str:
    """Say what kind of private data a guideline's check holds, or give an empty string.

    A pinned guideline may hold personal data, but no home folder and no secret.
    """
    if not guideline.check:
        return ""
    text = check_text(guideline.check)
    whole = "\n".join([text, *guideline.check.tools])
    if without_home(whole) != whole:
        return "a home folder"
    if Redactor().text(text) != text:
        return "a secret"
    return "" if guideline.pinned else personal_data_in(replace(guideline, text=text, when=""))


def possible_ids_in_check(guideline: Guideline) -> set[str]:
    """Find words of a guideline's check that may be one person's name or id.

    They have a digit or a capital letter, and the guideline's own words do not have them.
    """
    if not guideline.check:
        return set()
    shown = (guideline.text, guideline.when, *guideline.errors, *guideline.check.tools)
    public = set(re.findall(r"\w+", " ".join(shown).casefold()))
    words = re.findall(r"\w{3,}", check_text(guideline.check))
    return {
        word
        for word in words
        if any(c.isdigit() or c.isupper() for c in word) and word.casefold() not in public
    }


def _names_behind(guideline: Guideline) -> set[str]:
    """The names and ids that its own tasks and projects give away."""
    names = {
        name
        for task in guideline.source_tasks
        for detail in personal_details(task)
        for name in detail.names
    }
    for place in (*guideline.scope.projects, guideline.text, *guideline.source_tasks):
        users = (found["user"] for found in HOME.finditer(place) if without_home(found[0]) == "~")
        names.update(form for user in users for form in (user, user.title()))
    # Bill may be a customer, and `bill_customer` a tool.
    tools = content_words(" ".join(guideline.tools))
    return {name for name in names if len(name) > 2 and not content_words(name) <= tools}


def _replace_details(text: str, stand_in: str) -> str:
    return replace_spans(text, (((d.start, d.end), stand_in) for d in personal_details(text)))
