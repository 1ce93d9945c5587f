"""Mine guidelines from an agent's runs, calibrate the dose for each model, and export them.

These names are the whole public Python interface. Each is imported on first use, so that an agent
which only loads a pack pays for nothing else.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distill.session.ledger import Ledger as Ledger
    from dosing.errors import InputError as InputError
    from dosing.errors import MemdoseError as MemdoseError
    from dosing.packs.live import load_pack as load_pack
    from dosing.packs.pack import Pack as Pack
    from dosing.calibration.verdict import choose_dose as choose_dose
    from dosing.task import Outcome as Outcome
    from dosing.task import Task as Task
    from memdose.calibration import calibrate as calibrate
    from memdose.library import Library as Library
    from memdose.library import mine as mine

_HOMES = {
    "InputError": "dosing.errors",
    "Ledger": "distill.session.ledger",
    "Library": "memdose.library",
    "MemdoseError": "dosing.errors",
    "Outcome": "dosing.task",
    "Pack": "dosing.packs.pack",
    "Task": "dosing.task",
    "calibrate": "memdose.calibration",
    "choose_dose": "dosing.calibration.verdict",
    "load_pack": "dosing.packs.live",
    "mine": "memdose.library",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'memdose' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
