"""A message cut into statements: each a sentence, its kind, and the sentences that explain it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

from distill.memory.ledger import cues
from distill.memory.ledger.claims import Claim, claim_of, clauses_of, is_imperative, terms_of
from distill.memory.ledger.memo import Kind, Speaker
from distill.run import Step
from dosing.words import identifiers

LONGEST = 600
"""Characters. A longer sentence is kept in pieces, so that any of them fits a recall."""
_OUTPUT_LINES = 200

_FENCE = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)", re.M | re.S)
_MARKER = re.compile(r"^\s*(?:[-*+•]|\d{1,3}[.)]|#{1,6})\s+(?:\[[ xX]\] )?")
_WRAPPED = 60
"""A line this long that ends in mid-sentence goes on in the next."""
_SENTENCE = re.compile(
    r"\S.*?(?:(?<!\b[eE]\.g)(?<!\b[iI]\.e)(?<!\bvs)(?<!\b[DM]r)(?<![.!?])[.!?]++[\"')*]*+(?=\s)|[。\uff01\uff1f]|\Z"
    r")",
    re.S,
)
_PIECE = re.compile(rf"\S.{{0,{LONGEST - 1}}}(?=\s|\Z)|\S{{{LONGEST}}}", re.S)
_ALSO_FOR = re.compile(r"(?!(?:not|but|only|even|also) )\S+ (?:for|as the) \w")
_JOINT = re.compile(r"[,;] (?:and |but )?| and ")


@dataclass(frozen=True, slots=True)
class Statement:
    text: str
    kind: Kind
    core: str
    """The sentence within `text` that makes the claim."""
    aside: bool = False
    """Quoted, supposed or past, so that it never supersedes anything."""
    context: str = ""
    """What was said just before, where that names the subject which this leaves out."""
    listed: bool = False
    """Its kind is stated, by a heading above it or by a teacher."""
    replaces: int | None = None
    """The entry that a teacher takes it to supersede."""

    @property
    def claim(self) -> Claim:
        claim = claim_of(self.core).within(self.context)
        if self.core in ("", self.text):
            return claim
        before = [claim_of(found[0]) for found in _SENTENCE.finditer(self.text.split(self.core)[0])]
        return replace(
            claim,
            hints=claim.hints.union(*(other.subject for other in before if not claim.subject)),
            mentioned=terms_of(self.text) - claim.values,
            rejected=claim.rejected.union(*(other.rejected for other in before)),
            changes=claim.changes or any(other.changes for other in before),
        )


def statements_in(text: str, speaker: Speaker) -> Iterator[Statement]:
    at = 0
    for fence in [*_FENCE.finditer(text), None]:
        yield from _prose(text[at : fence.start() if fence else None], speaker)
        if fence:
            yield from _quoted(fence[0])
            at = fence.end()


def _prose(text: str, speaker: Speaker) -> Iterator[Statement]:
    """The items of a list are what its heading says that they are."""
    blocks = _blocks(text)
    at, listed = 0, None
    while at < len(blocks):
        block, at = blocks[at], at + 1
        words = _MARKER.sub("", block)
        if block.lstrip().startswith((">", "|")):
            yield from _quoted(block, every_line=True)
            continue
        items = list(takewhile(_is_item, blocks[at : at + 100])) if not _is_item(block) else []
        found = list(_paragraph(words, speaker))
        if not _is_item(block):
            listed = cues.kind_headed(words, speaker) if items else None
            if listed:
                continue
        if items and found and words.endswith(":") and found[-1].kind == "constraint":
            whole = "\n".join([found[-1].text, *items])  # "Do not touch these:" means nothing alone
            if len(whole) <= LONGEST:
                found[-1], at = replace(found[-1], text=whole), at + len(items)
        for statement in found:
            yield replace(statement, kind=listed, listed=True) if listed else statement


def _blocks(text: str) -> list[str]:
    blocks: list[list[str]] = []
    before = ""
    for line in map(str.rstrip, text.splitlines()):
        unfinished = len(before) >= _WRAPPED and before[-1] not in ".!?:*|"
        goes_on = before[:1] not in "#|>" and (unfinished or line.lstrip()[:1].islower())
        if goes_on and line and not _MARKER.match(line) and line.lstrip()[0] not in "|>":
            blocks[-1].append(line)
        elif line:
            blocks.append([line])
        before = line
    return ["\n".join(lines) for lines in blocks]


def _is_item(block: str) -> bool:
    return bool(_MARKER.match(block)) and not block.lstrip().startswith("#")


def findings_in(result: Step) -> Iterator[Statement]:
    """All of a short result or of an error's end; of the rest, the lines that name something."""
    lines = result.text.strip().splitlines()
    whole = len(lines) if len(result.text) <= LONGEST else 3 * result.error
    split = len(lines) - whole
    yield from _quoted("\n".join(lines[: max(split, 0)]))
    yield from _quoted("\n".join(lines[max(split, 0) :]), every_line=True)


def _quoted(text: str, every_line: bool = False) -> list[Statement]:
    pieces = dict.fromkeys(p.rstrip() for line in text.splitlines() for p in _PIECE.findall(line))
    kept = [p for p in pieces if (re.search(r"\w\W+\w", p) if every_line else identifiers(p))]
    if len(kept) > _OUTPUT_LINES:
        kept = kept[: _OUTPUT_LINES // 2] + kept[-_OUTPUT_LINES // 2 :]
    return [Statement(piece, "finding", "", aside=True) for piece in kept]


def _paragraph(text: str, speaker: Speaker) -> Iterator[Statement]:
    spans = [
        span
        for sentence in _SENTENCE.finditer(text)
        for piece in _PIECE.finditer(text, *sentence.span())
        for span in _choices(text, *piece.span())
    ]
    found = [_statement(text[start:end].strip(), speaker) for start, end in spans]
    for at in range(1, len(found)):  # the second half of "Use A for this and B for that"
        if _JOINT.fullmatch(text, spans[at - 1][1], spans[at][0]) and found[at].kind == "finding":
            found[at] = replace(found[at], kind=found[at - 1].kind, aside=found[at - 1].aside)
    at = 0
    while at < len(found):
        first = at
        if at + 1 < len(found) and _leads_to(found[at], found[at + 1], len(found)):
            at += 1
        core = found[at]
        while at + 1 < len(found) and at - first < 2 and _explains(found[at + 1], core, len(found)):
            at += 1
        if at > first and spans[at][1] - spans[first][0] > LONGEST:
            yield from found[first : at + 1]
        else:
            dropping = found[first].kind != "finding" and core.kind == "finding"
            whole = text[spans[first][0] : spans[at][1]].strip()
            yield replace(core, text=whole, kind="decision" if dropping else core.kind)
        at += 1


def _choices(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """A sentence that settles two matters is cut in two, since either may change alone."""
    opening = start
    for joint in _JOINT.finditer(text, start, end):
        left, right = text[start : joint.start()], text[joint.end() : end]
        if left.count("`") % 2 or left.count("(") > left.count(")"):
            continue
        first, second = claim_of(left), claim_of(right)
        both = _settles(left) and _settles(right.split(", ")[0]) and not second.changes
        both &= start > opening or first.chooses or _directs(clauses_of(left), "user")
        both |= first.chooses and bool(first.subject and _ALSO_FOR.match(right))
        limits = joint[0] != ", " and second.forbids and bool(first.values)
        apart = first.values.isdisjoint(terms_of(right)) and not cues.NOT_NOW.search(left)
        if (both or limits) and apart:
            yield start, joint.start()
            start = joint.end()
    yield start, end


def _settles(words: str) -> bool:
    claim = claim_of(words)
    reasons = any(map(cues.GIVES_REASON.match, clauses_of(words))) or words.startswith(
        ("so ", "then ")
    )
    return bool(claim.subject) and claim.shape != "word" and not reasons


def _statement(sentence: str, speaker: Speaker) -> Statement:
    claim, clauses = claim_of(sentence), clauses_of(sentence)
    asks = sentence.rstrip("*\"')").endswith(("?", "\uff1f"))
    request = speaker == "user" and re.match(r"(?i)\W*(?:can|could|would|will) you\b", sentence)
    stated = [clause for clause in clauses if not cues.GIVES_REASON.match(clause)]
    aside = any(map(cues.NOT_NOW.search, stated[:1] if claim.chooses else stated))
    kind: Kind = "finding"
    if cues.UNDECIDED.search(sentence) or (asks and not (request and claim.chooses)):
        kind = "question"
    elif speaker == "user" and any(
        cues.FORBIDS.search(clause) or cues.REQUIRES.search(clause) for clause in stated
    ):
        kind = "constraint"
    elif any(map(cues.PROPOSES.search, stated)):
        kind = "question"
    elif not aside and _decides(claim, stated, speaker, reasoned=stated != clauses):
        kind = "decision"
    return Statement(sentence, kind, sentence, aside and kind != "constraint")


def _decides(claim: Claim, clauses: list[str], speaker: Speaker, reasoned: bool) -> bool:
    if not (claim.values or claim.rejected):
        return False
    if speaker == "agent" and not (claim.changes or any(map(cues.OWNS.search, clauses))):
        return False  # "Configured with X", in a report on what it found
    if (
        speaker == "agent"
        and not (claim.changes or reasoned)
        and cues.A_STEP.search(" ".join(clauses))
    ):
        return False
    if claim.chooses or (
        speaker == "user" and (claim.permits or (claim.rejected and claim.changes))
    ):
        return True
    # An agent says "I'll" of every step that it takes, but gives reasons for its choices.
    settles = claim.shape != "word" and (speaker == "user" or reasoned)
    return _directs(clauses, speaker) and (claim.changes or settles)


def _directs(clauses: list[str], speaker: Speaker) -> bool:
    orders = speaker == "user" and any(map(is_imperative, clauses))
    return orders or any(map(cues.INTENDS.search, clauses))


def _leads_to(before: Statement, after: Statement, sentences: int) -> bool:
    """As in "Port 8080 is taken. Let's move to 9090", and "Forget yarn. We use pnpm"."""
    first, second = before.claim, after.claim
    if after.kind == "question" or after.aside or not second.values:
        return False
    if before.kind != "finding" and (first.rejected or first.changes):
        return not first.values
    if before.kind != "finding" or not (after.kind != "finding" or second.changes or first.changes):
        return False
    follows = second.changes or bool(cues.FOLLOWS.match(after.text))
    return follows or (first.changes and not first.subject) or _tied(before, after, sentences)


def _explains(after: Statement, core: Statement, sentences: int) -> bool:
    if after.kind != "finding" or after.claim.changes:
        return False
    return bool(cues.EXPLAINS.match(after.text)) or (
        core.kind in ("decision", "constraint") and _tied(after, core, sentences)
    )


def _tied(remark: Statement, core: Statement, sentences: int) -> bool:
    """It speaks of the chosen value, or is all else that was said and gives no value of its own."""
    if not core.claim.values.isdisjoint(terms_of(remark.text)):
        return True
    return sentences == 2 and remark.claim.shape == "word" and len(terms_of(remark.text)) > 1
