"""The library and the dose that a hook works from."""

from memdose.integrations.coding_agents.state import Conversation, Place
from memdose_distill.library.database import FILE, Database
from memdose_distill.library.store import Store
from memdose_dosing.pack import Pack
from memdose_dosing.scope import prescription_for
from memdose_dosing.selector import ResolvedDose

DOSE = "curated:budget=3000,recall=turn,checks=on"
"""For a model with no prescription. The budget is for a whole conversation, and these are long.
Mined checks run too: daily work gives no outcomes to calibrate them on, and each has passed its
replay on this user's own conversations."""

_WAIT = 0.5
"""Seconds. A reader waits only for a program that has locked the whole file."""


def open_library(place: Place) -> Store | None:
    """Open the project's library, if it has one yet."""
    if not (place.library / FILE).exists():
        return None
    return Store(place.library, Database(place.library, create=False, wait=_WAIT))


def resolve(pack: Pack, place: Place, conversation: Conversation, dose: str | None) -> ResolvedDose:
    """Work out the dose: the one that is set, or the model's prescription, or `DOSE`."""
    model = conversation.model or None
    if not (dose or prescription_for(pack.prescriptions, model)):
        dose = DOSE
    return pack.resolve(model, dose, place.scope)
