"""The thresholds of the experiments, each with its reason.

Those of the rule that chooses a dose are in `memdose_dosing.calibration.thresholds`.
"""

# Calibration

MAX_LOST_SHARE = 0.25
"""The share of scenarios that may be lost to errors. Beyond it, the rest is no fair sample."""
MIN_RECURRING_CRASHES = 3
"""One or two crashes may be chance. This many are the dose's fault, if `none` had no crash."""
CRASH_SIGNIFICANCE = 0.01
"""If `none` crashed too, a dose is blamed only for an excess that is this unlikely by chance."""
NAMES_IN_A_MESSAGE = 3
"""How many scenarios an error message gives as examples."""

# The effect of single guidelines

FALSE_DISCOVERY_RATE = 0.05
"""On average, at most this share of the guidelines called helpful or harmful have no effect."""
CLEAR_EFFECT_ERRORS = 2.5
"""An effect of this many standard errors is taken out of the other guidelines' noise.

Taking out a smaller one would add more noise than it removes.
"""

# Learning

FOLLOW_UPS_PER_TASK = 3
"""Episodes in one round to find which guideline broke a task. Halving eight takes three steps."""

# Live comparison

LIVE_ERROR_RATE = 0.05
"""The chance that an interval ever leaves out the truth, however often it is read."""
TYPICAL_GAIN = 0.1
"""The interval of a gain is narrowest about when a gain of this size is proven."""
TYPICAL_LOG_RATIO = 0.2
"""The same for the logarithm of the ratio of tokens."""
MAX_LOG_RATIO_WIDTH = 10.0
"""A wider interval would say nothing more, and its ends could overflow."""
MIN_RUNS_FOR_RATIO = 10
"""In each arm. Token counts have long tails, so fewer runs give an interval that is too narrow."""
SHARE_CHANGE_ERRORS = 4.0
"""Standard errors by which the held-out share must move. High, since every moment is tested."""
MIN_ARM_SHARE = 0.05
"""An arm with a smaller share of the runs gets a warning, since it may not be recorded whole."""
MISSING_OUTCOME_ERRORS = 2.5
"""Standard errors by which the arms' shares of missing outcomes may differ by chance."""
