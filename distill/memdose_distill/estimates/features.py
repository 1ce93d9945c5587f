"""Describe runs in numbers: what each did, whether similar runs agree with it, and its words.

No outcome, score, feedback or expected answer is read here. So the features of all runs can be
made together, and a test on known outcomes is still fair.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import log1p
from typing import Any

from memdose_distill.estimates import settings
from memdose_distill.records import Run, Step
from memdose_distill.tool_calls.effects import only_reads

_TOKEN = re.compile(r"\w+")
_WORD = re.compile(r"[^\W\d]{2,}")
"""Digits are left out: an id or a date belongs to one task."""
_EMPTY_RESULTS = ("", "[]", "{}")


@dataclass(frozen=True, slots=True)
class _Description:
    """What is kept of a run, so that a large log fits in memory."""

    task: tuple[str, str]
    scenario: tuple[str, str]
    model: str
    tools: frozenset[str]
    changing_tools: frozenset[str]
    changes: frozenset[str]
    """The calls that changed something, with their arguments."""
    measures: tuple[float, ...]
    words: str
    last_words: str
    agent_words: str
    tool_names: str


def feature_matrix(runs: Iterable[Run]) -> Any:
    """Return a sparse matrix with one row for each run. The runs are read once."""
    from scipy.sparse import csr_matrix, hstack
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    described = list(map(_describe, runs))
    typical = zip(described, _typicality(described), strict=True)
    measures = [(*run.measures, *shares) for run, shares in typical]
    blocks = [
        StandardScaler().fit_transform(measures) * settings.MEASURE_WEIGHT,
        StandardScaler().fit_transform(list(_agreement(described))) * settings.AGREEMENT_WEIGHT,
        OneHotEncoder().fit_transform([[run.model] for run in described]),
        _tf_idf(run.words for run in described),
        _tf_idf(run.last_words for run in described),
        _tf_idf(run.agent_words for run in described),
        _tf_idf(run.tool_names for run in described),
    ]
    return hstack([csr_matrix(block) for block in blocks], format="csr")


def _describe(run: Run) -> _Description:
    calls = [step for step in run.steps if step.kind == "call"]
    changing = [step for step in calls if not only_reads(step.tool) and not step.error]
    changes = frozenset(f"{step.tool} {_arguments(step).lower()}" for step in changing)
    changing_tools = frozenset(step.tool for step in changing)
    measures = (
        log1p(len(calls)),
        log1p(len(changes)),
        log1p(sum(step.kind == "user" for step in run.steps)),
        not changes,
        len(changes) > len(changing_tools),
        any(step.error for step in calls),
        any(step.text.strip() in _EMPTY_RESULTS for step in calls),
        any(step.kind == "call" for step in run.steps[-1:]),
        _share_of_new_values(run),
    )
    return _Description(
        task=(run.environment, run.task_id),
        scenario=run.scenario_key,
        model=run.model,
        tools=frozenset(step.tool for step in calls),
        changing_tools=changing_tools,
        changes=changes,
        measures=tuple(map(float, measures)),
        words=_words(run.steps),
        last_words=_words(run.steps[-settings.LAST_STEPS :]),
        agent_words=_words([step for step in run.steps if step.kind == "agent"]),
        tool_names=" ".join(step.tool for step in calls),
    )


def _arguments(step: Step) -> str:
    text = json.dumps(dict(step.arguments), sort_keys=True, ensure_ascii=False, default=str)
    return text[: settings.STEP_CHARACTERS]


def _words(steps: Sequence[Step]) -> str:
    texts = (f"{s.tool} {_arguments(s)} {s.text[: settings.STEP_CHARACTERS]}" for s in steps)
    return " ".join(_WORD.findall(" ".join(texts).lower()))


def _share_of_new_values(run: Run) -> float:
    """Of the values that changed something, the share that no user and no tool had given."""
    seen = set(_TOKEN.findall(run.task.lower()))
    is_new: list[bool] = []
    for step in run.steps:
        if step.kind == "call" and not only_reads(step.tool):
            values = (_TOKEN.findall(str(value).lower()) for value in step.arguments.values())
            is_new += (not seen.issuperset(tokens) for tokens in values)
        if step.kind != "agent":
            seen.update(_TOKEN.findall(step.text.lower()))
    return sum(is_new) / len(is_new) if is_new else 0.0


def _typicality(runs: Sequence[_Description]) -> Iterator[tuple[float, float]]:
    """The shares of a scenario's other runs with the same tools, and the same changing tools."""
    sizes = Counter(run.scenario for run in runs)
    used = Counter((run.scenario, run.tools) for run in runs)
    changed = Counter((run.scenario, run.changing_tools) for run in runs)
    for run in runs:
        others = max(sizes[run.scenario] - 1, 1)
        same = used[run.scenario, run.tools], changed[run.scenario, run.changing_tools]
        yield (same[0] - 1) / others, (same[1] - 1) / others


def _agreement(runs: Sequence[_Description]) -> Iterator[tuple[float, ...]]:
    """Compare each run's changes with other tries at its task. Mistakes differ; answers agree."""
    tries: defaultdict[tuple[str, str], Counter[frozenset[str]]] = defaultdict(Counter)
    for run in runs:
        tries[run.task][run.changes] += 1
    most = {task: max(map(len, found)) for task, found in tries.items()}
    sizes = Counter(run.scenario for run in runs)
    active = Counter(run.scenario for run in runs if run.changes)
    for run in runs:
        is_repeated = tries[run.task][run.changes] > 1
        yield (
            float(is_repeated and bool(run.changes)),
            float(not is_repeated and len(tries[run.task]) > 1),
            float(len(run.changes) < most[run.task]),
            0.0 if run.changes else active[run.scenario] / max(sizes[run.scenario] - 1, 1),
        )


def _tf_idf(texts: Iterable[str]) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(
        analyzer=str.split, sublinear_tf=True, min_df=2, max_features=settings.MAX_WORDS
    )
    # The mark is a word that every run has, since scikit-learn refuses an empty vocabulary.
    return vectorizer.fit_transform(f". {text}" for text in texts)
