"""The thresholds of the teacher. Sizes are in characters, unless the name says tokens."""

from enum import IntEnum

# The job

MAX_FAILURES_BEFORE_A_SUCCESS = 20
"""If this many tasks fail before any works, the model is unsuitable, and the rest are not sent."""
MAX_REPLY_TOKENS = 900
"""Enough for the four lessons that a reply may hold."""
MAX_REPLY_SHARE = 0.25
"""The part of a small context window that the reply may take."""
TYPICAL_REPLY_TOKENS = 300
"""Assumed by cost estimates: about three lessons."""
MAX_PROMPT_HALVINGS = 3
"""How often a prompt that the provider finds too long is halved. An eighth holds little."""
MAX_PROPOSAL_LENGTH = 1280
"""Four times what the schema allows. A longer text is an essay, and not one piece of advice."""

# The size of a prompt

MIN_CONTEXT_TOKENS = 2048
"""A smaller context window cannot hold the instructions, a run and a reply."""
MIN_RUNS_TOKENS = 512
"""What must be left for the runs beside a saved program's instructions and demonstrations."""
CHARACTERS_PER_TOKEN = 2.8
"""Logs are denser than prose."""
DEFAULT_PROMPT_SIZE = 56_000
"""The limit if the context window is unknown. That is 20,000 tokens, which most models take."""
MAX_PROMPT_SIZE = 200_000
"""Bounds the cost of one task, however large the context window is."""
TARGET_RUNS_SIZE = 6_500
"""The usual size of a task's runs. More is spent only on steps that the prompt must not lack."""
SHORT_RUN_STEPS, SIZE_PER_EXTRA_STEP = 60, 400
"""The target grows for each step of the longest run beyond that many, so that none is lost."""
FEW_RUNS, FEW_RUNS_SHARE = 2, 0.25
"""With so few runs, any detail may explain a failure, so they get this much of the prompt."""
MAX_INSTRUCTIONS_SIZE, MAX_INSTRUCTIONS_SHARE = 7_000, 0.4
"""For the agent's instructions. The teacher needs them to see which one the agent broke."""
INSTRUCTIONS_OUTLINE_SIZE = 1_500
"""For the agent's instructions if nothing went wrong, since none then has to be looked up."""
MAX_TOOL_LIST_SIZE, MAX_TOOL_LIST_SHARE = 1_500, 0.1
"""For the names of the tools that the runs did not use."""

# The steps in a prompt


class Priority(IntEnum):
    """Why a step is shown. If the prompt is too long, steps with a higher number go first."""

    START_OR_END = 0
    ERROR = 1  # One error of each kind, and its fix.
    DIVERGENCE = 2  # Where two compared runs first make different calls.
    USER = 3
    CALL = 4
    AGENT = 5
    OPTIONAL = 6  # The conversation of a failed run other than the two that are compared.


STEP_WIDTH = {
    Priority.START_OR_END: 260,
    Priority.ERROR: 700,
    Priority.DIVERGENCE: 240,
    Priority.USER: 200,
    Priority.CALL: 130,
    Priority.AGENT: 80,
    Priority.OPTIONAL: 80,
}
"""The size of a step's text, and again of its arguments, at scale 1. Errors teach the most."""
VERDICT_WIDTH = 400
"""The unit of size, at scale 1, for a run's feedback and for what was expected of it."""
MIN_ERROR_WIDTH = 160
"""An error keeps about one sentence at any scale."""
WIDE_SCALES = (100, 30, 12, 8, 5, 3.5, 2.5, 2)
"""Multiples of the widths above. Optional steps are shown only if one of these fits."""
SCALES = (*WIDE_SCALES, 1.6, 1.3, 1)
"""The largest that fits is used."""
SMALL_SCALE, SMALLEST_SCALE = 0.7, 0.3
"""For a context window that is too small. At these, even a list is cut to its two ends."""
MAX_COMPARED_RUNS = 12
"""Of the passes, and of the failures. Every pair is compared, so the work is quadratic."""
SAME_CALL_LOOKBACK, SIMILAR_RESULT_LOOKBACK = 200, 20
"""How many calls back a line may refer to. They keep the work linear in a run's length."""

# Shortening values

MAX_PARSED_SIZE = 200_000
"""A longer result is treated as text and not as JSON, which bounds the time for one step."""
MAX_JSON_DEPTH = 6
"""Anything deeper is treated as text, because the work doubles with each level."""
MIN_VALUE_WIDTH = 24
"""What each value or list item keeps however many there are: enough for an id or a name."""
MAX_LIST_ITEMS = 200
"""Later items are only counted, unless the agent used them."""
USED_ITEM_WIDTH = 240
"""For an item or a line that holds a value which the agent went on to use."""
MAX_ITEMS_PER_USED_VALUE, MAX_USED_VALUES = 2, 4
"""A value in more items than that identifies none of them. Only the rarest few values count."""
MIN_UNCHANGED_FIELDS = 4
"""With fewer fields in common, referring to an earlier result saves nothing."""

# Lessons

MIN_SHARED_WORDS, MIN_SHARED_SHARE = 2, 0.5
"""A lesson repeats a sentence if they share this many words, and this share of the shorter one."""
