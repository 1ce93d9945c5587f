"""Every threshold and weight that decides what a curated dose holds."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Tuning:
    core_support: int = 3
    """Scenarios that must speak for a guideline before every task pays for it."""
    core_confidence: float = 0.6

    source_task_share: float = 0.6
    """How much of `meaning` comes from the nearest source task, where that is the closer one."""
    unaided_push: float = 2.0
    """The lead of a task that needed no guideline, times this, is taken off `meaning`."""
    words_share: float = 0.3
    """How much of relevance comes from shared words; the rest is meaning."""
    words_half: float = 2.0
    """Sharing this many words that no other guideline has makes `words` 0.5."""
    confidence_share: float = 0.15
    """The part of its score that a guideline with no confidence loses."""
    named_bonus: float = 1.0
    """Added when the query holds an identifier that only this guideline has; less if others do."""
    number_boost: float = 0.6
    """Likewise for a number, as a factor above the floor: a shared year makes nothing relevant."""

    floor: float = 0.25
    """A guideline that scores less is not retrieved."""
    words_floor: float = 0.25
    """The floor where there is no embedding model."""
    relative_cut: float = 0.85
    """Nor is one that scores less than this share of the best."""
    named_enough: float = 0.5
    """The relative cut spares a guideline that the query names by an identifier this rare."""
    sibling_cut: float = 0.15
    """The share that is enough for another rule about the best match's tool."""
    sibling_limit: int = 8
    """A tool with more rules than this, such as a shell, does not tie them together."""

    request_floor: float = 0.55
    """The least similarity to its source tasks, for a guideline that is `by_request`."""
    cued_floor: float = 0.25
    uncued_floor: float = 0.7
    """The same for a guideline with cues, where the request has them all, and where it does not."""
    heeds_cues: bool = False
    """A standing rule with cues needs `cued_floor` with them all, and `request_floor` without."""
    like_enough: float | None = None
    """A similarity to its source tasks that takes any other guideline over `floor`."""
    request_neighbours: int = 3
    """Similarity to a request is the mean cosine to this many source tasks."""
    request_alone: float = 0.2
    """The nearest source task counts alone if its cosine, minus this, is higher than that mean."""

    example_voters: int = 5
    example_votes: int = 4
    example_floor: float = 0.4
    """A worked example is given if this many of the nearest past requests had its subtask, each
    with at least this cosine."""

    template_words: int = 3
    """The words that an error's template needs to be recognised when the tool is unknown."""
    error_reserve: float = 1 / 3
    """The share of the budget that later requests leave, since advice after an error is surer."""
    remark_words: int = 3
    """A message with no more content words than this may be a remark on the one before it."""

    repeat_meaning: float = 0.9
    repeat_words: float = 0.8
    """Two guidelines with the same specifics are repeats at this cosine, or this word overlap."""


TUNING = Tuning()
TURN_TUNING = Tuning(floor=0.35, words_floor=0.4, sibling_limit=0, like_enough=0.5, heeds_cues=True)
"""Every turn is a query, and most need nothing."""
