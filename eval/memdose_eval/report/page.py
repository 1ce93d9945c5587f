"""Writes the report: one HTML file that loads nothing else."""

import base64
import hashlib
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

import jinja2

from memdose_distill.actions.pack import pack_library
from memdose_distill.episode import Episode
from memdose_distill.library.recorded import dosed_runs
from memdose_distill.library.store import Store
from memdose_dosing.atomic import write_atomically
from memdose_eval.comparison.live import compare_live, current
from memdose_eval.environments.registry import saved_environment
from memdose_eval.report import formats
from memdose_eval.report.chart import cost_chart
from memdose_eval.report.guidelines import list_guidelines, shorten
from memdose_eval.report.models import model_row, models_chart
from memdose_eval.report.series import borrowed, is_dose
from memdose_eval.report.studies import gather_studies


def write_report(store: Store, path: str | Path) -> None:
    pack, episodes, guidelines = pack_library(store), store.episodes(), store.guidelines()
    shown = [found for found in guidelines if found.deliverable and not found.private]
    lent = {episode.key for episode in borrowed(pack.prescriptions, episodes)}
    style, script = _asset("style.css"), _asset("search.js")

    def instruction(episode: Episode) -> str:
        run = store.run(episode.key)
        return shorten(run.task) if run else ""

    studies = gather_studies(pack.prescriptions, episodes, store.mined_scenarios())
    live = compare_live(dosed_runs(store.database))
    template = _templates().get_template("page.html")
    page = template.render(
        prescriptions=pack.prescriptions,
        models=[model_row(prescription) for prescription in pack.prescriptions],
        chart=models_chart(studies),
        live=live,
        in_use=current(live),
        studies=studies,
        guidelines=list_guidelines(store, shown),
        waiting=sum(found.status == "candidate" and not found.private for found in guidelines),
        private=sum(found.private for found in guidelines),
        ablated=sum(not is_dose(e.dose) and e.key not in lent for e in episodes),
        version=store.version,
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


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=formats.visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for filter in (formats.signed, formats.score, formats.usd, formats.tokens, cost_chart):
        templates.filters[filter.__name__] = filter
    templates.filters["of"] = formats.count
    return templates


def _asset(name: str) -> str:
    return (files("memdose_eval.report") / "templates" / name).read_text(encoding="utf-8")


def _allow(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
