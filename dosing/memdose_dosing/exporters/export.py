"""Exporting a pack: draft every file, then write those that differ."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from memdose_dosing.errors import InputError, MemdoseError
from memdose_dosing.exporters.protocol import Exporter, Files, Material, existing, most_that_fit
from memdose_dosing.extensions import installed, load
from memdose_dosing.pack import Pack
from memdose_dosing.pack_file import FORMAT, pack_bytes, read_pack, same_contents
from memdose_dosing.records import Guideline, Prescription
from memdose_dosing.scope import Project, as_shown_in, holds_in, named_project, project_at
from memdose_dosing.selector import ResolvedDose, caveats, describe_dose
from memdose_dosing.storage import refuse_read_only, remove_unfinished, write_atomically
from memdose_dosing.text import estimate_tokens, map_text, without_controls, without_home

EXPORTERS = {
    "markdown": "memdose_dosing.exporters.formats:markdown",
    "agents-md": "memdose_dosing.exporters.formats:agents_md",
    "claude": "memdose_dosing.exporters.formats:claude",
    "skill": "memdose_dosing.exporters.formats:skill",
    "cursor": "memdose_dosing.exporters.formats:cursor",
    "copilot": "memdose_dosing.exporters.formats:copilot",
    "memory-bank": "memdose_dosing.exporters.formats:memory_bank",
}
"""The built-in exporters, named as an entry point in `memdose.exporters` names a plug-in's."""

_USUAL_PATHS = {"skill": ".claude/skills/learned-guidelines", "memory-bank": "memory-bank"}
"""The other formats find their own place in a project's folder."""
_NO_EXAMPLES = "A static file cannot retrieve worked examples. Use a pack or the hooks."
_OWN_TOKENS = 4000
"""For a person's own rules beside the core: room for a rule file, not for a whole playbook."""

_APPWORLD_LICENCE = (
    "Some of these guidelines were learned on official AppWorld tasks. Its licence allows public "
    "sharing of what derives from its data only in encrypted form: do not publish this export."
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Exported:
    """What an export wrote, and what it had to leave out."""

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
    """Return the `output` that a format takes by default in a project's folder."""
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
    """Write a pack as a pack file, or one model's dose as files for another tool.

    Args:
        pack: The guidelines and prescriptions.
        format: `pack`, a name in `EXPORTERS`, or a plug-in's name.
        output: The file or folder to write.
        model: The model whose prescription gives the dose.
        dose: A dose to use in place of the prescription.
        check: Write nothing, and only report what would change.
        project: The project that the files are for. By default, the one that `output` is in.
        fail_if_stale: Refuse if a prescription was measured on other guidelines.
    """
    if format == "pack":
        return _export_pack(pack, output, check, fail_if_stale)
    plugins = {name: at for name, at in installed("exporters").items() if name not in EXPORTERS}
    if format not in (exporters := EXPORTERS | plugins):
        raise InputError(f"--format {format}: choose from pack, {', '.join(exporters)}.")
    known = pack.projects
    place = named_project(project, known) or project_at(output, known)
    resolved = pack.resolve(model, dose, project=place)
    prescribed = [resolved.prescription] if resolved.prescription else []
    # With no model named, the file is for any of them.
    stale = _stale(prescribed if model or dose else pack.prescriptions, fail_if_stale)
    material = _material(pack, resolved, model)
    exporter: Exporter = load(exporters[format])
    draft = exporter(material, output)
    written = [*draft.always, *draft.on_demand]
    left_out = _without([*material.always, *material.on_demand], [*written, *draft.already_there])
    return Exported(
        files=[str(path) for path in draft.files],
        changed=_write(draft, check),
        guidelines=len(written),
        on_demand=len(draft.on_demand),
        left_out=left_out,
        already_there=[guideline.id for guideline in draft.already_there],
        project=resolved.project,
        dose=resolved.dose.name,
        calibrated=resolved.fixed.calibrated,
        stale=stale,
        warnings=[
            *resolved.warnings,
            *draft.warnings,
            *_losses(material, draft),
            *_checks_left_out(resolved),
            *[_NO_EXAMPLES] * bool(resolved.examples),
            *other_projects_warning(pack, resolved),
            *_licence(written),
        ],
    )


def other_projects_warning(pack: Pack, resolved: ResolvedDose) -> list[str]:
    """Return a warning about the guidelines of other projects, if there are any."""
    away = [g for g in pack.guidelines if not holds_in(g, resolved.project)]
    projects = _ids(sorted({name for guideline in away for name in guideline.scope.projects}))
    warning = (
        f"This is the project {resolved.project}, so what holds only in others is left out "
        f"({len(away):,} for {projects}). --project names another."
    )
    return [warning] if away else []


def _material(pack: Pack, resolved: ResolvedDose, model: str | None) -> Material:
    shown = [map_text(without_controls, as_shown_in(g, resolved.project)) for g in pack.guidelines]
    core = set(resolved.core)
    retrievable = resolved.allowed.nonzero()[0] if resolved.dose.retrieves else ()
    on_demand = [shown[i] for i in retrievable if i not in core]
    own = [g for g in on_demand if g.from_owner]
    own.sort(key=lambda g: (not g.added, not g.said))
    doubts = caveats(resolved.prescription) if resolved.prescription else ()
    return Material(
        [shown[i] for i in resolved.core],
        on_demand,
        without_home(without_controls(" ".join([describe_dose(resolved, model), *doubts]))),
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
    warnings += pack.warnings
    if pack.guidelines and not pack.vectors():
        if earlier and earlier.vectors():
            raise MemdoseError(
                f"{path} has vectors and this export has none, as the embedding model is not at "
                "hand. Nothing was written: export with the model, or delete the file first."
            )
        warnings.append("This pack has no vectors, so retrieval from it works on words alone.")
    if not pack.prescriptions:
        warnings.append(
            f"This pack is not calibrated: every model gets the default dose, "
            f"{pack.default_dose}. Measure one with `memdose calibrate`."
        )
    if not (pack.guidelines or pack.examples):
        warnings.append("This pack has no guidelines. Add some with `memdose mine`.")
    # The same pack in an earlier format, or with other line endings, is left as it is.
    same = earlier and same_contents(earlier, pack)
    return Exported(
        files=[str(path)],
        changed=_write(Files({path: old if same else content}, ()), check),
        guidelines=len(pack.guidelines),
        calibrated=len(pack.prescriptions) > len(stale),
        stale=stale,
        warnings=warnings + _licence([*pack.guidelines, *pack.examples]),
    )


def _earlier(path: Path) -> Pack | None:
    try:
        return read_pack(path)
    except InputError:
        return None  # there is none, or it is damaged and this export repairs it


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


def _checks_left_out(resolved: ResolvedDose) -> list[str]:
    warning = (
        "A static file cannot hold a call, so the checks of these guidelines will not run: "
        f"{_ids([guideline.id for guideline in resolved.checked])}. Use a pack or the hooks."
    )
    return [warning] if resolved.checked else []


def _without(guidelines: Iterable[Guideline], others: Iterable[Guideline]) -> list[str]:
    known = {guideline.id for guideline in others}
    return [guideline.id for guideline in guidelines if guideline.id not in known]


def _ids(ids: Sequence[str]) -> str:
    more = f" and {len(ids) - 8:,} more" if len(ids) > 8 else ""
    return ", ".join(ids[:8]) + more


def _licence(guidelines: Iterable[Guideline]) -> list[str]:
    derived = any("appworld" in guideline.scope.environments for guideline in guidelines)
    return [_APPWORLD_LICENCE] if derived else []
