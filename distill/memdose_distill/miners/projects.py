"""Which runs count as work on one project."""

import re

from memdose_distill.records import Run

_WORKTREE = re.compile(r"(?<=.)[/\\]\.(?:\w+[/\\])?worktrees[/\\].*")


def project_of(run: Run) -> str:
    """Return a run's project. A worktree that is kept inside its repository is that repository."""
    in_home = re.match(r"(?:~|/root|(?:\w:)?[/\\](?:home|Users)[/\\][^/\\]+)[/\\]\.", run.project)
    return run.project if in_home else _WORKTREE.sub("", run.project)
