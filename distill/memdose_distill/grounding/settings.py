"""The thresholds of grounding."""

MAX_CHOICES = 8
"""An argument with more distinct values than this takes data, not one of a few choices."""
MAX_CHOICE_LENGTH = 24
"""A longer value is free text."""
MIN_CHOICE_SCENARIOS = 3
"""Scenarios that must pass a value before it is the tool's, and not a task's."""
MAX_NAME_WORDS = 3
"""An argument with more words is prose, and its words are not names."""
MAX_ANSWER_ITEM_WORDS = 2
"""An expected answer is a list of answers if no item has more words than this."""
RESTATEMENT_OVERLAP = 0.9
"""A lesson only restates a sentence of the prompt if they share this much of their words."""
MIN_SHARED_WORDS, MIN_SHARED_SHARE = 3, 0.5
"""Advice repeats an instruction if they share this many words, and this share of the shorter."""
MAX_INSTRUCTION_LENGTH = 600
"""Characters of one sentence in a result that are compared. This bounds the time for a lesson."""
