"""Kinds of change that failing runs make, and that passing runs and answer keys do not."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from distill.miners.evidence.check import Occasion, Record, check, fisher
from distill.miners.evidence.errors.contrast import names_someone
from distill.miners.evidence.learned import Advice, Learned, series
from distill.miners.evidence.log.log import Log
from distill.miners.evidence.log.records import Use, scenarios
from distill.miners.evidence.outcomes.significance import LEVEL, threshold
from dosing.words import content_words

_Sort = tuple[str, str, str]
"""`any` call, one made `again`, or one whose `argument` or `record` has a certain value."""
_ANY, _AGAIN = ("any", "", ""), ("again", "", "")


@dataclass(frozen=True, slots=True)
class Ban:
    names: tuple[str, ...]
    sort: _Sort

    def replay(self, log: Log) -> Iterator[Occasion]:
        for use in log.calls(*self.names):
            if use.worked and not (self.sort == _ANY and _asked_for(use)):
                yield Occasion(use, self.sort not in _sorts(use), _was_right(use, self.sort))


@dataclass(frozen=True, slots=True)
class Uncalled:
    """The key has no such call. Only the key can tell, so this rule cannot be seen to be kept."""

    name: str

    def replay(self, log: Log) -> Iterator[Occasion]:
        for use in log.calls(self.name):
            if use.worked and use.key and not _already_astray(use, log):
                due = self.name in (use.trace.expected or ())
                yield Occasion(use, due, use.key == "right" or None if due else use.trace.success)


def bans(log: Log) -> Iterator[Learned]:
    if not any(trace.success is False for trace in log.traces):
        return
    writes = [name for name in sorted(log.by_tool) if not log.harmless(name)]
    tests = {ban: _test(ban, record, log) for ban, record in _proposed(writes, log)}
    limit = threshold([floor for _, floor, _ in tests.values()], LEVEL)
    banned = set()
    for ban, (p, _, record) in sorted(tests.items(), key=lambda test: test[1][0]):
        if p < limit and ban.names not in banned:
            banned.add(ban.names)
            key = ("ban", "" if ban.sort == _AGAIN else ban.names[0], *ban.sort)
            yield Learned(key, [ban], record, _advice(ban, record))
    for name in writes if log.keyed else ():
        record = check([Uncalled(name)], log)
        if (name,) not in banned and _often_uncalled_for(record):
            text = (
                f"Before you call {name}, check that the request needs it and your instructions "
                "allow it: it is often called when it should not be."
            )
            advice = Advice(text, f"calling {name}", [name])
            yield Learned(("uncalled", name), [Uncalled(name)], record, advice)


def _proposed(writes: Sequence[str], log: Log) -> Iterator[tuple[Ban, Record | None]]:
    """Each sort of call that recurs, with its record unless passing runs often make it."""
    found: dict[tuple[tuple[str, ...], _Sort], list[Use]] = defaultdict(list)
    for use in log.calls(*writes):
        for sort in _sorts(use) if use.worked else ():
            found[tuple(writes) if sort == _AGAIN else (use.name,), sort].append(use)
    for (names, sort), uses in sorted(found.items(), key=lambda item: item[0]):
        if (met := scenarios(uses)) > 2:
            good = scenarios(use for use in uses if _was_right(use, sort))
            yield Ban(names, sort), check([Ban(names, sort)], log) if 10 * good <= met else None


def _test(ban: Ban, record: Record | None, log: Log) -> tuple[float, float, Record]:
    """Fisher's test over scenarios, and the least p-value that its margins allow."""
    if record is None:
        return 1.0, 0.0, Record()  # it was a candidate all the same
    bad, good = record.counts.broke_failed, record.counts.broke_worked
    if ban.sort == _ANY:
        made = {at.trace.run for at in (*record.broke_failed, *record.broke_worked)}
        rest = [(t.scenario, t.success) for t in log.traces if t.run not in made]
    else:
        rest = [(at.trace.scenario, True) for at in record.kept_worked]
        rest += [(at.trace.scenario, False) for at in record.kept_failed]
    others = len({scenario for scenario, passed in rest if passed is not None})
    wrong = others - len({scenario for scenario, passed in rest if passed})
    most = min(bad + good, bad + wrong)
    floor = fisher(most, bad + good, bad + wrong - most, others)
    return fisher(bad, bad + good, wrong, others) if bad > 2 else 1.0, floor, record


def _sorts(use: Use) -> list[_Sort]:
    sorts = [_ANY]
    last = use.previous
    if last and last.worked and last.signature == use.signature:
        sorts.append(_AGAIN)
    for path, held in use.values.items():
        plain = isinstance(held[0], bool) or (isinstance(held[0], str) and held[0].isidentifier())
        if plain and path not in use.origins and not names_someone(path):
            sorts.append(("argument", path, str(held[0])))
    return sorts + [("record", *fact) for fact in use.facts.items() if not names_someone(fact[0])]


def _asked_for(use: Use) -> bool:
    """A call that the request names may be all that a hard task needs, and is never banned."""
    return use.trace.expected is None and content_words(use.name) <= content_words(use.turn.text)


def _was_right(use: Use, sort: _Sort) -> bool | None:
    if use.trace.success is False and not use.key and _too_late(use):
        return None  # it came after the error that the run failed by
    if use.trace.success or not use.key:
        return use.trace.success
    if use.key == "wrong":  # the call was due, if not with these values
        return not (sort[0] == "argument" and sort[1] in use.wanted)
    return use.key == "right"


def _already_astray(use: Use, log: Log) -> bool:
    """An agent that has lost its way calls anything, which says nothing against that tool."""
    earlier = [other for other in use.turn.uses if other.index < use.index]
    return use.key == "extra" and any(
        other.failed or (other.key == "extra" and not log.harmless(other.name)) for other in earlier
    )


def _too_late(use: Use) -> bool:
    return use.trace.stuck is not None and use.trace.stuck < use.index


def _often_uncalled_for(record: Record) -> bool:
    counts = record.counts
    used = scenarios([*record.kept_worked, *record.broke_failed, *record.broke_worked])
    return counts.broke_failed >= max(3, used / 4, 2 * counts.broke_worked)


def _advice(ban: Ban, record: Record) -> Advice:
    kind, name, value = ban.sort
    names = sorted({at.name for at in record.broke_failed if isinstance(at, Use)})
    tool = series(names)
    if kind == "again" and len(names) > 4:  # a habit, and a list would draw a model to those tools
        text = "Once a call has made its change, do not make the same call again."
        return Advice(text, "a call has made a change")
    text = {
        "any": f"Do not call {tool} unless the request asks for it",
        "again": f"Once a call to {tool} has worked, do not make the same call again",
        "argument": f'Do not call {tool} with `{name}` as "{value}" unless the request asks for it',
        "record": f'Check your instructions before calling {tool} where `{name}` is "{value}"',
    }[kind]
    return Advice(f"{text}: tasks fail when that is done.", f"calling {tool}", names)
