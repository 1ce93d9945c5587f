"""Which runs count as work on one project."""

import os
import re
from pathlib import Path

from memdose_distill.records import Run
from memdose_dosing.repository import find_checkout

_WORKTREE = re.compile(r"(?<=.)[/\\]\.(?:\w+[/\\])?worktrees[/\\].*")


def project_of(run: Run) -> str:
    """Return a run's project, so that one repository is one project.

    If the run's folder is on this machine, git's files say which repository it belongs to.
    Otherwise only a worktree that is kept inside its repository can be told, by its path.
    """
    is_here = run.from_owner and Path(run.project).is_absolute() and os.access(run.project, os.R_OK)
    if is_here and (checkout := find_checkout(run.project)):
        return checkout.name()
    in_home = re.match(r"(?:~|/root|(?:\w:)?[/\\](?:home|Users)[/\\][^/\\]+)[/\\]\.", run.project)
    project = run.project if in_home else _WORKTREE.sub("", run.project)
    return project[0].upper() + project[1:] if project[1:2] == ":" else project  # a Windows drive
