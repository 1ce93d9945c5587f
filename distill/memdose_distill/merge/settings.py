"""The thresholds of merging. A *term* is a word that carries meaning, in its stemmed form.

Where code decides alone, the limits are strict: a wrong merge loses advice, and a missed one
only costs tokens.
"""

from memdose_distill.replay import ReplayLimits

# Guidelines

ID_LENGTH = 10
"""Characters of a guideline's id: short enough to type, and seldom shared by chance."""
MAX_SOURCE_TASKS = 8
"""Requests kept with a guideline for retrieval. Each is a vector in the pack."""
MAX_SITUATIONS = 3
"""Alternatives in a merged guideline's `when`. More are hard to read."""
MAX_MERGED_LENGTH = 900
"""Characters. Lessons that take more to say together stay apart."""
MAX_WARNING_LENGTH = 450
"""Characters. Past this, a lesson with a check adds its support and no more words."""

# Testing a teacher's lessons

MIN_UNTESTED_SCENARIOS = 2
"""Scenarios that must each teach a lesson that the log cannot test, unless a person approves it."""
MIN_ESTIMATED_SCENARIOS = 4
"""For a guideline with no other evidence. Four estimates weigh as much as two known outcomes."""
MIN_PASSING_SCENARIOS = 2
"""A check that fires only in failed runs holds if this many passing scenarios used its tool."""
TEACHER_CHECK_LIMITS = ReplayLimits(min_odds_ratio=3, min_failure_rate=0.5)
"""Stricter than for a mined rule. A teacher writes its check after seeing some of the failures,
and a false lesson often fires where a true one would, as well as in passing runs. Advice that is
broken with success at least half of the time is not true as it stands."""

# Evidence

PRIOR_AGAINST = 2
"""Every guideline starts as if this many scenarios spoke against it."""
IMPORT_WEIGHT = 0.4
"""What an import is worth, in scenarios, until the library's own runs support it."""
STATED_RULE_WEIGHT = 2
"""What it is worth, in scenarios, that a tool's own error states the rule."""
REACH_DISCOUNT = 0.5
"""Taken from the support when estimating reach, since only needs that were seen are counted."""
MIN_WINNING_RATIO = 3
"""One side of a conflict wins without review if it has this many times the other's support."""
MIN_LATER_OBJECTIONS, MIN_LATER_OBJECTION_SHARE = 2, 0.5
"""A guideline is stale once this many later scenarios, and this share of its support, oppose it."""
MIN_SCENARIOS_WITHOUT_TOOL = 10
"""Scenarios that must go without a tool before it can count as abandoned."""
MAX_CHANCE_OF_GAP = 0.05
"""A gap in a tool's use means nothing if it is this likely at the tool's earlier rate of use."""

# Finding texts to compare

MAX_NEIGHBORS = 12
"""Guidelines that code compares with one new lesson."""
MAX_POSTINGS = 400
"""Index entries read for one lesson, rarest first, so that the cost does not grow."""
MIN_EMBEDDING_COSINE = 0.55
"""From here, two texts may be one piece of advice. It proposes a merge, and never decides one."""
MIN_WORD_COSINE, WORD_VECTOR_SIZE = 0.4, 1024
"""The same limit, and the size of the hashed word vectors, when no embedding model is used."""

# Repeats and conflicts that code decides

LONG_TEXT_TERMS = 20
"""In a shorter text every word counts, and so does its position."""
TERMS_PER_EXTRA_TERM_SHORT, TERMS_PER_EXTRA_TERM_LONG = 5, 3
"""A repeat may add one term for this many terms of the shorter text."""
TERMS_PER_LOST_TERM, TERMS_PER_EDITED_TERM = 12, 5
"""A repeat of a long text may lose, or move, one term in this many."""
MAX_NEW_CONDITION_TERMS = 2
"""More new terms in the condition make it another situation."""
MAX_INSERTED_TERMS = 8
"""More terms, added in the middle, are another step and not another wording."""
MAX_SWAP_DISTANCE = 2
"""A term that moves across so few others has changed places, as in "from x to y"."""
MIN_SUBJECT_OVERLAP, MIN_NESTED_SUBJECT_OVERLAP = 0.8, 0.5
"""Shared terms that make one subject. Fewer do if one text's terms contain all of the other's."""
MIN_DENIED_SHARE = 0.75
"""The part of a denied clause that another text must assert, to contradict it."""

# The LLM judge

MAX_GROUP_SIZE = 12
"""Texts in one request. Models overlook pairs in longer lists."""
GROUP_CANDIDATES = 4 * MAX_GROUP_SIZE
"""Neighbours looked at to fill a group, since many are already in another."""
MAX_JUDGE_ROUNDS = 3
"""Thirty wordings of one rule fill three groups, whose results must then be compared."""
JUDGE_REPLY_TOKENS = 1000
"""Enough for the six merges that a reply may hold."""
MIN_TERMS_ACROSS_TOOLS, MAX_OVERLAP_ACROSS_TOOLS = 3, 0.8
"""Advice about two tools is one rule if it shares some terms, but is not one sentence renamed."""
MIN_CONFLICT_OVERLAP = 0.5
"""Shared terms that a conflict needs if only the judge sees it."""
MIN_WORDS_FROM_LESSONS, MIN_TERMS_FROM_LESSONS = 0.6, 0.5
"""The share of a judge's wording that must come from the texts it saw, and from those merged."""
MIN_WORDING_LENGTH_SHARE = 0.5
"""A judge's wording with fewer words than this share of the shortest lesson has lost advice."""
MIN_COVERED_SHARE = 0.5
"""The share of a clause's words that a text must have, to have said that clause."""
