"""A rule that the checker has passed, with its words, and the lesson that it becomes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from memdose_distill.lesson import Citation, Lesson
from memdose_distill.miners.rules.check import Record, Rule
from memdose_distill.miners.rules.log.records import Moment, Turn, Use
from memdose_distill.tool_calls.records import POSITIONAL
from memdose_dosing.digest import digest
from memdose_dosing.guideline import Kind
from memdose_dosing.words import content_words

_REQUESTS = 8


@dataclass(frozen=True, slots=True)
class Advice:
    text: str
    when: str
    tools: Sequence[str] = ()
    kind: Kind = "strategy"
    errors: Sequence[str] = ()
    stated: bool = False
    doubt: str = ""
    by_request: bool = False
    about_arguments: bool = False
    cues: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Learned:
    key: tuple[str, ...]
    """Stays the same when more runs refine the words. Its first part is the kind of rule."""
    rules: Sequence[Rule]
    record: Record
    advice: Advice
    superseded: str = ""
    replaces: tuple[str, ...] = ()


def lesson_of(learned: Learned, place: Sequence[str], projects: Sequence[str]) -> Lesson:
    """`place` is the environment, and the project if the rule is one project's own."""
    advice, record = learned.advice, learned.record

    def rule(key: Sequence[str]) -> str:
        return f"{key[0]}:{digest(*place, *key, length=12)}" if key else ""

    fixes = [at.fix for at in record.broke_failed if isinstance(at, Use) and at.fix]
    # Where few runs broke it, those that kept it show which other requests it bears on.
    like = _requests(record.kept_worked)
    return Lesson(
        text=advice.text,
        when=advice.when,
        kind=advice.kind,
        origin="evidence",
        rule=rule(learned.key),
        tools=tuple(dict.fromkeys(name.split()[0] for name in advice.tools if name.strip())),
        citations=_cite([*record.broke_failed, *fixes]),
        against=_cite(record.broke_worked),
        doubt=advice.doubt,
        projects=tuple(projects),
        errors=tuple(sorted(set(filter(None, advice.errors))))[:_REQUESTS],
        requests=tuple(dict.fromkeys([*_requests(record.broke_failed), *like]))[:_REQUESTS],
        by_request=advice.by_request,
        cues=advice.cues,
        about_arguments=advice.about_arguments,
        checked=replace(record.counts, stated=advice.stated),
        superseded=learned.superseded,
        replaces=rule(learned.replaces),
    )


def series(names: Iterable[str], word: str = "or") -> str:
    """Names in a sentence, the commonest first, and no more than a reader takes in."""
    ranked = [name for name, _ in Counter(sorted(names)).most_common()]
    if len(ranked) > 4:
        return f"{', '.join(ranked[:3])} {word} similar tools"
    return f" {word} ".join(filter(None, [", ".join(ranked[:-1]), ranked[-1]]))


def shown(path: str) -> str:
    return path if path.startswith(POSITIONAL) else f"`{path}`"


def _cite(moments: Iterable[Moment]) -> tuple[Citation, ...]:
    steps = defaultdict(set)
    for moment in moments:
        steps[moment.trace.run].add(moment.step)
    return tuple(Citation(run, tuple(sorted(found))) for run, found in sorted(steps.items()))


def _requests(moments: Sequence[Moment]) -> tuple[str, ...]:
    """One from each scenario before a second from any. Run ids are hashes, so this is a sample."""
    rounds: Counter[str] = Counter()
    ranked: list[tuple[int, int, Moment]] = []
    for moment in sorted(moments, key=lambda at: (at.trace.run, at.step))[: 20 * _REQUESTS]:
        ranked.append((rounds[moment.trace.scenario], len(ranked), moment))
        rounds[moment.trace.scenario] += 1
    texts = dict.fromkeys(_request(moment).text for *_, moment in sorted(ranked)[: 3 * _REQUESTS])
    return tuple(text for text in texts if text.strip())[:_REQUESTS]


def _request(moment: Moment) -> Turn:
    """The turn that asked for a call. In a chat, the one just before it may only say "yes"."""
    if not isinstance(moment, Use):
        return moment if isinstance(moment, Turn) else moment.trace.turns[0]
    wanted = content_words(moment.name)
    earlier = [turn for turn in moment.trace.turns if turn.step <= moment.turn.step][-4:]
    if len(content_words(moment.turn.text)) > 8:
        return moment.turn
    return max(reversed(earlier), key=lambda turn: len(wanted & content_words(turn.text)))
