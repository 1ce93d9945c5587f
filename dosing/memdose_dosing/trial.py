"""Trying a new pack on a share of live conversations, against the pack in use."""

import re
from typing import NamedTuple

from memdose_dosing.dose import held_out
from memdose_dosing.errors import InputError
from memdose_dosing.pack import Pack

_LABEL = re.compile(r"trial:(\w+):(\w+):(old|new)")


class TrialArm(NamedTuple):
    """What a run's label says: the fingerprints of both packs, and which of them it got."""

    old: str
    new: str
    got_new: bool

    @property
    def pack(self) -> str:
        return self.new if self.got_new else self.old


def trial_arm(label: str) -> TrialArm | None:
    """Read the label that `PackTrial.assign` gave a run. A plain fingerprint gives `None`."""
    found = _LABEL.fullmatch(label)
    return TrialArm(found[1], found[2], found[3] == "new") if found else None


class PackTrial:
    """Divides conversations at random between two packs, so that `status` can compare them.

        trial = PackTrial(load_pack("pack.json", follow=True), load_pack("next.json", follow=True))
        pack, label = trial.assign(conversation_id)
        dose = pack.assign(conversation_id, model)
        library.record(messages, run_id=conversation_id, model=model, dose=dose, pack=label)

    Args:
        in_use: The pack that the service has now.
        new: The pack to try.
        share: The share of conversations that get the new pack.
    """

    def __init__(self, in_use: Pack, new: Pack, share: float = 0.5) -> None:
        if not isinstance(share, int | float) or not 0 < share < 1:
            raise InputError(f"A trial's share is between 0 and 1, such as 0.5, and not {share!r}.")
        self._in_use, self._new, self._share = in_use, new, share

    def assign(self, conversation_id: object) -> tuple[Pack, str]:
        """Choose the pack for a conversation.

        An id stays on its side for as long as the two packs stay the same. The choice does not
        depend on the holdout or on earlier trials. Two packs with the same guidelines are no trial.

        Returns:
            The pack, and the label to record as the run's `pack`.
        """
        if conversation_id is None or conversation_id == "":
            raise InputError("A trial needs the conversation's id, and was given none.")
        old, new = self._in_use.newest(), self._new.newest()
        if old.fingerprint == new.fingerprint:
            return old, old.fingerprint
        trial = f"trial:{old.fingerprint}:{new.fingerprint}"
        if held_out(f"{trial}:{conversation_id}", self._share):
            return new, f"{trial}:new"
        return old, f"{trial}:old"
