"""Which episodes may be shown one by one."""

from distill.episode import Episode
from memdose_eval.environments.table import recorded


def is_sealed(episode: Episode) -> bool:
    known = recorded(episode.environment)
    return known is not None and episode.split in known.sealed
