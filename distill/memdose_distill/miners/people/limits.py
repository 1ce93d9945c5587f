"""The thresholds of the people miner, each with its reason."""

# Reading a message.
MAX_MESSAGE = 1500
"""Characters of prose. People seldom type more, so a longer message is a pasted document."""
MAX_SENTENCE = 300
"""Characters. A longer sentence explains a design, and is too long for every later prompt."""
MAX_ANSWER_WORDS = 4
"""A message this short, after a question, means little without that question."""
RECENT_STEPS = 100
"""How many steps back to look for a tool result that a sentence was copied from."""
MIN_WORDS = 2
"""Words with meaning that a statement needs. "Don't commit" has fewer, and leans on its moment."""
MIN_POINTING_WORDS = 5
"""With this many, a reviewer can understand a sentence that has an "it" or a "this"."""
MIN_SIGNS = 2
"""Signs of a lasting wish that send a sentence to review. One alone is mostly an ordinary task."""

# What recurs.
MIN_TASKS = 2
"""In how many different tasks a plain correction must be made before it is delivered."""
MIN_HABIT_TASKS = 3
"""The same, for a request that is not worded as a rule. Twice may be one piece of work."""
MIN_HABIT_SHARE = 2 / 3
"""The share of a tool's calls that must have an argument, for it to be the owner's default."""
MIN_ASKED_SHARE = 0.5
"""The share of the tasks with that argument in which the owner had to ask for it."""
MAX_VALUE = 40
"""Characters. A longer value of an argument is the task's own text, and no setting."""
WORD_COST = 0.4
"""A word improves the wording of a habit if more than this share of the requests have it."""
ALIKE = 0.6
"""The cosine from which two sentences are mostly about one thing, in real conversations."""
SAME = 0.75
"""The cosine from which two sentences are mostly one request in other words."""
MIN_SHARED = 0.75
"""A sentence repeats another if it has this share of the other's words. Two of three is too few:
"don't edit the lock file" does not repeat "don't edit the golden files"."""
MAX_GROUPS = 2000
"""How many of the latest groups a sentence is compared with. This keeps the cost linear."""
MAX_COMPARED = 30
"""For each word of a statement, how many of the latest rules with that word it is compared with.
This keeps the cost linear. An older rule is still found through its rarer words."""

# Moments for a reader.
MOMENTS_SHOWN = 30
"""Moments on a page. With their context, that fits in one command's output in a coding agent."""
MAX_QUOTE = 500
"""Characters of the owner's message that a moment shows. `memdose show` has the rest."""
MAX_CONTEXT = 160
"""Characters of each step around it."""
MAX_REPEATS = 3
"""How many other conversations a moment quotes, and how many count towards its rank."""
CALLS_SHOWN = 2
"""How many of the agent's next calls a moment shows."""
NEARBY_STEPS = 5
"""Steps within which a message or a call is taken to answer a failure."""
MAX_MOMENTS_TAUGHT = 4 * MOMENTS_SHOWN
"""How many of the best moments a teacher reads. Few lessons come after them."""
REPLY_TOKENS_PER_MOMENT = 40
"""About one moment in three gives a guideline, which takes about 120 tokens with its citations."""
MIN_SCORE = -0.5
"""A plain request is shown last, even if it names its task, as most corrections of code do. A bare
question, a pasted document and a "yes" score less, and are not shown."""
MIN_OWN_SCORE = 2.0
"""A moment that scores this much is shown by itself, unless a better one says the very same."""
