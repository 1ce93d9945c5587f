"""The thresholds of episodes, agents and environments, each with its reason.

The scripts in `inside/` folders run in another Python, so they keep their own. The limits of the
code agent's two prompts are part of each episode's key, and stand beside those prompts.
"""

# The runner

TRIES_PER_EPISODE = 3
"""A worker's failure is often chance, and seldom three times in a row."""
MAX_ERRORS_AT_START = 4
"""Errors in a row before any episode has worked. The fault is then in the set-up, not in a task."""
MAX_ERRORS_IN_A_ROW = 12
"""The same after some have worked. The provider of a user's agent may have gone down."""

# The code agent

CHARS_PER_TOKEN = 3
"""Code and JSON take more tokens than prose, and a count that is too low ends the episode."""
TOKENS_PER_MESSAGE = 5
"""What a chat template adds around each message."""
TRIM_STEPS = 4
"""Room is made a quarter of the context at a time, since each edit spoils the provider's cache."""
SHRINK_AFTER_OVERFLOW = 0.6
"""The share of the conversation to keep after the provider has refused it as too long."""
MIN_OUTPUT_CHARS = 200
"""The latest output keeps at least this much, which is enough for an error message."""
MAX_CLOSING_FENCES = 12
"""Possible ends that are tried for one code block. Each try parses the block again."""

# The tool-calling agent

NATIVE_REPLY_TOKENS = 2000
"""Enough for several tool calls and some prose."""
GRAMMAR_REPLY_TOKENS = 300
"""Enough for one tool call, which is all that the grammar allows."""

# AppWorld

STEP_TIMEOUT_SECONDS = 100
"""AppWorld's own default for one block of code."""
WORKER_GRACE_SECONDS = 60
"""A worker that is silent this long after the step's timeout has hung."""
SERVER_START_SECONDS = 600
"""Loading takes about ten seconds, but far longer on a busy machine or a network disk."""
SERVER_STOP_SECONDS = 20
"""Time for the server to end its workers and remove its folder, before it is killed."""
LONG_EPISODE_GUESS = 18, 120, 500
"""Steps, tokens of a reply and tokens of an output, for an estimate before any episode has run.
That comes to about 110,000 tokens, the lowest figure published for the official tasks."""
SHORT_EPISODE_GUESS = 4, 60, 200
"""The same for a practice task in which the agent is already signed in."""

# BFCL

STEPS_PER_TURN = 20
"""The leaderboard's limit."""
LOCAL_STEPS_PER_TURN = 10
"""A local model is slow, and no reference solution makes more than seven calls in a turn."""
TURN_GUESS = 3, 40, 80
"""Replies in a turn, tokens of a reply and tokens of a result, for a first estimate."""

# A user's own agent

EPISODE_TIMEOUT_SECONDS = 600.0
"""Long enough for dozens of calls to a slow model."""
BUDGET_HEADROOM = 2
"""A running episode is counted at this many times the most expensive one so far."""
TOKENS_THAT_FIT_ANY_MODEL = 2000
"""Below this, litellm's table of context sizes is not worth the seconds that it takes to load."""
MAX_RESULT_BYTES = 64 * 2**20
"""Of a command's last line, which holds a whole conversation."""
MAX_REPORTED_NUMBER = 1e15
"""A larger count of tokens or dollars is a bug in the agent, and would overflow sums."""
MIN_GUIDELINE_LINE_CHARS = 20
"""A shorter line of the guidelines, such as a heading, could be the agent's own by chance."""
MAX_FOLDER_FILES = 20_000
"""Of an agent whose whole folder is tracked. More suggests that the folder is not the agent's."""
MAX_HASHED_BYTES = 64 * 2**20
"""A larger file, such as a model's weights, is recognised by its size and time of change."""
MAX_REACHABLE_OBJECTS = 20_000
"""Objects visited in the search for a function's values, nearest first, so that it stays quick."""
MAX_LIBRARY_DEPTH = 5
"""How deep a prompt is looked for inside an installed package's object."""

# Error messages

STDERR_BYTES = 16_000
"""The end of a failed agent's standard error that is kept and redacted."""
QUOTED_CHARS = 600
"""The part of that which a message shows: about the last frame of a traceback."""
CAUSE_CHARS = 300
"""The part of a worker's or installer's last line that a message shows."""

# Ray

CLUSTER_CONNECT_SECONDS = 10
"""Ray itself would keep trying a dead address for minutes."""
