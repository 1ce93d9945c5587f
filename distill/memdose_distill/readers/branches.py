"""A session whose lines name their parents is a tree. Only one path through it stands."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Node:
    id: str
    parent: str | None
    """`""` for a root, and `None` where the line does not say."""
    role: Literal["prompt", "rewind", "spoken", "other"]
    """A `prompt` is a request that the person typed."""


def rewound(nodes: Sequence[Node]) -> set[int]:
    """The places of the lines that the person went back over.

    Parallel calls and retries branch too, so only a branch that opens with a prompt, or that the
    log calls a rewind, ends those that grew from the same point before it.
    """
    places: dict[str, int] = {}
    dead: set[int] = set()
    last_with_parent = -1
    for at, node in enumerate(nodes):
        if (
            node.role in ("prompt", "rewind")
            and (anchor := _anchor(node, nodes, places)) is not None
        ):
            since = range(anchor + 1, at)
            starts = (n for n in since if node.role == "rewind" or nodes[n].role == "prompt")
            undone = range(next(starts, at), at)
            # Some writers leave every parent blank, which is no sign of going back.
            if last_with_parent in undone or anchor >= 0:
                dead.update(undone)
            while anchor in dead:  # the person came back to a branch that they had left
                dead.remove(anchor)
                anchor = places.get(nodes[anchor].parent or "", -1)
        places[node.id] = at
        last_with_parent = at if node.parent else last_with_parent
    return dead


def _anchor(node: Node, nodes: Sequence[Node], places: dict[str, int]) -> int | None:
    """The place of the message that this one follows: -1 for none, and `None` if unknown."""
    for _ in nodes:
        if not node.parent:
            return None if node.parent is None else -1
        if (at := places.get(node.parent)) is None:
            return None
        if (node := nodes[at]).role != "other":
            return at
    return None
