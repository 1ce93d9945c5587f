"""Exporting a pack: draft every file, then write those that differ."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dosing.atomic import write_atomically
from dosing.delivery.regimen import caveats, provenance
from dosing.errors import InputError
from dosing.exports import blocks
from dosing.exports.cursor import cursor
from dosing.exports.material import Exporter, Files, Material
from dosing.exports.memory_bank import memory_bank
from dosing.exports.ownership import existing
from dosing.exports.skill import skill
from dosing.extensions import installed, load
from dosing.guideline import Guideline
from dosing.packs.file import FORMAT, pack_bytes
from dosing.packs.pack import Pack, contents

EXPORTERS: dict[str, Exporter] = {
    "markdown": blocks.markdown,
    "agents-md": blocks.agents_md,
    "claude": blocks.claude,
    "skill": skill,
    "cursor": cursor,
    "copilot": blocks.copilot,
    "memory-bank": memory_bank,
}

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
    dose: str | None = None
    calibrated: bool
    warnings: list[str]


def export(
    pack: Pack,
    format: str,
    output: Path,
    model: str | None = None,
    dose: str | None = None,
    check: bool = False,
) -> Exported:
    """With `check`, nothing is written."""
    if format == "pack":
        return _export_pack(pack, output, check)
    others = installed("exporters")
    if format not in (names := [*EXPORTERS, *others]):
        raise InputError(f"--format {format}: choose from pack, {', '.join(names)}.")
    regimen = contents(pack).regimen(model, dose)
    core = set(regimen.core)
    retrievable = regimen.allowed.nonzero()[0] if regimen.dose.retrieves else ()
    statement = provenance(regimen, model)
    material = Material(
        [pack.guidelines[i] for i in regimen.core],
        [pack.guidelines[i] for i in retrievable if i not in core],
        " ".join([statement, *(caveats(regimen.prescription) if regimen.prescription else ())]),
    )
    draft = (EXPORTERS.get(format) or load(others[format]))(material, output)
    written = [*draft.always, *draft.on_demand]
    left_out = _without([*material.always, *material.on_demand], written)
    warnings = [*regimen.warnings, *draft.warnings, *_losses(material, draft), *_licence(written)]
    return Exported(
        files=[str(path) for path in draft.files],
        changed=_write(draft, check),
        guidelines=len(written),
        on_demand=len(draft.on_demand),
        left_out=left_out,
        dose=regimen.dose.name,
        calibrated=regimen.prescription is not None,
        warnings=warnings,
    )


def _export_pack(pack: Pack, output: Path, check: bool) -> Exported:
    path = output / "pack.json" if output.is_dir() else output
    old = existing(path)
    if old.strip() and f'"{FORMAT}"'.encode() not in old:
        raise InputError(f"{path} exists and is not a pack. Give a --format, or another --output.")
    content = pack_bytes(pack)
    draft = Files({path: old if old.replace(b"\r\n", b"\n") == content else content}, ())
    warnings = [caveat for prescription in pack.prescriptions for caveat in caveats(prescription)]
    if not pack.prescriptions:
        warnings.append(
            f"This pack is not calibrated: every model gets the default dose, "
            f"{contents(pack).default_dose}. Measure one with `memdose calibrate`."
        )
    if not pack.guidelines:
        warnings.append("This pack has no guidelines. Add some with `memdose mine`.")
    return Exported(
        files=[str(path)],
        changed=_write(draft, check),
        guidelines=len(pack.guidelines),
        calibrated=bool(pack.prescriptions),
        warnings=warnings + _licence(pack.guidelines),
    )


def _write(draft: Files, check: bool) -> list[str]:
    changed = [path for path, content in draft.files.items() if existing(path) != content]
    if not check:
        for path in reversed(changed):  # the main file last, so that it never links to nothing
            write_atomically(path, draft.files[path])
        for path in draft.obsolete:
            path.unlink()
    return [str(path) for path in (*changed, *draft.obsolete)]


def _losses(material: Material, draft: Files) -> list[str]:
    """Each way in which the files fall short of the dose."""
    losses = []
    if over := _without(material.always, draft.always):
        fate = "Moved to topic files" if draft.on_demand else "Left out"
        losses.append(f"{fate}, least confident first, to stay within {draft.limit}: {_ids(over)}.")
    if material.on_demand and draft.on_demand:
        losses.append("The agent picks topic files itself, which no calibration has measured.")
    elif material.on_demand:
        losses.append(
            "Left out, because a static file cannot retrieve and so gets only the core: "
            f"{_ids([guideline.id for guideline in material.on_demand])}. To deliver them, use "
            "--dose full, --format skill or `memdose mcp`."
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
