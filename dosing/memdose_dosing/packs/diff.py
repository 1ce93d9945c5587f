"""What changed between two packs."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from memdose_dosing.guideline import Guideline
from memdose_dosing.packs.pack import Pack, contents
from memdose_dosing.prescription import Prescription


@dataclass(frozen=True, slots=True)
class Change:
    what: Literal["guideline", "prescription", "pack"]
    name: str
    """A guideline's id, or a prescription's model."""
    change: Literal["added", "removed", "changed"]
    summary: str
    """The guideline's text or the prescription's dose; the later one, where there are two."""
    fields: dict[str, tuple[Any, Any]]
    """For each field that changed, its value before and after."""


def diff_packs(before: Pack, after: Pack) -> list[Change]:
    changes = diff_guidelines(before.guidelines, after.guidelines)
    changes += diff_prescriptions(before.prescriptions, after.prescriptions)
    return changes + _diff("pack", {"settings": _settings(before)}, {"settings": _settings(after)})


def diff_guidelines(before: Iterable[Guideline], after: Iterable[Guideline]) -> list[Change]:
    # Reach is left out, as it moves with every scenario that is mined.
    old, new = ({g.id: asdict(replace(g, reach=None)) for g in side} for side in (before, after))
    return _diff("guideline", old, new)


def diff_prescriptions(
    before: Iterable[Prescription], after: Iterable[Prescription]
) -> list[Change]:
    # Through JSON, in which evidence that was just measured equals the same read from a file.
    old, new = (json.loads(json.dumps({p.model: asdict(p) for p in s})) for s in (before, after))
    return _diff("prescription", old, new)


def describe_changes(changes: Iterable[Change]) -> str:
    lines = []
    for change in changes:
        sign = {"added": "+", "removed": "-", "changed": "~"}[change.change]
        lines.append(f"{sign} {change.what} {change.name}: {change.summary}".rstrip())
        for field, (old, new) in change.fields.items():
            bulky = field in ("evidence", "guidelines_digest")
            lines.append(f"    {field} changed" if bulky else f"    {field}: {old!r} -> {new!r}")
    return "\n".join(lines) or "No differences."


def _settings(pack: Pack) -> dict[str, Any]:
    vectors = contents(pack).vectors()
    return {"default_dose": contents(pack).default_dose, "embedder": vectors and vectors.embedder}


def _diff(
    what: Literal["guideline", "prescription", "pack"],
    old: dict[str, dict[str, Any]],
    new: dict[str, dict[str, Any]],
) -> list[Change]:
    changes = []
    for name in sorted(old | new):
        record = new.get(name) or old[name]
        summary = record.get("text", record.get("dose", ""))
        if name not in old or name not in new:
            changes.append(Change(what, name, "added" if name in new else "removed", summary, {}))
        elif fields := {k: (old[name][k], v) for k, v in record.items() if old[name][k] != v}:
            changes.append(Change(what, name, "changed", summary, fields))
    return changes
