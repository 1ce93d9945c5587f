"""The rule miner's thresholds. Evidence is counted in distinct scenarios unless it says otherwise.

After changing one under "Reading a run", raise `notes.NOTES`, so that stored runs are read again.
After changing one under "Comparing failed calls with working ones", raise `saved_work.WORK`.
"""

# Evidence for any rule

MIN_SCENARIOS = 2
"""One scenario may have a wrong expected answer, or values of its own."""
MIN_SCENARIOS_UNSTATED = 3
"""For what no error states, such as a habit or a constant. Two scenarios often agree by chance."""
MIN_TOOLS_FOR_HABIT = 4
"""A mistake that is made with this many tools is the agent's habit, and is expected with any."""
MIN_FAILURE_RATIO = 4
"""Breaking a rule must have failed this many times as often as it worked."""
MIN_FAILURE_RATIO_FOR_ORDER = 10
"""For "call A first" where no error says so. A step that is needed only at times is a recovery."""
MIN_KEPT_CALLS_RATIO = 3
"""Working calls that keep a usual rule, for each one that breaks it. This counts calls."""
MAX_CHANCE = 0.05
"""The usual level of significance, for a test of one thing."""

# Reading a run

MAX_DEPTH = 4
MAX_KEYS = 30
MAX_ITEMS = 10
"""How much of a nested argument is looked at. Further items repeat the form of the first ones."""
MAX_VALUE_LENGTH = 200
"""A longer string is prose or code, and only its length is kept."""
MAX_RESULT_SEARCHED = 200_000
"""Characters. After a longer result, no value is called made up, since it may stand in the rest."""
MAX_SHORT_RESULT = 200
"""Characters. A word or a date may stand in a longer result by chance, and not come from it."""
MAX_MESSAGE_LENGTH = 300
MAX_MESSAGE_FIELDS = 3
"""A longer result is data, and never an error without a flag."""
MAX_MESSAGES_IN_ERROR = 4
"""More lines than this, none about an argument, are a program's ordinary output."""
MAX_REQUEST_LENGTH = 400
MAX_STEMMED_LENGTH = 1000
MAX_FEEDBACK_LENGTH = 2000
MAX_COMMAND_WORDS = 16
MAX_WORD_LENGTH = 80
MAX_RESULT_FIELDS = 40
"""How much of each text is kept in a run's note, which is loaded by every mining."""
MAX_CHOICES = 24
"""A longer list of allowed values does not fit in a guideline."""
MIN_PROMPT_OVERLAP = 0.9
"""The system prompt already says an error if one of its sentences has this share of the words."""

# Errors and retries

FIX_WINDOW = 12
"""Calls after a failure in which its fix is looked for. Later calls belong to other work."""
RETRY_WINDOW = 4
"""Calls within which another call of the same tool counts as a retry."""
MIN_RETRIED_SHARE = 0.25
"""A message with no negative word is an error only if agents retried this share of its calls."""
MAX_OPERANDS_PER_SCENARIO = 1.25
"""A task names about one operand of a program, but uses several of its subcommands."""
SAMPLE_SIZE = 50
"""Calls of each sort that rules are proposed from. Rules are tested on every call."""
MAX_TWINS = 8
"""Working calls of the same scenario that are compared with a failure."""
MIN_OUTAGE_SHARE = 0.25
"""An error is an outage if a plain retry gets past this share of its failures."""
MIN_STATED_SHARE = 0.6
"""A limit or list that fewer of a tool's errors agree on changes from task to task."""
MAX_STATED_VARIANTS = 3
"""Different demands in words that one argument may have, before they count as tasks' own."""
MAX_FIX_CANDIDATES = 3
"""Ways past one error that are tested, the commonest first."""
MIN_FIX_RATIO = 3
"""A fix must have worked this many times as often as agents got past the error without it."""
MIN_NAME_MARGIN = 1.25
"""How far the tool that an invented name most likely means must lead the next one."""
MAX_CHANCE_OF_CHANGE = 0.002
"""For a tool to have changed where no error states a rule. Every error of every tool is tried."""

# Comparing failed calls with working ones

MOST = 0.7
"""The share of an error's failures that a constraint must explain to be its main cause."""
USUAL = 0.75
"""The share of right answers that must do a thing for it to be the usual way."""
NEARLY_ALL = 0.9
"""The share of working calls that must keep a constraint that no error states."""
MIN_AGREEMENT = 0.8
"""The share of calls that must agree on a unit, a source or a look-up."""
MAX_GROUPS = 50
MAX_POOLED_FAILURES = 300
"""With more kinds of error than `MAX_GROUPS`, those of one run are only examined together."""
MAX_RUNS_FOR_FIELDS = 300
"""Runs whose results are sampled for the form that a field usually has."""
MAX_VOCABULARY = 12
"""An argument with more distinct values holds data, not options."""
MAX_UNSEEN_SHARE = 0.125
"""A list of values is taken as complete if the next value has at most this chance of being new."""
CHANCE_FOR_FORM = (0.05, 0.01, 0.001)
CHANCE_FOR_ORDER = (0.02, 0.01, 0.001)
CHANCE_FOR_VALUES = (0.02, 0.005, 0.0002)
"""Levels of Fisher's test where a constraint explains all, most or only some of the failures.

Three scenarios a side can show no less than 0.05. Earlier calls and sets of values differ by
chance far more often than the form of a value does, so they need more.
"""

# Right answers

MAX_EXAMPLES = 2000
"""Right answers that procedures are proposed from. More would propose the same ones."""
MAX_EXAMPLE_REQUESTS = 500
"""Right answers that worked examples are taken from. Each request is a vector in the pack."""
MAX_CALLS_IN_EXAMPLE_TURN = 50
"""Later calls of a long turn are too far from its request to be retrieved by it."""
MAX_PROCEDURE_STEPS = 6
"""A longer list of calls is one task's solution."""
MIN_SCENARIOS_FOR_CUES = 5
"""Fewer do not show the words by which people ask for a tool."""
MIN_CUE_PRECISION = 0.75
"""The share of the requests with a guideline's cue words that must need its tools."""
MIN_CUE_RECALL = 0.25
"""The share of the requests that need its tools that the cue words must find."""
CUE_WORD_PENALTY = 0.7
"""Each further cue word multiplies the score by this, since it may fit the log by chance."""
MAX_CUE_CANDIDATES = 10
"""Words whose pairs and triples are tried."""
MIN_HABIT_SHARE = 0.2
MIN_SHARE_OVER_HABIT = 0.85
MAX_CHANCE_OF_HABIT = 0.005
"""A look-up in that share of all answers may be a habit. It belongs to a procedure only if nearly
all of the procedure's answers have it, and chance does not explain that."""
MAX_LAST_SHARE = 1 / 3
"""A tool that ends more of its answers than this is a goal, and not a preparation."""
MIN_SHARE_OF_ONE_SOURCE = 0.125
MIN_SOURCE_SHARE = 0.3
MIN_SHARE_OF_ONLY_SOURCES = 0.95
"""The share of the values that each look-up, and all of them, must have given to be named as the
source; and the share below which they are named only as examples."""
MIN_PROJECTS_FOR_COMMANDS = 4
"""A rule about a command stays with its own projects until this many have shown it."""

# Wording

MAX_REQUESTS = 8
"""Example requests, and error templates, that a lesson keeps for retrieval."""
MAX_WORDS_IN_ANSWER = 8
RECENT_TURNS = 4
"""A turn with so few words may only answer a question. The request is then a recent turn."""
MAX_NAMED_TOOLS = 4
"""A reader takes in no more names than this."""
MAX_QUOTE = 130
MAX_STATED_QUOTE = 220
"""Characters of an error: beside a rule, and where the error is the rule."""
MAX_SHOWN_VALUE = 60
"""A longer value or word of a command is left out of a guideline."""
