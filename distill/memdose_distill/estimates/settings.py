"""The thresholds for estimating outcomes. None depends on which answers of a test were right, since
a threshold that is chosen so makes the stated accuracy too high."""

# How many known outcomes it takes

MIN_KNOWN = 40
"""With fewer, the test of accuracy rests on about a dozen runs, and says almost nothing."""
MIN_OF_EACH = 8
"""Passed runs, and failed runs. Every fold needs several of both to learn from."""
MIN_SCENARIOS = 8
"""With fewer, a classifier learns which scenarios fail, and not what a failure looks like."""
MIN_KNOWN_PER_AGENT = 10
"""An accuracy that was measured on one agent or environment says nothing about another."""
MAX_KNOWN = 2000
"""The most that the classifier learns from. More would slow the test, and change little."""

# The classifier

SURE_PROBABILITY = 0.8
"""A run gets an estimate if one outcome is at least this likely."""
MIN_DECIDED_SHARE = 0.25
"""With few labels, few runs reach that. The bar is then lowered until this share of the known runs
would reach it. It is less than `MIN_TESTED_SHARE`, so the test covers the lower bar."""
MIN_PROBABILITY = 0.65
"""The bar is never lower than this."""
REGULARISATION = 1.0
"""scikit-learn's `C`. At 2 it was too sure of itself, on two public logs."""
MEASURE_WEIGHT = 0.2
AGREEMENT_WEIGHT = 0.3
"""The scales of the numbers, beside each group of words at 1. Words told most in long
conversations, and agreement between runs in short tasks."""
MAX_WORDS = 20_000
"""The size of the vocabulary, which bounds memory."""
STEP_CHARACTERS = 2000
"""How much of each step's text is read. A long result would drown out the rest of its run."""
LAST_STEPS = 3
"""The end of a run is described on its own too: usually the last call, the reply and the answer."""

# The test

FOLDS = 10
REPEATS = 3
"""Each repeat deals the scenarios into other folds, so that one lucky deal counts for less."""
MIN_TESTED_SHARE = 1 / 3
"""The test covers at least this share of the known runs, the surest first. The runs that this
adds are harder than those that get an estimate, so the figure is steadier and errs low."""
MIN_TESTED = 10
"""The fewest answers from which an accuracy is stated."""
STATED_Z = 1.28
"""The stated accuracy is this many standard errors low, as in a one-sided 90% bound. A test
that is passed was often lucky, and its own figure was up to 11 points too high on a public log."""
MIN_ACCURACY = 0.7
"""If the test gives less, nothing is estimated: every third estimate would mislead the miners."""
MAX_P_VALUE = 0.05
"""The classifier must rank passed runs above failed ones better than luck would. Otherwise a log
with nothing to learn now and then passes the test, with an accuracy that is far too high."""

# An LLM

MAX_RUNS_TO_TEST_MODEL = 100
"""Known runs that a model is paid to judge, which measures it to within about ten points."""
MAX_PROMPT_TOKENS = 8000
"""For one run, or less if the model's context is smaller."""
REPLY_TOKENS = 300
TYPICAL_REPLY_TOKENS = 100
"""For the estimate of the cost."""
STEP_WIDTHS = (2000, 1000, 500, 250, 120)
"""Characters of each step that are shown. The first width at which the run fits is used."""
MAX_FAILURES_BEFORE_A_SUCCESS = 5
"""A model that fails this often before it has answered once is not asked any more."""
