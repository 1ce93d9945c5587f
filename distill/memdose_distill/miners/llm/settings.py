"""The thresholds of the teacher. Sizes are in characters, unless the name says tokens."""

from enum import IntEnum

# The job

MAX_FAILURES_BEFORE_A_SUCCESS = 20
"""If this many tasks fail before any works, the model is unsuitable, and the rest are not sent."""
MAX_REPLY_TOKENS = 2000
"""Enough for the six diagnoses, and the four lessons with checks, that a reply may hold."""
MAX_REPLY_SHARE = 0.25
"""The part of a small context window that the reply may take."""
TYPICAL_REPLY_TOKENS = 600
"""Assumed by cost estimates: about two diagnoses, and two lessons with checks."""
MAX_PROMPT_HALVINGS = 3
"""How often a prompt that the provider finds too long is halved. An eighth holds little."""
MAX_PROPOSAL_LENGTH = 1280
"""Four times what the schema allows. A longer text is an essay, and not one piece of advice."""
MAX_CHECK_LENGTH = 900
"""Enough for five tests."""
MAX_NOTE_LENGTH = 200
"""For a list of tasks' names in a message."""
METRIC_SCORES = {"holds": 1.0, "untested": 0.25, "contradicted": 0.0}
"""What an optimiser gets for a lesson. An untested one may be true, but is seldom delivered."""

# The size of a prompt

MIN_CONTEXT_TOKENS = 4096
"""A smaller context window cannot hold the instructions, a run and a reply."""
MIN_RUNS_TOKENS = 512
"""What must be left for the runs beside a saved program's instructions and demonstrations."""
CHARACTERS_PER_TOKEN = 2.8
"""Logs are denser than prose."""
DEFAULT_PROMPT_SIZE = 56_000
"""The limit if the context window is unknown. That is 20,000 tokens, which most models take."""
MAX_PROMPT_SIZE = 200_000
"""Bounds the cost of one task, however large the context window is."""
TARGET_RUNS_SIZE = 9_000
"""The usual size of a task's runs. More is spent to show every step of every failed run."""
FLAWLESS_RUNS_SIZE = 3_000
"""The same if every run passed with no error. Such runs can only show wasted calls."""
SHORT_RUN_STEPS, SIZE_PER_EXTRA_STEP = 60, 400
"""The target grows for each step of the longest run beyond that many, so that none is lost."""
FEW_RUNS, FEW_RUNS_SHARE = 2, 0.25
"""With so few runs, any detail may explain a failure, so they get this much of the prompt."""
MAX_INSTRUCTIONS_SIZE, MAX_INSTRUCTIONS_SHARE = 24_000, 0.4
"""For the agent's instructions. The teacher needs them to see which one the agent broke."""
INSTRUCTIONS_OUTLINE_SIZE = 600
"""For the agent's instructions if nothing went wrong, since none then has to be looked up."""
MAX_TOOL_LIST_SIZE, MAX_TOOL_LIST_SHARE = 1_500, 0.1
"""For the names of the tools that the runs did not use."""
MAX_GUIDELINES_SIZE, MAX_GUIDELINES_SHARE = 1_500, 0.1
"""For the existing guidelines that are nearest to the task: about six."""

# The steps in a prompt


class Priority(IntEnum):
    """Why a step is shown. If the prompt is too long, steps with a higher number go first."""

    START_OR_END = 0
    ERROR = 1  # One error of each kind, and its fix.
    DIVERGENCE = 2  # Where two compared runs first make different calls.
    USER = 3
    CALL = 4
    AGENT = 5
    CONTRAST = 6  # A step of a passing run that is shown beside a failed one.


STEP_WIDTH = {"user": 500, "call": 750, "agent": 260}
"""The size of a step's text, and again of its arguments, at scale 1. A user's message and one
record fit whole. What the agent says mostly repeats the results."""
MIN_STEP_WIDTH = {Priority.START_OR_END: 400, Priority.ERROR: 750}
"""Steps of these priorities get at least this much, at scale 1. Errors teach the most."""
CONTRAST_SHARE = 0.5
"""Of the widths above, for a passing run beside a failed one."""
VERDICT_WIDTH = 400
"""The unit of size, at scale 1, for a run's feedback and for what was expected of it."""
MIN_ERROR_WIDTH = 160
"""An error keeps about one sentence at any scale."""
SCALES = (100, 30, 12, 8, 5, 3.5, 2.5, 2, 1.6, 1.3, 1)
"""Multiples of the widths above. The largest that fits the target is used."""
SMALL_SCALES = (0.7, 0.5, 0.3, 0.15)
"""For a context window that is too small, before any step is left out. Lists are cut too."""
MIN_READABLE_SCALE = 0.5
"""Below this, a task's failed runs are divided among several prompts."""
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
MAX_OBJECT_RECORDS = 12
"""An object with more records than this is written like a list, which can leave some out."""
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
