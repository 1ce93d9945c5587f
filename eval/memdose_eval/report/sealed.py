"""Which episodes may be shown one by one."""

from memdose_distill.episode import Episode
from memdose_eval.environments.registry import saved_environment


def is_sealed(episode: Episode) -> bool:
    known = saved_environment(episode.environment)
    return known is not None and episode.split in known.sealed
