"""One git repository is one project, whichever of its folders and worktrees the work is done in.

A hook runs this before every tool call, so it reads git's files with `os` alone: starting git, or
importing `pathlib`, would cost more than the rest of that hook.
"""

import os

NAME_FILE = "memdose-project"
"""In a repository's git folder: its name as a project. It stays when the folder is renamed."""


class Checkout:
    """A repository's main checkout, or one of its linked worktrees.

    Attributes:
        root: The checkout's top folder.
        git: The git folder that all the checkouts of the repository share.
        main: The top folder of the main checkout. A bare repository has only its git folder.
    """

    def __init__(self, root: str, git: str) -> None:
        self.root, self.git = root, git
        self.main = os.path.dirname(git) if os.path.basename(git) == ".git" else git

    def name(self) -> str:
        """Return the project's name: the path at which memdose first met the repository."""
        return _first_line(os.path.join(self.git, NAME_FILE)) or self.main

    def roots(self) -> list[str]:
        """List the top folder of each checkout that exists, the main one first."""
        folder = os.path.join(self.git, "worktrees")
        names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
        linked = (_follow(os.path.join(folder, name, "gitdir")) for name in names)
        marks = [os.path.join(self.main, ".git"), *linked]
        return [os.path.dirname(mark) for mark in marks if os.path.exists(mark)]


def find_checkout(start: "str | os.PathLike[str]") -> Checkout | None:
    """Find the checkout that holds a folder. The folder need not exist any more.

    A submodule belongs to the repository around it. A repository in the home folder, or in one
    where anyone may leave a file, does not claim the folders below it.
    """
    folder = first = os.path.realpath(start)
    while True:
        mark = os.path.join(folder, ".git")
        if os.path.exists(mark) and (folder == first or not _holds_many_projects(folder)):
            git = mark if os.path.isdir(mark) else _shared_git_folder(mark)
            if git:
                return Checkout(folder, git)
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)


def _holds_many_projects(folder: str) -> bool:
    sticky = os.stat(folder).st_mode & 0o1000  # as /tmp is
    return bool(sticky) or folder == os.path.realpath(os.path.expanduser("~"))


def _shared_git_folder(mark: str) -> str:
    """Follow a worktree's `.git` file. A submodule's leads to no `commondir`."""
    own = _follow(mark)
    return own and _follow(os.path.join(own, "commondir"))


def _follow(file: str) -> str:
    """Return the path that one of git's one-line files names, or "" if there is none."""
    named = _first_line(file).removeprefix("gitdir: ")
    return named and os.path.normpath(os.path.join(os.path.dirname(file), named))


def _first_line(file: str) -> str:
    try:
        with open(file, "rb") as opened:
            return os.fsdecode(opened.readline()).strip()
    except OSError:
        return ""
