"""The defaults, priors and thresholds of calibration, each with its reason.

After a change here, run `scripts/bench/simulation.py`. Never tune on its `--put-aside` worlds.
"""

from dataclasses import dataclass

# Defaults that a user can change

MARGIN = 0.03
"""A cheaper dose wins if its pass rate is within this of the best."""
CONFIDENCE = 0.85
"""The confidence of a conclusive verdict. A few hundred tasks seldom support more."""
MAX_CONFIDENCE = 0.99
"""No more than this is asked for or stated, because the model is approximate."""

# Priors for the true gains


@dataclass(frozen=True, slots=True)
class GainPrior:
    """A normal distribution for each dose's gain over the smallest dose.

    The unit is sqrt(p(1-p)) at the pass rate p, because there is less room for a gain near 0 and 1.
    At a pass rate of one half, 0.06 is three points.
    """

    mean: float
    deviation: float
    correlation: float = 0.5
    """Between two doses' gains. At 0.5, any two doses differ as much as one does from the first."""


PRIORS: tuple[dict[GainPrior, float], ...] = (
    {GainPrior(0.06, 0.12, correlation=0.0): 1.0},
    {GainPrior(0.06, 0.12): 1.0},
    {GainPrior(0.0, 0.02): 0.5, GainPrior(0.25, 0.4): 0.4, GainPrior(0.2, 0.9): 0.1},
)
"""Three mixtures. The stated confidence is the lowest that any of them gives.

The first two describe the hard case: gains are centred on the default margin, and vary by twice
that margin. They guard against stopping at a cheap dose too soon, whether the doses' gains are
unrelated or move together. In the third, the doses work alike half of the time, and otherwise
differ widely. It guards against taking luck for a gain.
"""

# Priors for the noise

NOISE_VARIANCE = 0.9
"""The variance of the difference between two doses on one task, in units of p(1-p).

Independent outcomes would give 2. Pairing removes about half, because tasks differ in difficulty.
"""
NOISE_VARIANCE_WEIGHT = 5
"""How many tasks that guess is worth. It keeps a few ties from looking like no noise at all."""
WITHIN_SCENARIO_CORRELATION = 0.2
"""The correlation of that difference between the variants of a scenario.

Independent variants would give 0, and WorkBench's results give about 0.25.
"""
WITHIN_SCENARIO_CORRELATION_WEIGHT = 10
"""How many pairs of variants that guess is worth. It is low, because task sets differ widely."""
MIN_NOISE_SHARE = 1 / 50
"""No contrast of doses has less than this share of the mean noise, so the matrix has an inverse."""
DRAWS = 256
"""Draws from each normal part of the posterior. They give a chance to within about 0.01."""

# Partial credit

CREDIT_BIAS = 0.03
"""How far a gain in credit may be from the gain in passes, unless the data show more."""
MIN_CREDIT_BENEFIT = 0.1
"""Credit is used only if it removes this share of the variance. Less is not worth its bias."""
MIN_DIFFICULTY_CORRELATION = 0.25
"""The doses must agree this well on which tasks are hard, or credit cannot be scaled to passes."""
MIN_CREDIT_PER_PASS = 0.15
"""Credit that rises less than this with a pass would be mostly noise after scaling."""

# The schedule

MIN_SCENARIOS = 8
"""With fewer, the noise cannot be estimated: no dose is paused and no verdict is conclusive."""
MIN_FIRST_ROUND_TASKS = 24
"""With fewer, the normal approximation to a difference in passes is poor."""
ROUND_GROWTH = 1.1
"""Each round adds a tenth, so at most that share of the work is done after it could have ended."""
SGC_AFTER_TASKS = 64
"""A few scenarios are completed by this many tasks, so that an early stop has an SGC."""
MAX_TASKS_FOR_SGC = 16
"""The most tasks spent on that. It completes eight scenarios of three variants."""

# Pausing and stopping

PAUSE_BELOW = 0.1
"""A dose is paused while the chance that it affects the choice is below this."""
PAUSE_BELOW_RIVAL_SHARE = 0.25
"""It is also paused below this share of the main rival's chance: episodes help more there."""
MAX_WORK_FOR_PROOF = 1.15
"""After the choice is made, the work may grow by this factor to prove a gain or rule one out."""
MAX_WORK_FOR_PROOF_IF_TIED = 3.0
"""The same where the doses have agreed on every task, because the forecast is then reliable."""
TIED_FORECAST_ALLOWANCE = 1.2
"""With ties alone, an interval shrinks as 1/n. The forecast adds a fifth for a few differences."""
MIN_IDENTICAL_REPEATS = 20
"""After this many repeats that all came out the same, the agent counts as deterministic."""
CHEAPER_TAIL = 0.05
"""A larger dose counts as cheaper only if a one-sided test at this level shows it."""

# The verdict

TAIL = 0.025
"""The chance of error on each side of a 95% interval."""
MAX_EXACT_SCENARIOS = 400
"""Beyond this many scenarios that differ, the sign-flip test uses its normal approximation."""
FLOOR_TGC = 10.0
"""A model is at the floor if no dose takes its TGC to this. It then solves too little to judge."""
USEFUL_GAIN = 6.0
"""A model is saturated if a gain of this many points is ruled out. It is twice the margin."""
FORECAST_POWER = 0.75
"""The forecast of more scenarios aims to settle the choice with this chance."""
MIN_FORECAST_GROWTH = 1.5
"""A forecast asks for at least this many times the data, since a little more seldom helps."""
