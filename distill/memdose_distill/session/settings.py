"""The limits and thresholds of the ledger and the briefing. Lengths are in characters.

The scores were set on the tuning part of scripts/bench/ledger.
"""

# Entries

MAX_ENTRY_LENGTH = 300
"""A longer paragraph is split between sentences, so that several entries fit one recall."""
MAX_SENTENCE_LENGTH = 600
"""A longer sentence or line of output is split between words, so that it fits a recall."""
MAX_CONTEXT_LENGTH = 160
"""A longer question or list heading is too costly to repeat beside another entry."""
WRAPPED_LINE_LENGTH = 60
"""A line this long that ends in mid-sentence is taken to continue on the next line."""
MAX_OUTPUT_LINES = 200
"""Of a longer tool result, the first and last half of this many lines are kept."""
ERROR_LINES = 3
"""The last lines of an error are always kept, because they usually give the cause."""
MAX_SHORT_REPLY_WORDS = 6
"""A message this short ("Make that 9090") may only make sense with the message before it."""
HISTORY_CHECK_MESSAGES = 8
"""If a history repeats this many messages at the end of the last one, it continues that one."""

# Search

QUERY_END_LENGTH = 1000
"""Only this much of each end of a query is read. The middle of a long one is usually pasted."""
MAX_ENTRIES_PER_TERM = 400
"""A search looks at only the latest entries with a common term, which bounds its cost."""
CANDIDATES = 16
"""The number of entries that each index offers for exact scoring."""
WEIGHT_PADDING = 20
"""Added to the number of entries, so that terms have useful weights in a new ledger."""
MEANING_WEIGHT = 0.6
"""The share of a match score that comes from embeddings. The rest comes from shared terms."""
PARAPHRASE_WEIGHT = 0.92
"""What embedding similarity is worth alone, for a question that is asked in other words."""
OUTPUT_WEIGHT = 0.55
"""The score of tool output that has every term of the query. Tools write far more than people."""
NAME_BONUS = 0.5
"""Added to the score of an entry that has all of the query's identifiers and numbers."""
USER_BOOST = 1.15
"""Ranks the user's words above the agent's when they match about equally well."""
MIN_MATCH_SCORE = 0.4
"""Below this, an entry does not apply. It keeps recall silent on unrelated questions."""
UNKNOWN_NAME_PENALTY = 0.15
"""A query with a name that never came up is probably about something else."""
MIN_SHARE_OF_BEST = 0.7
"""An entry that scores less than this share of the best one is left out as a look-alike."""

# Updates: later entries that may overturn an earlier one

NAME_WEIGHT = 2.5
"""A shared name or number ("Postgres", "8080") links two entries more than another word does."""
MAX_RARE_NAME_USES = 6
"""A name that a speaker uses in more entries, such as the project's, marks no single subject."""
WEAK_SIMILARITY = 0.14
STRONG_SIMILARITY = 0.55
"""Cosines of two entries' weighted terms. A weak link with a rare name counts as strong."""
WEAK_LINK_STEPS = 2
"""Enough for a reversal that is itself reversed, when neither has a name."""
MIN_MEANING_SIMILARITY = 0.45
"""The cosine of two embeddings, from which the nearest later entry is an update."""
LATEST_USER_UPDATES = 2
"""How many of the user's latest entries on a subject come with an entry, besides the next."""

# The teacher

TEACHER_BATCH = 20
"""Entries or passages in one request. Small models lose count in longer lists."""
TEACHER_EARLIER_ENTRIES = 12
"""Earlier entries that one request offers as possibly replaced."""

# The briefing

BRIEFING_TOKENS = 2000
"""The default limit, which also fits the output of a Claude Code hook."""
LATEST_MESSAGES = 3
"""The user's messages that open a briefing. The last alone is often "yes" or "commit it"."""
LAST_MESSAGE_SHARE = 0.25
FIRST_REQUEST_SHARE = 0.1
"""These two messages are cut to a part of the limit, since either may be a whole plan."""
SECTION_SHARE = 0.2
"""Offered to the last steps, and to the user's earlier words, before the sections take turns."""
USER_MESSAGE_LENGTH = 600
LAST_REPLY_LENGTH = 800
EARLIER_REPLY_LENGTH = 300
ERROR_LENGTH = 300
RESULT_LENGTH = 120
CALL_LENGTH = 120
"""Quotations are cut to these lengths, so that no single one fills the briefing."""
FILES_PER_LINE = 6
"""Edited files share lines, so that a tight limit drops a few of them and not all."""
