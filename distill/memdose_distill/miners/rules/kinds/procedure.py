"""Steps that right answers take and failed runs leave out: "Call drain_tank, then scrap_van"."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.claims import ErrorAnalysis
from memdose_distill.miners.rules.constraints import call_checks
from memdose_distill.miners.rules.evidence import Evidence, RuleOutcome
from memdose_distill.miners.rules.examples import (
    Example,
    ExampleSet,
    examples_of,
    expected_tools,
    right_calls,
    right_tools,
)
from memdose_distill.miners.rules.index import (
    IndexedCall,
    RunIndex,
    Turn,
    count_runs,
    count_scenarios,
    recurs,
)
from memdose_distill.miners.rules.rule import Key, Rule, lesson, order_topic
from memdose_distill.miners.rules.saved_work import Firings
from memdose_distill.miners.rules.wording import constant_paths, show_path, with_arguments
from memdose_distill.records import Lesson
from memdose_dosing.checks import Check
from memdose_dosing.text import content_words


@dataclass(frozen=True)
class ProcedureRule(Rule):
    """Where a request needs the tool `goal`, it needs all of `steps`, in that order."""

    goal: str
    steps: tuple[str, ...]
    word: str
    """A stem that the request must have too, from the name of a step or of its arguments."""
    answers: tuple[Example, ...]
    """The right answers that take all of the steps."""
    examples: ExampleSet
    look_ups: tuple[str, ...]
    """The steps before the goal that a check can ask for."""

    @classmethod
    def propose(cls, index: RunIndex, errors: ErrorAnalysis) -> Iterator["ProcedureRule"]:
        if not any(run.success is False for run in index.runs):
            return
        routine = {name for name, calls in index.by_tool.items() if _is_routine(calls, index)}
        tested = []
        for found in examples_of(index):
            answers = [(turn, tuple(t for t in tools if t not in routine)) for turn, tools in found]
            for rule in _candidates(ExampleSet(answers), index):
                if rule.is_supported(evidence := Evidence(rule.outcomes(index))):
                    tested.append((rule, evidence))
        kept: list[ProcedureRule] = []
        explained: set[object] = set()
        for rule, evidence in sorted(tested, key=lambda each: _rank(*each)):
            is_part = any(set(rule.steps) <= set(other.steps) and not other.word for other in kept)
            if not is_part and not explained.issuperset(evidence.broke_failed):
                kept.append(rule)
                explained.update(evidence.broke_failed)
        yield from kept

    @property
    def key(self) -> Key:
        return order_topic(*self.steps)

    @property
    def topics(self) -> Set[Key]:
        return {self.key}

    @cached_property
    def checks(self) -> Sequence[Check]:
        condition = [{"user": rf"\b{self.word}", "turn": True}] if self.word else []
        tests = ([*condition, {"called": name, "not": True}] for name in self.look_ups)
        return [check for each in tests for check in call_checks([self.goal], each)]

    def test(self, index: RunIndex, firings: Firings) -> Iterator[RuleOutcome]:
        return self.outcomes(index)

    def outcomes(self, index: RunIndex) -> Iterator[RuleOutcome]:
        """Judge whole turns, and expected calls too, which no check on one call could do."""
        for turn in self._requests(index):
            steps = {step for step in self.steps if not _done_earlier(step, turn)}
            if self.goal in (right := right_tools(turn, index)):
                yield RuleOutcome(turn, steps.issubset(right), True)
                continue
            listed = steps & index.expected_tools
            if self.goal in (right := expected_tools(turn)) and len(listed) > 1:
                yield RuleOutcome(turn, listed.issubset(right), True)
            if self._failed_without(steps, turn, index):
                yield RuleOutcome(turn, False, False)

    def is_supported(self, evidence: Evidence) -> bool:
        if not (evidence.usually_kept() and evidence.harm_recurs()):
            return False
        # Expected calls show that the missing step was the fault. Else any cause is possible.
        if any(at.run.expected is not None for at in evidence.broke_failed):
            return evidence.counts.broke_failed > evidence.counts.broke_worked
        return evidence.breaking_fails()

    def describe(self, evidence: Evidence, index: RunIndex) -> Lesson:
        steps = _word_steps(self.steps, self.answers, index)
        text = f"Usually, call {steps}." if evidence.broke_worked else f"Call {steps}."
        if recurs([turn for turn in self._requests(index) if _went_on(turn, self.steps)]):
            text += " Make no further call unless the request asks for more."
        when = f"a request needs {self.goal}"
        if self.word:
            said = Counter(
                w for turn, _ in self.answers for w in re.findall(r"\w+", turn.text.lower())
            )
            spellings = (
                word for word, _ in said.most_common() if content_words(word) == {self.word}
            )
            when += f' and mentions "{next(spellings, self.word)}"'
        cues = tuple(sorted({*self.examples.cues(set(self.steps)), self.word} - {""}))
        return lesson(text, when, self.steps, by_request=True, cues=cues)

    def _requests(self, index: RunIndex) -> Iterator[Turn]:
        turns = index.turns_needing.get(self.goal, ())
        return (turn for turn in turns if not self.word or self.word in turn.stems)

    def _failed_without(self, steps: set[str], turn: Turn, index: RunIndex) -> bool:
        """Say whether the turn called the goal, left a step out, and failed for that."""
        run, calls = turn.run, [call for call in turn.calls if call.name == self.goal]
        if run.success is not False or not calls:
            return False
        lacking = steps - {call.name for call in turn.calls} - run.first_call.keys()
        if turn.calls[-1].failed:  # it never came to the later steps
            lacking &= set(self.steps[: self.steps.index(self.goal)])
        if run.expected is None:
            return bool(lacking)
        # Where look-ups are not listed, only the wrong call that follows shows a missing one.
        wrong = self.goal in run.expected and all(call.match != "right" for call in calls)
        return any(s in run.missing if s in index.expected_tools else wrong for s in lacking)


def _went_on(turn: Turn, steps: Sequence[str]) -> bool:
    """Say whether a turn needed just these steps, took them, and failed by making more calls."""
    if turn.run.success is not False or turn.run.missing or {*expected_tools(turn)} != {*steps}:
        return False
    matches = [call.match for call in turn.calls if not call.failed]
    return "wrong" not in matches and matches[:1] == ["right"] and matches[-1] == "extra"


def _rank(rule: ProcedureRule, evidence: Evidence) -> tuple[bool, int, int, Key]:
    """The simplest condition comes first, then the longest procedure, then the most broken."""
    names = rule.goal, rule.word, *rule.steps
    return bool(rule.word), -len(rule.steps), -evidence.counts.broke_failed, names


def _is_routine(calls: Sequence[IndexedCall], index: RunIndex) -> bool:
    """Say whether nearly every run makes a look-up, or it has one result for every question."""
    if not index.is_look_up(calls[0].name):
        return False
    one_result = len({call.result_hash for call in calls}) == 1 and calls[0].result_kind == "value"
    if one_result and len({call.signature for call in calls}) > limits.MIN_SCENARIOS_UNSTATED:
        return True  # a tool to think aloud in
    return count_runs(calls) >= limits.NEARLY_ALL * len(index.runs)


def _candidates(examples: ExampleSet, index: RunIndex) -> Iterator[ProcedureRule]:
    by_tool = defaultdict(list)
    for turn, tools in examples.examples:
        for name in tools:
            by_tool[name].append((turn, tools))
    preparing = {  # steps that are seldom an end in themselves, such as signing in
        name
        for name, answers in by_tool.items()
        if sum(tools[-1] == name for _, tools in answers) <= limits.MAX_LAST_SHARE * len(answers)
    }
    for goal, answers in sorted(by_tool.items()):
        always = _usual_steps(goal, answers, examples, index)
        steps_by_word = {"": always}
        others = Counter(step for _, tools in answers for step in tools if step not in always)
        for step in sorted(step for step in preparing & others.keys() if others[step] > 1):
            for word in _words_in_names(step, index) - _words_in_names(goal, index):
                asking = [answer for answer in answers if word in answer[0].stems]
                if step in _usual_steps(goal, asking, examples, index):
                    steps_by_word[word] = {*always, step}
        for word, steps in steps_by_word.items():
            if not 1 < len(steps) <= limits.MAX_PROCEDURE_STEPS:
                continue
            full = tuple(
                a for a in answers if steps <= {*a[1]} and (not word or word in a[0].stems)
            )
            if count_scenarios(turn for turn, _ in full) < limits.MIN_SCENARIOS_UNSTATED:
                continue
            order = tuple(sorted(steps, key=lambda s: (sum(t.index(s) for _, t in full), s)))
            look_ups = filter(index.is_look_up, order[: order.index(goal)])
            checkable = tuple(name for name in look_ups if index.is_direct(goal, name))
            rule = ProcedureRule(goal, order, word, full, examples, checkable)
            if _serves_goal(rule, index):
                yield rule


def _serves_goal(rule: ProcedureRule, index: RunIndex) -> bool:
    """Say whether the other steps are there for the goal's sake.

    They are if they all lead up to it, or if they follow it though the requests ask for it alone.
    """
    place = rule.steps.index(rule.goal)
    for _, tools in rule.answers:
        if any(tools.index(step) > tools.index(rule.goal) for step in rule.steps[:place]):
            return False

    def is_requested(tool: str) -> bool:
        words = content_words(tool)
        return 2 * sum(not words.isdisjoint(t.stems) for t, _ in rule.answers) > len(rule.answers)

    if not (later := rule.steps[place + 1 :]):
        return True
    requested_alone = is_requested(rule.goal) and not any(map(is_requested, later))
    return requested_alone and not (rule.word or index.is_look_up(rule.goal))


def _usual_steps(
    goal: str, answers: Sequence[Example], examples: ExampleSet, index: RunIndex
) -> set[str]:
    """Return the steps that most of these answers take, unless an earlier turn had taken them."""
    usual = set()
    for step, count in Counter(step for _, tools in answers for step in tools).items():
        if count < 2 or not index.has_tool(step):
            continue
        needed = sum(step in tools or not _done_earlier(step, turn) for turn, tools in answers)
        is_habit = step != goal and index.is_look_up(step) and examples.is_habit(step, goal)
        if count >= limits.USUAL * needed and not is_habit:
            usual.add(step)
    return usual


def _words_in_names(tool: str, index: RunIndex) -> set[str]:
    calls = index.by_tool.get(tool, [])[: limits.SAMPLE_SIZE]
    return content_words(" ".join([tool, *{path for call in calls for path in call.values}]))


def _done_earlier(step: str, turn: Turn) -> bool:
    first = turn.run.first_call.get(step)
    return first is not None and turn.run.calls[first].step < turn.step


def _word_steps(steps: Sequence[str], answers: Sequence[Example], index: RunIndex) -> str:
    """Word the steps, with what each is always given and what it hands on to the next."""
    turns = [right_calls(turn, index) for turn, _ in answers]
    # An earlier call of a tool in the same turn may have been a try that fell short.
    last_calls = [{call.name: call for call in calls} for calls in turns]
    calls = {step: [last[step] for last in last_calls if step in last] for step in steps}
    parts = [_with_settings(steps[0], calls[steps[0]], index)]
    for before, step in pairwise(steps):
        part = step if step == steps[-1] else _with_settings(step, calls[step], index)
        paths = _handed_on(before, calls[step])
        made = sum(call.name == before for turn in turns for call in turn)
        if len(paths) > 1 and made >= limits.NEARLY_ALL * len(paths) * len(calls[step]):
            parts[-1] += f" for each of {' and '.join(paths)}"
            part += " with the results"
        elif paths:
            part += f" with {' and '.join(paths)} from that result"
        in_order = sum(tools.index(before) < tools.index(step) for _, tools in answers)
        parts.append(
            f", then {part}" if in_order >= limits.NEARLY_ALL * len(answers) else f" and {part}"
        )
    return "".join(parts)


def _with_settings(step: str, calls: Sequence[IndexedCall], index: RunIndex) -> str:
    """Add each switch, number or option that was the same in several scenarios."""
    if count_scenarios(calls) < limits.MIN_SCENARIOS_UNSTATED or calls[0].form == "shell":
        return step
    paths = [path for path in constant_paths(calls) if not any(path in c.origins for c in calls)]
    return with_arguments(
        calls, [p for p in paths if _is_setting(calls[0].values[p][0], calls, index)]
    )


def _is_setting(value: object, calls: Sequence[IndexedCall], index: RunIndex) -> bool:
    """What the requests happened to share is no setting, and would be wrong for the next one."""
    if isinstance(value, str):
        return index.is_look_up(calls[0].name) and value.isidentifier() and value.islower()
    if isinstance(value, bool):
        return True
    return isinstance(value, int | float) and not all(f"{value:g}" in c.turn.text for c in calls)


def _handed_on(source: str, calls: Sequence[IndexedCall]) -> list[str]:
    """Return the arguments that these calls usually take from the result of `source`."""
    if count_scenarios(calls) < limits.MIN_SCENARIOS:
        return []
    taken = Counter(p for call in calls for p, origin in call.origins.items() if origin == source)
    return [show_path(path) for path in sorted(taken) if taken[path] >= limits.USUAL * len(calls)]
