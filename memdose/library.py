"""The library from Python: record runs as they happen, and mine them when you choose."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from distill.gateway.settings import ModelSettings, Price
from distill.library.store import Store
from distill.progress import Progress
from dosing.errors import MemdoseError
from dosing.guideline import Guideline
from memdose.integrations.recording import record

if TYPE_CHECKING:
    import pandas

    from distill.gateway.gateway import Gateway
    from dosing.packs.pack import Pack

PathName = str | os.PathLike[str]

log = logging.getLogger("memdose")


class Library:
    """A library's folder, created if need be. Safe to share among threads and processes.

    Without a `path`, it is `MEMDOSE_LIBRARY` or `.memdose`.
    """

    def __init__(self, path: PathName | None = None) -> None:
        self._path = _folder(path).resolve()
        Store.open(self._path, create=True).close()

    @property
    def path(self) -> Path:
        return self._path

    @property
    def version(self) -> int:
        with Store.open(self._path) as store:
            return store.version

    def record(
        self,
        messages: Sequence[Any],
        task_id: str | None = None,
        success: bool | None = None,
        *,
        scenario_id: str | None = None,
        reward: float | None = None,
        split: str | None = None,
        model: str | None = None,
        agent: str | None = None,
        environment: str | None = None,
        run_id: str | None = None,
    ) -> str:
        """Store a run, redacted, and return its id. No guideline changes until `mine` is called.

        Recording under the same `run_id` again replaces that run with its longer self.
        """
        fields: Mapping[str, Any] = {
            "messages": list(messages) if isinstance(messages, tuple) else messages,
            "task_id": task_id,
            "success": success,
            "scenario_id": scenario_id,
            "reward": reward,
            "split": split,
            "model": model,
            "agent": agent,
            "environment": environment,
            "run_id": run_id,
        }
        given = {name: value for name, value in fields.items() if value is not None}
        return record(self._path, given, "Library.record")

    def guidelines(self, *, all: bool = False) -> list[Guideline]:
        """The deliverable ones, the most confident first. `all` adds the rest."""
        with Store.open(self._path) as store:
            return [guideline for guideline in store.guidelines() if all or guideline.deliverable]

    def pack(self) -> "Pack":
        """What `memdose export` would write now."""
        from distill.actions.pack import pack_library

        with Store.open(self._path) as store:
            return pack_library(store)

    def episodes(self) -> "pandas.DataFrame":
        """A row for each episode that `run`, `calibrate` or `ablate` has launched."""
        from memdose_eval.report.table import episodes_frame

        with Store.open(self._path) as store:
            return episodes_frame(store)

    def __fspath__(self) -> str:
        return str(self._path)

    def __repr__(self) -> str:
        return f"Library({str(self._path)!r})"


@dataclass(frozen=True, slots=True, kw_only=True)
class MiningResult:
    """The fields mean what they do in `memdose mine --json`."""

    runs: int
    new_runs: int
    held_out: int
    guidelines: int
    version: int
    llm_calls: int
    prompt_tokens: int
    cost: float | None


def mine(
    paths: PathName | Iterable[PathName] = (),
    *,
    library: Library | PathName | None = None,
    model: str | None = None,
    api_base: str | None = None,
    budget: float | None = None,
    price: Sequence[float] | None = None,
    concurrency: int = 8,
) -> MiningResult:
    """Mine the library's new runs, and those in the logs at `paths`. `model` mines too, if given.

    `budget` is in US dollars. `price` is dollars for a million input, output and, optionally,
    cached tokens. If a model's work is incomplete, what finished is saved and `MemdoseError` is
    raised; calling again resumes.
    """
    from distill.actions import mine as mining
    from distill.readers.read import ReadOptions, ReadReport, read_runs

    if isinstance(paths, Library):  # mine(library) can mean nothing else
        library, paths = paths, ()
    names = [os.fspath(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    progress, report, settings = _Logged(), ReadReport(), None
    if model:
        known = Price(*price) if price else None
        settings = ModelSettings(model, api_base, known, concurrency=concurrency)
    with (
        open_teacher(settings, budget, progress) if settings else nullcontext() as gateway,
        Store.open(_folder(library), create=bool(names)) as store,
    ):
        runs = read_runs(names, ReadOptions(), report)
        cause = describe_paths(names)
        mined = mining.mine(store, runs, gateway, progress, redacted=True, cause=cause)
    for message in (*(f"Skipped {where}: {why}." for where, why in report.skipped), *report.notes):
        progress.note(message)
    if mined.failed:
        where, why = mined.failed[0]
        raise MemdoseError(
            f"Mining is incomplete ({where}: {why}) Finished work is saved: mine again to resume."
        )
    if mined.why_nothing:
        log.info("Nothing was learned. %s", mined.why_nothing)
    return MiningResult(
        runs=mined.runs,
        new_runs=mined.new_runs,
        held_out=mined.held_out,
        guidelines=mined.guidelines,
        version=mined.version,
        llm_calls=mined.usage.calls,
        prompt_tokens=mined.usage.input,
        cost=mined.usage.cost,
    )


def open_teacher(
    settings: ModelSettings, budget: float | None, progress: Progress
) -> "AbstractContextManager[Gateway]":
    from distill.gateway.budget import Budget
    from distill.gateway.gateway import open_gateway

    return open_gateway(settings, Budget(budget), progress)


def describe_paths(paths: Sequence[str]) -> str:
    """For a version's cause. Only names, since a library may be copied to another machine."""
    if len(paths) > 3:
        return f"{len(paths):,} paths"
    return ", ".join("standard input" if p == "-" else Path(p).name or p for p in paths)


def _folder(path: PathName | None) -> Path:
    return Path(path or os.environ.get("MEMDOSE_LIBRARY") or ".memdose").expanduser()


class _Logged(Progress):
    def note(self, message: str) -> None:
        log.warning("%s", message)
