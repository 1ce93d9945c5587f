"""The pack as a file: JSON with a format version and a hash. data/pack.schema.json describes it."""

import base64
import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from memdose_dosing.atomic import write_atomically
from memdose_dosing.digest import digest
from memdose_dosing.dose import Dose
from memdose_dosing.errors import InputError
from memdose_dosing.guideline import Guideline
from memdose_dosing.packs.contents import Contents
from memdose_dosing.packs.fingerprint import fingerprint
from memdose_dosing.packs.pack import Pack, contents
from memdose_dosing.prescription import Prescription
from memdose_dosing.retrieval.vectors import Quantised, Vectors
from memdose_dosing.typed import from_json

FORMAT = "memdose-pack"
FORMAT_VERSION = 2

_LIBRARY_ONLY = ("source_tasks", "private")


def write_pack(pack: Pack, path: str | os.PathLike[str]) -> None:
    write_atomically(Path(path), pack_bytes(pack))


def pack_bytes(pack: Pack) -> bytes:
    inside = contents(pack)
    body = {
        "library_version": inside.library_version,
        "fingerprint": pack.fingerprint,
        "default_dose": inside.default_dose,
        "prescriptions": [asdict(prescription) for prescription in pack.prescriptions],
        "guidelines": [
            {key: value for key, value in asdict(guideline).items() if key not in _LIBRARY_ONLY}
            for guideline in pack.guidelines
        ],
        "vectors": _vectors_json(vectors) if (vectors := inside.vectors()) else None,
    }
    head = {"format": FORMAT, "format_version": FORMAT_VERSION}
    # Through JSON first, so that the hash is of what a reader will see.
    body = json.loads(json.dumps(body, allow_nan=False), object_hook=_tidy)
    document = head | {"hash": _hash(head | body)} | body
    return json.dumps(document, indent=1).encode() + b"\n"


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


def load_pack(path: str | os.PathLike[str]) -> Pack:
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
    # Format 2 only added members, so those that format 1 lacks take their defaults.
    if (version := document["format_version"]) not in (1, FORMAT_VERSION):
        raise ValueError("its format version is unknown")
    guidelines = from_json(tuple[Guideline, ...], document["guidelines"], "guidelines")
    prescriptions = from_json(tuple[Prescription, ...], document["prescriptions"], "prescriptions")
    if len({guideline.id for guideline in guidelines}) < len(guidelines):
        raise ValueError("two guidelines have one id")
    if not all(guideline.deliverable for guideline in guidelines):
        raise ValueError("it holds a guideline that is not deliverable")
    for prescription in prescriptions:
        Dose.parse(prescription.dose)
    vectors = document["vectors"]
    return Pack(
        Contents(
            guidelines,
            prescriptions,
            from_json(int, document["library_version"], "library_version"),
            # It covers the wording of the source tasks, which the file does not hold.
            fingerprint(guidelines)
            if version == 1
            else from_json(str, document["fingerprint"], "fingerprint"),
            None if vectors is None else _read_vectors(vectors, len(guidelines)),
            default_dose=Dose.parse(document["default_dose"]).name,
        )
    )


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
