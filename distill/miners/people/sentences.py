"""The sentences of a message that its writer may mean as their own."""

import re
from dataclasses import dataclass

_NOT_PROSE = re.compile(
    r"(```|~~~).*?(?:\1|\Z)|\"\"\".*?\"\"\"|^[ \t]*<([\w-]+)[^<>\n]*>.*?(?:</\2>|\Z)"
    r"|(?<=[ :])(['\"])(?:(?!\3(?!\w))[^\n])*\n.*?\3(?!\w)"  # a quotation of several lines
    r"|^(?:[ \t]*>|(?: {4}|\t)(?![ \t]*[-*] ))[^\n]*",
    re.DOTALL | re.MULTILINE,
)
_BULLET = re.compile(r"^\s*(?:[-*•#]+|\d{1,2}[.)])\s+")
_QUOTED_OR_BREAK = re.compile(
    r"`[^`]*`|\"[^\"]*\"|“[^”]*”|(?<!\w)'\w(?> '\w[^']*'|.)*?(?:'(?!\w)|$)"
    r"|\b(?:e\.g|i\.e|etc|vs)\.|(?P<end>(?<=[.!?])\s+"
    # A request and a rule often share a sentence: "Add it, and always run the tests."
    r"|(?:;|,? (?:and|but)|, also)\s+"
    r"(?=(?:please )?(?:always|never|remember|from now on|going forward|in (?:the )?future)\b))",
    re.IGNORECASE,
)
_INTRODUCES = re.compile(
    r"\b(?:here(?:'s| is| are)|below|following|this|says?|said|wrote|reads|output|got)\b[^:]*:$",
    re.IGNORECASE,
)
_LONGEST_SENTENCE = 400
_TYPED = 1500
"""Characters. Longer prose is mostly pasted, and only its two ends are read."""


@dataclass(frozen=True, slots=True)
class Sentence:
    line: str
    start: int
    end: int
    pasted: bool
    """It may be somebody else's text."""

    @property
    def text(self) -> str:
        return self.line[self.start : self.end]

    @property
    def own_words(self) -> str:
        """Without what it quotes at length, which is data however much it reads like a rule."""
        return _QUOTED_OR_BREAK.sub(
            lambda found: "…" if found[0].count(" ") > 3 and found[0][0] != "`" else found[0],
            self.text,
        )


def sentences_of(message: str) -> list[Sentence]:
    """Code, quoted lines and tagged blocks are left out."""
    prose = _NOT_PROSE.sub("\n", message.replace("\u2019", "'"))
    pasted = long = len(prose) > _TYPED
    found = []
    for raw in prose.splitlines():
        line = " ".join(_BULLET.sub("", raw).split())
        breaks = [match.span() for match in _QUOTED_OR_BREAK.finditer(line) if match["end"]]
        starts, ends = [0, *(end for _, end in breaks)], [*(at for at, _ in breaks), len(line)]
        for start, end in zip(starts, ends, strict=True):
            if 0 < end - start <= _LONGEST_SENTENCE:
                found.append(Sentence(line, start, end, pasted))
                pasted = pasted or bool(_INTRODUCES.search(line[start:end]))
    return found[:4] + found[4:][-4:] if long else found
