"""Arguments that a tool accepts and the answer key does not, wrong in the same way each time."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from memdose_distill.miners.rules.check import Occasion, check
from memdose_distill.miners.rules.errors.contrast import OF_FORM, scale_of, vocabulary_of
from memdose_distill.miners.rules.learned import Advice, Learned, shown
from memdose_distill.miners.rules.log.faults import REQUIRED, names_someone
from memdose_distill.miners.rules.log.log import Log
from memdose_distill.miners.rules.log.records import Use, recurs
from memdose_distill.miners.rules.log.traits import Trait, holds, phrase, trait, traits_of

_SILENT = "otherwise the call works, but the task fails"
_VERBATIM = trait("verbatim")


@dataclass(frozen=True, slots=True)
class Convention:
    name: str
    path: str
    trait: Trait

    def replay(self, log: Log) -> Iterator[Occasion]:
        for use in log.calls(self.name):
            kept = self._kept_by(use)
            if self.path in use.wanted and not use.trace.success:
                yield Occasion(use, bool(kept), False if kept or self.broken_by(use) else None)
                # What the key wanted is one more call that worked.
                for value in use.wanted[self.path][:1]:
                    if (right := holds(self.trait, value)) is not None:
                        yield Occasion(use, right, True)
            elif kept is not None and (use.key in ("right", "wrong") or use.trace.success):
                yield Occasion(use, kept, None if use.failed else True)

    def broken_by(self, wrong: Use) -> bool:
        """A unit cannot be seen in one value, but a call that the key corrects has missed it."""
        return self.trait.kind == "said" or self._kept_by(wrong) is False

    def _kept_by(self, use: Use) -> bool | None:
        if self.trait.kind == "one_of" and self.path not in use.values:
            return False
        return use.keeps(self.path, self.trait)


def conventions(log: Log) -> Iterator[Learned]:
    wrong: dict[tuple[str, str], list[Use]] = defaultdict(list)
    for trace in log.traces:
        for use in trace.uses if trace.success is False else ():
            for path in use.wanted:
                wrong[use.name, path].append(use)
    for (name, path), uses in sorted(wrong.items()):
        uses = sorted(uses, key=lambda use: (use.trace.run, use.index))[:60]
        for proposed in _proposals(path, uses) if recurs(uses) else ():
            rule = Convention(name, path, proposed)
            if not recurs([use for use in uses if rule.broken_by(use)]):
                continue
            record = check([rule], log)
            if record.needed and not record.broke_worked and recurs(record.broke_failed):
                how = (
                    " where the task calls for it"
                    if proposed == REQUIRED
                    else f" {phrase(proposed)}"
                )
                left_out = proposed != REQUIRED and all(path not in use.values for use in uses)
                always = "always " if left_out else ""
                text = f"In {name}, {always}pass {shown(path)}{how}: {_SILENT}."
                advice = Advice(text, f"calling {name}", [name])
                yield Learned(("convention", name, path), [rule], record, advice)
                break


def _proposals(path: str, uses: Sequence[Use]) -> Iterator[Trait]:
    """The likeliest first. No value of the key is in one, unless many scenarios share it."""
    pairs = [(use.trace.scenario, use.values.get(path, ()), use.wanted[path]) for use in uses]
    if scale := scale_of(pairs):
        yield scale
    yield _VERBATIM
    right = [(scenario, value) for scenario, _, held in pairs for value in held]
    counts = Counter(rule for _, value in right for rule in traits_of(value))
    several = len({repr(value) for _, value in right}) > 2
    forms = [r for r, count in counts.items() if r.kind in OF_FORM and count == len(right)]
    yield from sorted(forms if several else [], key=lambda rule: (OF_FORM.index(rule.kind), rule))
    words = None if names_someone(path) else vocabulary_of(right)
    if words and words.kind == "one_of" and len({scenario for scenario, _ in right}) > 2:
        yield words
    yield REQUIRED
