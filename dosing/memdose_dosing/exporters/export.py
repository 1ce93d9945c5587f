"""Exporting a pack: draft every file, then write those that differ."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from memdose_dosing.atomic import refuse_read_only, remove_unfinished, write_atomically
from memdose_dosing.delivery.regimen import Regimen, caveats, provenance
from memdose_dosing.errors import InputError, MemdoseError
from memdose_dosing.exporters import blocks
from memdose_dosing.exporters.cursor import cursor
from memdose_dosing.exporters.material import Exporter, Files, Material, most_that_fit
from memdose_dosing.exporters.memory_bank import memory_bank
from memdose_dosing.exporters.ownership import existing
from memdose_dosing.exporters.skill import skill
from memdose_dosing.extensions import installed, load
from memdose_dosing.guideline import Guideline
from memdose_dosing.packs.file import FORMAT, load_pack, pack_bytes
from memdose_dosing.packs.pack import Pack, contents
from memdose_dosing.portable import map_text, without_controls, without_home
from memdose_dosing.prescription import Prescription
from memdose_dosing.projects import Project, as_shown_in, holds_in, named_project, project_at
from memdose_dosing.tokens import estimate_tokens

EXPORTERS: dict[str, Exporter] = {
    "markdown": blocks.markdown,
    "agents-md": blocks.agents_md,
    "claude": blocks.claude,
    "skill": skill,
    "cursor": cursor,
    "copilot": blocks.copilot,
    "memory-bank": memory_bank,
}

_USUAL_PATHS = {"skill": ".claude/skills/learned-guidelines", "memory-bank": "memory-bank"}
"""The other formats find their own place in a project's folder."""
_OWN_TOKENS = 4000
"""For a person's own rules beside the core: room for a rule file, not for a whole playbook."""

_APPWORLD_LICENCE = (
    "Some of these guidelines were learned on official AppWorld tasks. Its licence allows public "
    "sharing of what derives from its data only in encrypted form: do not publish this export."
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Exported:
    files: list[str]
    changed: list[str]
    """Files that were written or removed or, in a check, would be."""
    guidelines: int
    on_demand: int = 0
    """How many of them are in topic files."""
    left_out: Sequence[str] = ()
    already_there: Sequence[str] = ()
    """Rules that the user's own text in the file holds."""
    project: str | None = None
    dose: str | None = None
    calibrated: bool
    stale: list[str]
    """Models whose prescription, in this export, was measured on other guidelines."""
    warnings: list[str]


def usual_path(format: str, root: Path) -> Path:
    return root / _USUAL_PATHS.get(format, "")


def export(
    pack: Pack,
    format: str,
    output: Path,
    model: str | None = None,
    dose: str | None = None,
    check: bool = False,
    *,
    project: Project | None = None,
    fail_if_stale: bool = False,
) -> Exported:
    """With `check`, nothing is written. Without a `project`, it is the one that `output` is in."""
    if format == "pack":
        return _export_pack(pack, output, check, fail_if_stale)
    others = installed("exporters")
    if format not in (names := [*EXPORTERS, *others]):
        raise InputError(f"--format {format}: choose from pack, {', '.join(names)}.")
    known = contents(pack).projects
    place = named_project(project, known) or project_at(output, known)
    regimen = contents(pack).regimen(model, dose, place)
    prescribed = [regimen.prescription] if regimen.prescription else []
    # With no model named, the file is for any of them.
    stale = _stale(prescribed if model or dose else pack.prescriptions, fail_if_stale)
    material = _material(pack, regimen, model)
    draft = (EXPORTERS.get(format) or load(others[format]))(material, output)
    written = [*draft.always, *draft.on_demand]
    left_out = _without([*material.always, *material.on_demand], [*written, *draft.already_there])
    return Exported(
        files=[str(path) for path in draft.files],
        changed=_write(draft, check),
        guidelines=len(written),
        on_demand=len(draft.on_demand),
        left_out=left_out,
        already_there=[guideline.id for guideline in draft.already_there],
        project=regimen.project,
        dose=regimen.dose.name,
        calibrated=regimen.fixed.calibrated,
        stale=stale,
        warnings=[
            *regimen.warnings,
            *draft.warnings,
            *_losses(material, draft),
            *elsewhere(pack, regimen),
            *_licence(written),
        ],
    )


def elsewhere(pack: Pack, regimen: Regimen) -> list[str]:
    """A warning about the guidelines of other projects, if there are any."""
    away = [g for g in pack.guidelines if not holds_in(g, regimen.project)]
    projects = _ids(sorted({name for guideline in away for name in guideline.scope.projects}))
    warning = (
        f"This is the project {regimen.project}, so what holds only in others is left out "
        f"({len(away):,} for {projects}). --project names another."
    )
    return [warning] if away else []


def _material(pack: Pack, regimen: Regimen, model: str | None) -> Material:
    shown = [map_text(without_controls, as_shown_in(g, regimen.project)) for g in pack.guidelines]
    core = set(regimen.core)
    retrievable = regimen.allowed.nonzero()[0] if regimen.dose.retrieves else ()
    on_demand = [shown[i] for i in retrievable if i not in core]
    own = [g for g in on_demand if g.added or g.said or g.imported_from]
    own.sort(key=lambda g: (not g.added, not g.said))
    doubts = caveats(regimen.prescription) if regimen.prescription else ()
    return Material(
        [shown[i] for i in regimen.core],
        on_demand,
        without_home(without_controls(" ".join([provenance(regimen, model), *doubts]))),
        most_that_fit(own, lambda some: sum(estimate_tokens(g.text) for g in some) <= _OWN_TOKENS),
    )


def _stale(prescriptions: Iterable[Prescription], fail: bool) -> list[str]:
    models = [prescription.model for prescription in prescriptions if prescription.stale]
    if models and fail:
        raise MemdoseError(
            f"Nothing was written: the prescription for {', '.join(models)} is stale, as it was "
            "measured on other guidelines. Run `memdose calibrate` again, or export without "
            "--fail-if-stale."
        )
    return models


def _export_pack(pack: Pack, output: Path, check: bool, fail_if_stale: bool) -> Exported:
    path = output / "pack.json" if output.is_dir() else output
    old = existing(path)
    if old.strip() and f'"{FORMAT}"'.encode() not in old:
        raise InputError(f"{path} exists and is not a pack. Give a --format, or another --output.")
    stale = _stale(pack.prescriptions, fail_if_stale)
    content, earlier = pack_bytes(pack), _earlier(path)
    warnings = [caveat for prescription in pack.prescriptions for caveat in caveats(prescription)]
    warnings += contents(pack).warnings
    if pack.guidelines and not contents(pack).vectors():
        if earlier and contents(earlier).vectors():
            raise MemdoseError(
                f"{path} has vectors and this export has none, as the embedding model is not at "
                "hand. Nothing was written: export with the model, or delete the file first."
            )
        warnings.append("This pack has no vectors, so retrieval from it works on words alone.")
    if not pack.prescriptions:
        warnings.append(
            f"This pack is not calibrated: every model gets the default dose, "
            f"{contents(pack).default_dose}. Measure one with `memdose calibrate`."
        )
    if not pack.guidelines:
        warnings.append("This pack has no guidelines. Add some with `memdose mine`.")
    # The same pack in an earlier format, or with other line endings, is left as it is.
    same = earlier and pack_bytes(earlier) == content
    return Exported(
        files=[str(path)],
        changed=_write(Files({path: old if same else content}, ()), check),
        guidelines=len(pack.guidelines),
        calibrated=len(pack.prescriptions) > len(stale),
        stale=stale,
        warnings=warnings + _licence(pack.guidelines),
    )


def _earlier(path: Path) -> Pack | None:
    try:
        return load_pack(path)
    except InputError:
        return None  # there is none, or it is damaged and this export mends it


def _write(draft: Files, check: bool) -> list[str]:
    changed = [path for path, content in draft.files.items() if existing(path) != content]
    if not check:
        for folder in {path.resolve().parent for path in (*draft.files, *draft.obsolete)}:
            remove_unfinished(folder)
        for path in (*changed, *draft.obsolete):
            refuse_read_only(path)
        for path in reversed(changed):  # the main file last, so that it never links to nothing
            write_atomically(path, draft.files[path])
        for path in draft.obsolete:
            path.unlink()
    return [str(path) for path in (*changed, *draft.obsolete)]


def _losses(material: Material, draft: Files) -> list[str]:
    """Each way in which the files fall short of the dose."""
    losses = []
    loaded = [*draft.always, *draft.already_there]
    own = () if draft.on_demand else material.own
    if over := _without([*material.always, *own], loaded):
        fate = "Moved to topic files" if draft.on_demand else "Left out"
        losses.append(f"{fate}, least confident first, to stay within {draft.limit}: {_ids(over)}.")
    if material.on_demand and draft.on_demand:
        losses.append("The agent picks topic files itself, which no calibration has measured.")
    elif rest := _without(material.on_demand, own):
        losses.append(
            "Left out, because a static file cannot retrieve and so gets only the core (the "
            f"guidelines that every task gets) and {_OWN_TOKENS:,} tokens of your own rules: "
            f"{_ids(rest)}. To deliver them, use --dose full, --format skill or `memdose mcp`."
        )
    return losses


def _without(guidelines: Iterable[Guideline], others: Iterable[Guideline]) -> list[str]:
    known = {guideline.id for guideline in others}
    return [guideline.id for guideline in guidelines if guideline.id not in known]


def _ids(ids: Sequence[str]) -> str:
    more = f" and {len(ids) - 8:,} more" if len(ids) > 8 else ""
    return ", ".join(ids[:8]) + more


def _licence(guidelines: Iterable[Guideline]) -> list[str]:
    derived = any("appworld" in guideline.scope.environments for guideline in guidelines)
    return [_APPWORLD_LICENCE] if derived else []
