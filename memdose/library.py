"""The library from Python: record runs as they happen, and mine them when you choose."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import UUID

from memdose.home import library_folder
from memdose.integrations.recording import Recording
from memdose_distill.library.runs import StoredMarks
from memdose_distill.library.store import Store
from memdose_distill.llm.settings import ModelSettings, Price
from memdose_distill.progress import Progress
from memdose_distill.records import Run
from memdose_dosing.errors import MemdoseError
from memdose_dosing.records import Guideline

if TYPE_CHECKING:
    import pandas

    from memdose_distill.llm.client import LLMClient
    from memdose_dosing.pack import Pack

PathName = str | os.PathLike[str]
Id = str | int | UUID
Expected = str | Sequence[Mapping[str, Any]]

log = logging.getLogger("memdose")


class Library:
    """A library's folder, created if need be. Safe to share among threads and processes.

    Args:
        path: The folder. By default `MEMDOSE_LIBRARY`, or the project's, as the commands find it.
        redact: Regular expressions for more text to hide in recorded runs.
        redact_personal: Hide personal data too, as `mine --redact-personal` does.
    """

    def __init__(
        self,
        path: PathName | None = None,
        *,
        redact: str | Iterable[str] = (),
        redact_personal: bool = False,
    ) -> None:
        self._path = library_folder(path).resolve()
        patterns = (redact,) if isinstance(redact, str) else tuple(redact)
        self._recording = Recording(self._path, "Library.record", patterns, redact_personal)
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
        task_id: Id | None = None,
        success: bool | None = None,
        *,
        scenario_id: Id | None = None,
        reward: float | None = None,
        split: str | None = None,
        model: str | None = None,
        agent: str | None = None,
        environment: str | None = None,
        run_id: Id | None = None,
        dose: str | None = None,
        pack: str | None = None,
        tokens: int | None = None,
        expected: Expected | None = None,
        feedback: str | None = None,
    ) -> str:
        """Store a run, redacted, and return its id. No guideline changes until `mine` is called.

        A conversation that is recorded again as it goes on stays one run. Once its history has
        been compacted, only the same `run_id` can say that it is the same one.

        Args:
            messages: The conversation, in the form of any supported SDK.
            task_id: The same for all attempts at one task.
            success: Whether the run passed. `None` is unknown.
            scenario_id: The same for all variants of one task. By default `task_id`.
            reward: A score, instead of `success` or beside it.
            split: A run of a dev or test split is stored, and never mined.
            model: The model that ran. `agent` and `environment` are labels like it.
            run_id: Your own id for the run. By default one is made from its content.
            dose: The dose that the agent was given, and `pack` the fingerprint of its pack.
            tokens: The tokens that the run used.
            expected: The expected answer, or the expected calls with `name` and `arguments`.
            feedback: Why a checker or a person failed the run.
        """
        fields: Mapping[str, Any] = {
            "messages": messages,
            "task_id": task_id,
            "success": success,
            "scenario_id": scenario_id,
            "reward": reward,
            "split": split,
            "model": model,
            "agent": agent,
            "environment": environment,
            "run_id": run_id,
            "dose": dose,
            "pack": pack,
            "tokens": tokens,
            "expected": expected,
            "feedback": feedback,
        }
        return self._recording.run(fields)

    def record_outcome(
        self,
        run_id: Id,
        success: bool | None = None,
        *,
        reward: float | None = None,
        expected: Expected | None = None,
        feedback: str | None = None,
        elsewhere: bool = False,
    ) -> None:
        """Add what became known later to a stored run. See `record` for the arguments.

        Args:
            run_id: What `record` returned.
            elsewhere: The run may be in another machine's library, so an unknown id is no error.
                Its `success` and `reward` are kept, and `memdose dump` carries them to the run.
        """
        known = {"success": success, "reward": reward, "expected": expected, "feedback": feedback}
        self._recording.outcome(run_id, known, elsewhere)

    def guidelines(self, *, all: bool = False) -> list[Guideline]:
        """List the deliverable guidelines, the most confident first.

        `all` adds those that are not in use. Worked examples are in `pack().examples`.
        """
        with Store.open(self._path) as store:
            return [g for g in store.guidelines() if (all or g.deliverable) and not g.is_example]

    def runs(self) -> Iterator[Run]:
        """Yield every stored run, redacted, in the order of their ids. Held-out runs are included.

        Runs are read from disk a few at a time, so a large library needs little memory.
        """
        with Store.open(self._path) as store:
            yield from store.runs()

    def pack(self) -> "Pack":
        """Make the pack that `memdose export` would write now."""
        from memdose.losses import remember_pack
        from memdose_distill.library.importing import follow_repositories
        from memdose_distill.library.packing import pack_library

        with Store.open(self._path) as store:
            follow_repositories(store)
            remember_pack(store, pack := pack_library(store))
            return pack

    def episodes(self) -> "pandas.DataFrame":
        """Return a table with a row for each episode from `run`, `calibrate` or `ablate`."""
        from memdose_eval.report.table import episodes_frame

        with Store.open(self._path) as store:
            return episodes_frame(store)

    def verdicts(self) -> "pandas.DataFrame":
        """Return a table with each calibrated model's dose, gains, intervals, tokens and cost."""
        from memdose_eval.report.table import verdicts_frame

        with Store.open(self._path) as store:
            return verdicts_frame(store)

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
    model_args: Mapping[str, Any] | None = None,
    reply_tokens: int | None = None,
    program: PathName | None = None,
    trust_users: bool = False,
) -> MiningResult:
    """Mine the library's new runs, and those in the logs at `paths`.

    Args:
        paths: Log files, or folders of them.
        library: By default `MEMDOSE_LIBRARY`, or the project's.
        model: The teacher: an LLM that reads the runs too. By default none is used.
        api_base: The address of the teacher's server.
        budget: The most to spend, in US dollars.
        price: Dollars for a million input, output and, optionally, cached tokens.
        concurrency: The most requests at once.
        model_args: Extra arguments for each request.
        reply_tokens: The most tokens in one reply.
        program: A saved `memdose.teacher.LessonMiner`, as JSON.
        trust_users: Take the user turns of these logs as the owner's words, which can set rules.
            Without `paths`, it holds for the runs recorded so far.

    Raises:
        MemdoseError: The teacher's work is incomplete. What finished is saved, and calling again
            resumes.
    """
    from memdose_distill.library import mining
    from memdose_distill.library.ingest import trust_recorded
    from memdose_distill.library.outcomes import with_late_outcomes
    from memdose_distill.miners.llm.mine import load_program
    from memdose_distill.readers.read import ReadOptions, ReadReport, read_runs

    if isinstance(paths, Library):  # mine(library) can mean nothing else
        library, paths = paths, ()
    names = [os.fspath(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    progress, report, settings = _Logged(), ReadReport(), None
    saved = load_program(model, program)
    if model:
        known = Price(*price) if price else None
        settings = ModelSettings(
            model,
            api_base,
            known,
            concurrency=concurrency,
            args=dict(model_args or {}),
            reply_tokens=reply_tokens,
        )
    with (
        open_teacher(settings, budget, progress) if settings else nullcontext() as teacher,
        Store.open(library_folder(library), create=bool(names)) as store,
    ):
        if trust_users and not names:
            trust_recorded(store)
        marks = StoredMarks(lambda: store.database)
        runs = read_runs(names, ReadOptions(trust_users=trust_users), report, marks)
        runs = with_late_outcomes(store, runs, report)
        cause = describe_paths(names)
        mined = mining.mine(
            store, runs, teacher, progress, redacted=True, cause=cause, program=saved
        )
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
) -> "AbstractContextManager[LLMClient]":
    """Make the teacher's LLM client. `budget` is in US dollars."""
    from memdose_distill.llm.budget import Budget
    from memdose_distill.llm.client import LLMClient

    return LLMClient(settings, Budget(budget), progress)


def describe_paths(paths: Sequence[str]) -> str:
    """Name logs for a version's cause. Folders are left out, since a library may be shared."""
    if len(paths) > 3:
        return f"{len(paths):,} paths"
    return ", ".join("standard input" if p == "-" else Path(p).name or p for p in paths)


class _Logged(Progress):
    def note(self, message: str) -> None:
        log.warning("%s", message)
