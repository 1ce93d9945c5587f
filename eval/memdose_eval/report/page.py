"""Write the report: one HTML file that loads nothing else."""

import base64
import hashlib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from importlib.resources import files
from json import dumps
from pathlib import Path

import jinja2

from memdose_distill.library.packing import pack_library
from memdose_distill.library.runs import dosed_runs
from memdose_distill.library.store import Store
from memdose_distill.records import Citation, Episode, Step
from memdose_dosing.records import Guideline
from memdose_dosing.storage import write_atomically
from memdose_eval.environments.registry import saved_environment
from memdose_eval.experiments.live import compare_live, compare_trials, current, live_sentence
from memdose_eval.experiments.sentences import with_interval
from memdose_eval.report.charts import cost_chart, models_chart
from memdose_eval.report.sections import gather_sections, is_dose, shared_episodes
from memdose_eval.report.table import model_row

_RUNS_SHOWN = 3
_STEPS_SHOWN = 2
_EXCERPT_CHARS = 240
"""These three keep the evidence for one guideline to about one screen."""
_UNKNOWN = "unknown"

# Escaping makes markup harmless, but these could still reorder or hide the text around them.
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def write_report(store: Store, path: str | Path) -> None:
    """Write the report on a library to `path`, readable only by its owner."""
    pack, episodes, guidelines = pack_library(store), store.episodes(), store.guidelines()
    shown = [g for g in guidelines if g.deliverable and not (g.private or g.is_example)]
    shared = {episode.key for episode in shared_episodes(pack.prescriptions, episodes)}
    style, script = _asset("style.css"), _asset("search.js")

    def instruction(episode: Episode) -> str:
        run = store.run(episode.key)
        return _shorten(run.task) if run else ""

    sections = gather_sections(pack.prescriptions, episodes, store.mined_scenarios())
    dosed = dosed_runs(store.database)
    live = compare_live(dosed)
    template = _templates().get_template("page.html")
    page = template.render(
        prescriptions=pack.prescriptions,
        models=[model_row(prescription) for prescription in pack.prescriptions],
        chart=models_chart(sections),
        live=live,
        in_use=current(live),
        trials=[(trial, live_sentence(trial)) for trial in compare_trials(dosed)],
        sections=sections,
        guidelines=_list_guidelines(store, shown),
        waiting=sum(found.status == "candidate" and not found.private for found in guidelines),
        private=sum(found.private for found in guidelines),
        ablated=sum(not is_dose(e.dose) and e.key not in shared for e in episodes),
        version=store.version,
        protected=protected_environments(store),
        label=lambda name: known.label if (known := saved_environment(name)) else "",
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        instruction=instruction,
        style=style,
        script=script,
        policy=(
            f"default-src 'none'; style-src {_allow(style)}; script-src {_allow(script)}; "
            "img-src data:; base-uri 'none'; form-action 'none'"
        ),
    )
    write_atomically(Path(path), page.encode(), private=True)


def protected_environments(store: Store) -> list[str]:
    """Name the environments in a library whose licence forbids publishing text from them."""
    names = {episode.environment for episode in store.episodes()}
    names |= {environment for environment, _ in store.mined_scenarios()}
    return sorted(name for name in names if (known := saved_environment(name)) and known.protected)


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        signed=_signed, score=_score, usd=_usd, tokens=_tokens, of=_count, cost_chart=cost_chart
    )
    return templates


def _asset(name: str) -> str:
    return (files("memdose_eval.report") / "templates" / name).read_text(encoding="utf-8")


def _allow(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


# The guidelines, each with some of the steps behind it


@dataclass(frozen=True, slots=True)
class Excerpt:
    """One step of a run, shortened."""

    call: str
    answer: str
    error: bool


@dataclass(frozen=True, slots=True)
class CitedRun:
    """A run that a guideline's lessons cite."""

    task_id: str
    task: str
    steps: Sequence[Excerpt]


@dataclass(frozen=True, slots=True)
class ListedGuideline:
    """A guideline, with some of the runs for and against it."""

    guideline: Guideline
    runs: int
    """How many speak for it."""
    supporting: Sequence[CitedRun]
    opposing: Sequence[CitedRun]


def _list_guidelines(store: Store, guidelines: Sequence[Guideline]) -> list[ListedGuideline]:
    snapshot, read = store.snapshot(), lru_cache(256)(store.run)

    def sample(citations: Sequence[Citation], most: int) -> list[CitedRun]:
        """Take runs of different scenarios, since support is counted by scenario."""
        chosen: dict[object, Citation] = {}
        for citation in citations:
            if source := snapshot.sources.get(citation.run):
                chosen.setdefault(source.scenario_key, citation)
        found = []
        for citation in list(chosen.values())[:most]:
            if (run := read(citation.run)) and not run.held_out:
                steps = [run.steps[at] for at in citation.steps if 0 <= at < len(run.steps)]
                excerpts = list(dict.fromkeys(map(_excerpt, steps)))[:_STEPS_SHOWN]
                found.append(CitedRun(run.task_id, _shorten(run.task), excerpts))
        return found

    listed = []
    for guideline in guidelines:
        entry = snapshot.entries.get(guideline.id)
        lessons = (
            [lesson for lesson in snapshot.lessons_of(entry) if not lesson.refused] if entry else []
        )
        cited = [citation for lesson in lessons for citation in lesson.citations]
        against = [citation for lesson in lessons for citation in lesson.against]
        runs = len({citation.run for citation in cited})
        listed.append(
            ListedGuideline(guideline, runs, sample(cited, _RUNS_SHOWN), sample(against, 1))
        )
    return listed


def _shorten(text: str) -> str:
    return text if len(text) <= _EXCERPT_CHARS else f"{text[:_EXCERPT_CHARS]}…"


def _excerpt(step: Step) -> Excerpt:
    if step.kind != "call":
        return Excerpt("", _shorten(f"{step.kind}: {step.text}"), False)
    arguments = ", ".join(f"{k}={dumps(v, ensure_ascii=False)}" for k, v in step.arguments.items())
    # The cause of a traceback stands at its end.
    long_error = step.error and len(step.text) > _EXCERPT_CHARS and "Traceback" in step.text
    answer = f"…{step.text[-_EXCERPT_CHARS:]}" if long_error else _shorten(step.text)
    return Excerpt(_shorten(f"{step.tool}({arguments})"), answer, step.error)


# How figures and other people's text are written


def _visible(value: object) -> object:
    if type(value) is not str:  # markup that the templates made is a subclass
        return value
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], value)


def _signed(value: float) -> str:
    return with_interval(value, None).replace("-", "\N{MINUS SIGN}")


def _score(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.1f}"


def _usd(value: float | None) -> str:
    if value is None:
        return _UNKNOWN
    places = max(2, 2 - math.floor(math.log10(value))) if value > 0 else 2
    whole, _, cents = f"{value:,.{places}f}".partition(".")
    return f"${whole}.{cents.rstrip('0').ljust(2, '0')}"


def _tokens(value: float | None) -> str:
    return _UNKNOWN if value is None else f"{value:,.0f}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
