"""What the adapters for agent frameworks share. No fault of memdose's reaches the agent."""

import logging
import os
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from memdose.integrations.recording import Recorder
from memdose_dosing.dose import Dose, held_out, valid_share
from memdose_dosing.errors import InputError
from memdose_dosing.pack import Pack
from memdose_dosing.scope import Project
from memdose_dosing.serving import FollowedPack, conversation, dose_request

log = logging.getLogger("memdose")

PackSource = Pack | str | os.PathLike[str] | None

_OPEN_RUNS = 10_000


class Settings(TypedDict, total=False):
    library: str | os.PathLike[str] | None
    record: bool
    model: str | None
    dose: str | None
    holdout: float
    project: Project | None


class Adapter:
    def __init__(
        self,
        framework: str,
        pack: PackSource,
        *,
        library: str | os.PathLike[str] | None = None,
        record: bool = True,
        model: str | None = None,
        dose: str | None = None,
        holdout: float = 0.0,
        project: Project | None = None,
    ) -> None:
        self.holdout = valid_share(holdout)
        self._pack = pack if pack is None or isinstance(pack, Pack) else Path(pack).absolute()
        self._model, self._project = model, project
        self._dose = Dose.parse(dose).name if dose else None
        self._recorder = Recorder(library, source=framework) if record else None
        self._labels: OrderedDict[object, dict[str, Any]] = OrderedDict()
        self._complaint = ""

    def dosed(
        self, key: object, request: Mapping[str, Any], model: str | None, mark_cache: bool = False
    ) -> dict[str, Any]:
        """`request`, in a provider's shape, with its dose. `key` names the conversation."""
        model = self._model or model
        system = request.get("system") or request.get("instructions")
        labels = self._labels[key] = {"model": model, "system": system}
        if len(self._labels) > _OPEN_RUNS:  # a run that raises is never recorded
            self._labels.popitem(last=False)
        try:
            if not (pack := self._pack_for(conversation(request))):
                return dict(request)
            dose = self._dose
            if self.holdout:
                out = held_out(key, self.holdout)
                dose = "none" if out else dose or pack.assign(key, model, holdout=0)
            served_by = model if mark_cache else None
            changes = dose_request(pack, request, model, served_by, dose, self._project)
        except Exception as failure:  # noqa: BLE001 (the agent's work matters more than its dose)
            complaint = str(failure) if isinstance(failure, InputError) else repr(failure)
            if complaint != self._complaint:
                log.error("memdose: calls go through undosed: %s", complaint)
            self._complaint = complaint
            return dict(request)
        if self.holdout:
            labels |= {"dose": dose, "pack": pack.fingerprint}
        return {**request, **changes}

    def record(
        self, key: object, run_id: object, messages: Callable[[], Sequence[Any]], **fields: Any
    ) -> None:
        labels = self._labels.pop(key, {})
        if self._recorder:
            self._recorder.record(messages, run_id, project=self._project, **labels, **fields)

    def _pack_for(self, messages: Sequence[Any]) -> Pack | None:
        if isinstance(self._pack, Path):  # until the first export, there is no such file
            self._pack = FollowedPack(self._pack)
        return self._pack.pack_for(messages) if isinstance(self._pack, FollowedPack) else self._pack
