"""The pack as a JSON file, which data/pack.schema.json describes, and the changes between two."""

import base64
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from memdose_dosing.dose import Dose
from memdose_dosing.errors import InputError
from memdose_dosing.pack import Pack, content_hash
from memdose_dosing.records import Guideline, Prescription
from memdose_dosing.retrieval.indexes import Quantised, Vectors
from memdose_dosing.selector import choose_core, ranked
from memdose_dosing.storage import digest, from_json, to_json, write_atomically

FORMAT = "memdose-pack"
FORMAT_VERSION = 3

_LIBRARY_ONLY = ("source_tasks", "private")
_STATISTICS = ("confidence", "support", "against", "reach")
"""These move whenever runs are mined, so the file keeps them apart from the guidelines."""
_ONE_LINE = ("statistics", "sources")
"""Members that change as a whole, and would otherwise fill a diff."""


def write_pack(pack: Pack, path: str | os.PathLike[str]) -> None:
    """Write a pack to a file in one step."""
    write_atomically(Path(path), pack_bytes(pack))


def pack_bytes(pack: Pack) -> bytes:
    """Return a pack's file. The same pack always gives the same bytes.

    Guidelines stand in the order of their ids, so that a diff shows those that changed.
    """
    head = {"format": FORMAT, "format_version": FORMAT_VERSION}
    body = _body(pack)
    return _layout(head | {"hash": _hash(head | body)} | body).encode() + b"\n"


def same_contents(a: Pack, b: Pack) -> bool:
    """Say whether two packs differ at most in the format that they were read from."""
    return _body(a) | {"fingerprint": ""} == _body(b) | {"fingerprint": ""}


def _body(pack: Pack) -> dict[str, Any]:
    body = {
        "library_version": pack.library_version,
        "fingerprint": pack.fingerprint,
        "default_dose": pack.default_dose,
        "prescriptions": to_json(pack.prescriptions),
        **_section(pack.guidelines, pack.vectors()),
    }
    if pack.examples:
        body["examples"] = _section(pack.examples, pack.example_vectors())
    # Through JSON, so that the hash is of what a reader will see.
    return dict(json.loads(json.dumps(body, allow_nan=False), object_hook=_tidy))


def _section(own: Sequence[Guideline], vectors: Vectors | None) -> dict[str, Any]:
    """Write the guidelines, or the worked examples, with their statistics and vectors."""
    order = sorted(range(len(own)), key=lambda i: own[i].id)
    guidelines = [to_json(own[i]) for i in order]
    return {
        "guidelines": [
            {key: value for key, value in g.items() if key not in (*_LIBRARY_ONLY, *_STATISTICS)}
            for g in guidelines
        ],
        "statistics": {key: [g[key] for g in guidelines] for key in _STATISTICS},
        "vectors": vectors and _vectors_json(_reordered(vectors, order)),
    }


def _layout(value: Any, indent: str = "\n") -> str:
    """Write JSON with one member on a line, apart from those in `_ONE_LINE`."""
    if not isinstance(value, dict):
        return json.dumps(value, indent=1).replace("\n", indent)
    lines = (
        f'{indent} "{key}": {json.dumps(item) if key in _ONE_LINE else _layout(item, indent + " ")}'
        for key, item in value.items()
    )
    return "{" + ",".join(lines) + indent + "}"


def _reordered(vectors: Vectors, order: list[int]) -> Vectors:
    sources = tuple(vectors.sources[i] for i in order)
    return replace(vectors, guidelines=vectors.guidelines[order], sources=sources)


def _tidy(members: dict[str, Any]) -> dict[str, Any]:
    """Whole numbers lose their `.0`, as they would in any JavaScript formatter."""
    return {key: _whole(value) for key, value in members.items()}


def _whole(value: Any) -> Any:
    if isinstance(value, list):
        return [_whole(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _hash(document: dict[str, Any]) -> str:
    return "sha256:" + digest({k: v for k, v in document.items() if k != "hash"}, length=64)


def _vectors_json(vectors: Vectors) -> dict[str, Any]:
    return {
        "embedder": vectors.embedder,
        "dimensions": vectors.guidelines.shape[1],
        "guidelines": [base64.b64encode(row.tobytes()).decode() for row in vectors.guidelines],
        "tasks": [base64.b64encode(row.tobytes()).decode() for row in vectors.tasks],
        "sources": vectors.sources,
    }


def read_pack(path: str | os.PathLike[str]) -> Pack:
    """Read a pack. One that is damaged, altered or from a newer memdose is refused."""
    again = "Write it again with `memdose export`."
    try:
        document = json.loads(Path(path).read_bytes(), object_hook=_tidy)
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}. Give a pack file that `memdose export` wrote."
        ) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged or is not a pack ({error}). {again}") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is not a memdose pack. Write one with `memdose export`.")
    version = document.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has pack format {version}, which is newer than this memdose reads "
            f"({FORMAT_VERSION}). Upgrade memdose."
        )
    if document.get("hash") != _hash(document):
        raise InputError(
            f"{path} was altered or damaged after export: its hash does not match. Make changes "
            "with `memdose edit`, and export again."
        )
    try:
        return _read(document)
    except (KeyError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"{path} is damaged: {cause}. {again}") from error


def _read(document: dict[str, Any]) -> Pack:
    # A member that an older format lacks takes its default.
    if (version := document["format_version"]) not in range(1, FORMAT_VERSION + 1):
        raise ValueError("its format version is unknown")
    guidelines, vectors = _read_section(document, version)
    examples, example_vectors = (
        _read_section(document["examples"], version) if "examples" in document else ([], None)
    )
    prescriptions = from_json(tuple[Prescription, ...], document["prescriptions"], "prescriptions")
    for prescription in prescriptions:
        Dose.parse(prescription.dose)
    return Pack(
        guidelines,
        prescriptions,
        library_version=from_json(int, document["library_version"], "library_version"),
        fingerprint=content_hash(guidelines)
        if version == 1
        else from_json(str, document["fingerprint"], "fingerprint"),
        content_hash=document["hash"],
        vectors=vectors,
        default_dose=Dose.parse(document["default_dose"]).name,
        examples=examples,
        example_vectors=example_vectors,
    )


def _read_section(document: dict[str, Any], version: int) -> tuple[list[Guideline], Vectors | None]:
    stored = from_json(tuple[Mapping[str, Any], ...], document["guidelines"], "guidelines")
    for key in _STATISTICS if version >= 3 else ():
        values = from_json(list, document["statistics"][key], f"statistics.{key}")
        if len(values) != len(stored):
            raise ValueError("its statistics do not match its guidelines")
        stored = [guideline | {key: value} for guideline, value in zip(stored, values, strict=True)]
    guidelines = from_json(tuple[Guideline, ...], list(stored), "guidelines")
    position = {guideline.id: i for i, guideline in enumerate(guidelines)}
    if len(position) < len(guidelines):
        raise ValueError("two guidelines have one id")
    if not all(guideline.deliverable for guideline in guidelines):
        raise ValueError("it holds a guideline that is not deliverable")
    in_order = ranked(guidelines)
    if document["vectors"] is None:
        return in_order, None
    order = [position[guideline.id] for guideline in in_order]
    return in_order, _reordered(_read_vectors(document["vectors"], len(guidelines)), order)


def _read_vectors(stored: dict[str, Any], count: int) -> Vectors:
    def rows(key: str) -> Quantised:
        data = b"".join(base64.b64decode(row, validate=True) for row in stored[key])
        return np.frombuffer(data, np.int8).reshape(len(stored[key]), stored["dimensions"])

    vectors = Vectors(
        from_json(str, stored["embedder"], "vectors.embedder"),
        rows("guidelines"),
        rows("tasks"),
        from_json(tuple[tuple[int, ...], ...], stored["sources"], "vectors.sources"),
    )
    known = all(0 <= row < len(vectors.tasks) for source in vectors.sources for row in source)
    if not known or not len(vectors.guidelines) == len(vectors.sources) == count:
        raise ValueError("its vectors do not match its guidelines")
    return vectors


@dataclass(frozen=True, slots=True)
class Change:
    """One difference between two packs, or between two versions of a library."""

    what: Literal["guideline", "prescription", "pack"]
    name: str
    """A guideline's id, or a prescription's model."""
    change: Literal["added", "removed", "changed"]
    summary: str
    """The guideline's text or the prescription's dose; the later one, where there are two."""
    fields: dict[str, tuple[Any, Any]]
    """For each field that changed, its value before and after."""


def diff_packs(before: Pack, after: Pack) -> list[Change]:
    """List the changes between two packs. Statistics show only where they change the core."""
    changes = _diff("guideline", _delivered(before), _delivered(after))
    changes += diff_prescriptions(before.prescriptions, after.prescriptions)
    return changes + _diff("pack", {"settings": _settings(before)}, {"settings": _settings(after)})


def _delivered(pack: Pack) -> dict[str, dict[str, Any]]:
    core = {g.id for g in choose_core(pack.guidelines, Dose("curated").core).guidelines}
    return {
        g.id: {key: value for key, value in to_json(g).items() if key not in _STATISTICS}
        | {"in_core": g.id in core}
        for g in (*pack.guidelines, *pack.examples)
    }


def diff_guidelines(before: Iterable[Guideline], after: Iterable[Guideline]) -> list[Change]:
    """List the guidelines that were added, removed or changed."""
    # Reach is left out, as it moves with every scenario that is mined.
    old, new = ({g.id: to_json(replace(g, reach=None)) for g in side} for side in (before, after))
    return _diff("guideline", old, new)


def diff_prescriptions(
    before: Iterable[Prescription], after: Iterable[Prescription]
) -> list[Change]:
    """List the prescriptions that were added, removed or changed."""
    # Through JSON, in which evidence that was just measured equals the same read from a file.
    old, new = (json.loads(json.dumps({p.model: asdict(p) for p in s})) for s in (before, after))
    return _diff("prescription", old, new)


def describe_changes(changes: Iterable[Change]) -> str:
    """Write changes for a person to read, one on each line with its fields below it."""
    lines = []
    for change in changes:
        sign = {"added": "+", "removed": "-", "changed": "~"}[change.change]
        lines.append(f"{sign} {change.what} {change.name}: {change.summary}".rstrip())
        for field, (old, new) in change.fields.items():
            bulky = field in ("evidence", "guidelines_digest", "examples_digest")
            lines.append(f"    {field} changed" if bulky else f"    {field}: {old!r} -> {new!r}")
    return "\n".join(lines) or "No differences."


def _settings(pack: Pack) -> dict[str, Any]:
    vectors = pack.vectors()
    return {"default_dose": pack.default_dose, "embedder": vectors and vectors.embedder}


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
