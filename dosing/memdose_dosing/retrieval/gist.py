"""A task without its data, so that its meaning is what it asks for.

'Save a note that says "Bins go out on Sunday"' is about notes. Embedded whole, it is nearer to
advice about weekly alarms.
"""

import re

from memdose_dosing.words import content_words

_DATA = (
    (re.compile(r'(?<!\w)["“][^"“”\n]{1,200}["”]'), "it"),
    (re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w.-]{1,200}\w"), "someone"),
    (re.compile(r"(?<!\S)(?:\S{0,200}/)?[\w-]{1,100}\.[a-z][a-z0-9]{1,3}(?![\w(]|\.\w)"), "file"),
    (re.compile(r"(?<!\S)[~.]?/[\w./-]{0,200}\w"), "folder"),
)
_LONGEST = 4000  # more than the embedder reads


def gist(task: str) -> str:
    short = task[:_LONGEST]
    for pattern, word in _DATA:
        short = pattern.sub(word, short)
    # A task that is little but a quotation, such as a pasted error, means what that says.
    return short if len(content_words(short)) > 1 else task
