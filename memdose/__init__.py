"""Mine guidelines from an agent's runs, calibrate the dose for each model, and export them.

These names are the whole public Python interface. Each is imported on first use, so that an agent
which only loads a pack pays for nothing else.
"""

from importlib import import_module

TYPE_CHECKING = False  # a hook runs before every tool call, and `typing` is slow to import
if TYPE_CHECKING:
    from typing import Any

    from memdose.calibration import calibrate as calibrate
    from memdose.library import Library as Library
    from memdose.library import mine as mine
    from memdose_distill.session.ledger import Ledger as Ledger
    from memdose_dosing.calibration.verdict import choose_dose as choose_dose
    from memdose_dosing.errors import InputError as InputError
    from memdose_dosing.errors import MemdoseError as MemdoseError
    from memdose_dosing.pack import Pack as Pack
    from memdose_dosing.records import Outcome as Outcome
    from memdose_dosing.records import Task as Task
    from memdose_dosing.serving import load_pack as load_pack
    from memdose_dosing.trial import PackTrial as PackTrial

_HOMES = {
    "InputError": "memdose_dosing.errors",
    "Ledger": "memdose_distill.session.ledger",
    "Library": "memdose.library",
    "MemdoseError": "memdose_dosing.errors",
    "Outcome": "memdose_dosing.records",
    "Pack": "memdose_dosing.pack",
    "PackTrial": "memdose_dosing.trial",
    "Task": "memdose_dosing.records",
    "calibrate": "memdose.calibration",
    "choose_dose": "memdose_dosing.calibration.verdict",
    "load_pack": "memdose_dosing.serving",
    "mine": "memdose.library",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> "Any":
    if name not in _HOMES:
        raise AttributeError(f"module 'memdose' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
