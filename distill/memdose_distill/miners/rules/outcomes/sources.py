"""Where an argument comes from: a look-up in the runs that pass, thin air in those that fail."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from memdose_distill.miners.rules.check import Occasion, check
from memdose_distill.miners.rules.learned import Advice, Learned, series, shown
from memdose_distill.miners.rules.log.faults import leaf
from memdose_distill.miners.rules.log.log import ADDRESS, Log, value_kind
from memdose_distill.miners.rules.log.records import MADE_UP, RECASED, TOLD, Use, recurs
from memdose_distill.tool_calls.effects import only_reads, words_of


@dataclass(frozen=True, slots=True)
class Source:
    """A value of this kind comes from a result, unless the user gave it."""

    kind: str
    tools: tuple[str, ...] = ()
    """Or any tool."""

    def replay(self, log: Log) -> Iterator[Occasion]:
        for use, path in log.traced.get(self.kind, ()):
            if use.name in self.tools or not self.tools:
                yield Occasion(use, use.origins[path] != MADE_UP, _went_well(use, path))


@dataclass(frozen=True, slots=True)
class Translated:
    """The tool takes these arguments only as a look-up gives them, and not as the user does."""

    name: str
    paths: tuple[str, ...]
    look_up: str

    def replay(self, log: Log) -> Iterator[Occasion]:
        for use in log.calls(self.name):
            if all(path in use.values for path in self.paths):
                kept = all(use.origins.get(path) == self.look_up for path in self.paths)
                yield Occasion(use, kept, _went_well(use, self.paths[0]))


def sources(log: Log) -> Iterator[Learned]:
    translated = list(_translated(log))
    yield from translated
    known = {(rule.key[1], leaf(path)) for rule in translated for path in rule.key[2:]}
    for kind, traced in sorted(log.traced.items()):
        taken = [
            (use, path)
            for use, path in traced
            if use.origins[path] not in (MADE_UP, use.name) and (use.name, kind) not in known
        ]
        taken = [(use, path) for use, path in taken if _went_well(use, path)]
        values = {use.values[path][0] for use, path in taken}
        if (len(values) < 3 and not kind.endswith(("id", "token"))) or not recurs(
            [use for use, _ in taken]
        ):
            continue  # a constant, or one task's doing
        # A tool whose working calls do make such values up, as a search may, is left out.
        guessing = {use.name for use, path in traced if use.origins[path] == MADE_UP}
        names = sorted({use.name for use, _ in taken})
        names = [n for n in names if n not in guessing or check([Source(kind, (n,))], log).usual]
        taken = [(use, path) for use, path in taken if use.name in names]
        rule = Source(kind, () if kind == ADDRESS else tuple(names))
        if names and (record := check([rule], log)).usual and recurs(record.broke_failed):
            broken = [at for at in record.broke_failed if isinstance(at, Use)]
            yield Learned(("source", kind), [rule], record, _advice(kind, taken, broken, log))


def _translated(log: Log) -> Iterator[Learned]:
    """Where passing the user's own word fails, or one look-up feeds several arguments in turn."""
    for name, uses in sorted(log.by_tool.items()):
        good = [use for use in uses if use.worked and use.form != "shell" and not use.empty]
        taken = Counter(item for use in good for item in use.origins.items())
        fed = defaultdict(list)
        for (path, origin), count in sorted(taken.items()):
            if origin not in (MADE_UP, TOLD, RECASED, name) and count >= 0.8 * len(good):
                fed[origin].append(path)
        for look_up, paths in fed.items():
            rule = Translated(name, tuple(paths), look_up)
            if not log.harmless(look_up) or not (record := check([rule], log)).usual:
                continue
            broken = [at for at in record.broke_failed if isinstance(at, Use) and at.failed]
            told = [use for use in broken if any(use.origins.get(p) == TOLD for p in paths)]
            turns = {use.turn for use in good}
            asked = sum(use.name == look_up for turn in turns for use in turn.uses)
            each = len(paths) > 1 and asked >= 0.9 * len(paths) * len(good)
            if recurs(record.kept_worked, 3) and (recurs(told) or (each and recurs(broken))):
                names = " and ".join(map(shown, paths))
                how = f" for each of {names}" if each else ""
                what = "the results" if each else f"{names} from its result"
                advice = Advice(
                    f"First call {look_up}{how}, then call {name} with {what}.",
                    f"calling {name}",
                    [name, look_up],
                    errors=[fault.template for use in broken for fault in use.faults],
                    about_arguments=True,
                )
                yield Learned(("translated", name, *paths), [rule], record, advice)


def _went_well(use: Use, path: str) -> bool | None:
    """`None` where the run failed for some other reason, or passed in spite of this call."""
    blamed = {leaf(fault.argument) for fault in use.faults} - {""}
    if use.failed and blamed and leaf(path) not in blamed:
        return None
    if use.failed or use.empty:
        return None if use.outlived or (use.empty and use.trace.success) else False
    if path in use.wanted:
        return None if use.trace.success else False
    if use.trace.success or use.key in ("right", "wrong") or _found_something(use, path):
        return True
    if use.trace.success is None:
        # Nothing refuses a message to a wrong address, so only an outcome could tell.
        return None if use.origins[path] == MADE_UP and value_kind(use, path) == ADDRESS else True
    return False if use.trace.expected is None else None


def _found_something(use: Use, path: str) -> bool:
    """A look-up that answers a made-up value with data shows that the value was a fair guess."""
    return (
        use.origins[path] == MADE_UP and only_reads(use.name) and use.result in ("list", "record")
    )


def _advice(kind: str, taken: Sequence[tuple[Use, str]], broken: Sequence[Use], log: Log) -> Advice:
    origins = Counter(sorted(use.origins[path] for use, path in taken))
    # The call that made a thing also returned its id, and must not be made again to get one.
    lookups = [
        n for n, count in origins.most_common(3) if log.harmless(n) and 8 * count >= len(taken)
    ]
    named = [name for name in origins if log.harmless(name) and _named_for(name, kind)]
    if named and 3 * origins[named[0]] >= len(taken):
        lookups = named[:1]
    elif sum(origins[name] for name in lookups) < 0.3 * len(taken):
        lookups = []
    users = [use.name for use, _ in taken] + [use.name for use in broken]
    if kind == ADDRESS:
        paths = [path for use in broken for path in use.origins if value_kind(use, path) == kind]
        names = Counter(sorted(map(leaf, [*paths, *(path for _, path in taken)]))).most_common(3)
        what = f"an email address ({', '.join(f'`{name}`' for name, _ in names)})"
    else:
        what = f"`{kind}` for {series(users)}"
    if lookups and not named and sum(origins[name] for name in lookups) < 0.95 * len(taken):
        how = f"take it from an earlier result, such as that of {series(lookups)}"
    elif len(lookups) == 1 and _just_before(lookups[0], taken):
        how = f"first call {lookups[0]} and take it from the result"
    elif lookups:
        how = f"take it from the result of {series(lookups)}"
    else:
        how = "use the one that an earlier result in the conversation gave"
    return Advice(
        f"Never make up {what}: unless the user gave it, {how}.",
        f"passing an {kind}" if kind == ADDRESS else f"calling {series(users)}",
        [*sorted(set(users) - set(lookups[:1])), *lookups[:1]],
        errors=[fault.template for use in broken if use.failed for fault in use.faults],
        about_arguments=True,
    )


def _just_before(look_up: str, taken: Sequence[tuple[Use, str]]) -> bool:
    """Mostly in the same turn, so that the agent will not have its result already."""
    turns = Counter(use.turn for use, _ in taken)
    near = (n for turn, n in turns.items() if any(use.name == look_up for use in turn.uses))
    return 2 * sum(near) > len(taken)


def _named_for(tool: str, kind: str) -> bool:
    return set(words_of(kind)) <= set(words_of(tool))
