"""Simulated runs of made-up domains with planted rules, decoys and noise, and their scoring."""

import json
import random
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from memdose_distill.records import Lesson, Run, Step

OUTAGES = ("503 Service Unavailable", "upstream timed out", "Something went wrong")
ONE_OFFS = ("ledger checksum drifted", "worker was evicted", "lease renewal raced")


@dataclass(frozen=True)
class Rule:
    kind: str
    """`argument`, `first`, `refusal` or `futile` give errors; `habit` does not.

    Nothing in the runs shows a way past a `refusal`, so a guideline on one counts as extra.
    """
    tool: str
    words: Sequence[str]
    """Patterns that a guideline must all match, beside the tool's name, to have found it."""
    subject: str = ""
    """The argument, or the other tool."""
    error: str = ""
    """May hold `{value}` and `{n}`, a number."""
    spoil: Callable | None = None
    """Makes a wrong value from a right one. Without it, the argument is left out."""
    fixed: float = 0.6
    """How often the agent recovers."""


@dataclass(frozen=True)
class Domain:
    name: str
    form: str
    tools: dict[str, dict[str, Callable]]
    """For each tool, how to draw a right value of each argument."""
    jobs: Sequence[Sequence[str]]
    """The right sequences of calls."""
    rules: Sequence[Rule]
    idle: Sequence[str] = ()
    """Decoys: tools called by chance, or (the first) mostly on easy tasks."""
    wrap: Callable[[str], str] = field(default=lambda message: f"Error: {message}")


def generate(domain: Domain, runs: int, seed: int = 0, trials: int = 4) -> Iterator[Run]:
    for number in range(runs):
        task = number // trials
        steps, success = _play(
            domain,
            random.Random(f"{seed} task {task}"),
            random.Random(f"{seed} run {number}"),
            task,
        )
        yield Run(
            id=f"{domain.name}-{seed}-{number}",
            task_id=f"t{task}",
            scenario=f"t{task}",
            task=steps[0].text,
            steps=tuple(steps),
            success=None if number % 23 == 22 else success,
            environment=domain.name,
        )


def _play(domain: Domain, task: random.Random, luck: random.Random, number: int):
    job = domain.jobs[number % len(domain.jobs)]
    drawn = {tool: {a: draw(task) for a, draw in domain.tools[tool].items()} for tool in job}
    for arguments in drawn.values():
        for name in arguments:
            arguments[name] = next(other[name] for other in drawn.values() if name in other)
    easy = task.random() < 0.5
    success = luck.random() < (0.97 if easy else 0.75)
    steps = [Step("user", f"Please {job[-1]}: {json.dumps(drawn[job[-1]])}")]

    def call(tool, arguments, error=""):
        steps.append(_step(domain, tool, arguments, error, luck))

    rules = [rule for rule in domain.rules if rule.tool in job and luck.random() < 0.25]
    for position, tool in enumerate(domain.idle):
        if luck.random() < (0.4 if position else 0.85 if easy else 0.15):
            call(tool, {})
    for tool in job:
        if any(rule.kind in ("first", "habit") and rule.subject == tool for rule in rules):
            continue
        right = dict(drawn[tool])
        if luck.random() < 0.06:
            call(tool, right, luck.choice(OUTAGES))
        elif luck.random() < 0.003:
            call(tool, right, f"{luck.choice(ONE_OFFS)} near {luck.randbytes(4).hex()}")
        for rule in sorted((r for r in rules if r.tool == tool), key=lambda r: r.kind != "first"):
            if rule.kind == "habit":
                success = success and luck.random() < 0.1
                continue
            wrong = dict(right)
            if rule.kind == "argument" and rule.spoil:
                wrong[rule.subject] = rule.spoil(right[rule.subject])
            elif rule.kind == "argument":
                del wrong[rule.subject]
            error = rule.error.format(value=wrong.get(rule.subject), n=task.randint(11, 999))
            for _ in range(3 if rule.kind == "futile" else 1 + (luck.random() < 0.2)):
                call(tool, wrong, error)
            if rule.kind in ("futile", "refusal") or luck.random() >= rule.fixed:
                return steps, False
            if rule.kind == "first":
                call(rule.subject, drawn[rule.subject])
        call(tool, right)
    return [*steps, Step("agent", "Done.")], success


def _step(domain: Domain, tool: str, arguments: dict, error: str, luck: random.Random) -> Step:
    text = domain.wrap(error) if error else json.dumps({"ok": True, "took": luck.randint(1, 99)})
    if domain.form == "json":
        return Step("call", text, tool, arguments, bool(error))
    if domain.form == "shell":
        options = (k if v is True else f"{k} {shlex.quote(str(v))}" for k, v in arguments.items())
        line = f"{luck.choice(['', 'cd /srv && '])}{tool} {' '.join(options)}"
        return Step("call", text, "bash", {"command": line}, bool(error))
    lines = [f"{name} = {value!r}" for name, value in arguments.items() if luck.random() < 0.3]
    named = {line.split()[0] for line in lines}
    given = ", ".join(f"{k}={k if k in named else repr(v)}" for k, v in arguments.items())
    lines.append(f"print({tool}({given}))")
    if error:
        frame = f'  File "<string>", line {len(lines)}, in <module>\n    {lines[-1]}'
        text = f"Traceback (most recent call last):\n{frame}\n{text}"
    return Step("call", text, "python", {"code": "\n".join(lines)}, bool(error))


@dataclass(frozen=True)
class Score:
    found: int
    missed: list[Rule]
    extra: list[str]
    """Guidelines that match no planted rule, or one that another has matched."""

    @property
    def recall(self) -> float:
        return self.found / (self.found + len(self.missed))

    @property
    def precision(self) -> float:
        return self.found / max(self.found + len(self.extra), 1)


def score(domain: Domain, lessons: Sequence[Lesson]) -> Score:
    """A job's own sequence of calls is neither a planted rule nor a wrong one."""
    jobs = {tuple(job) for job in domain.jobs}
    said = (
        re.sub(r"^(Usually, c|C)all |\(.*?\)| with `.*? from that result|\.$", "", x.text)
        for x in lessons
    )
    steps = [
        (x.text, tuple(re.split(", then | and ", s))) for x, s in zip(lessons, said, strict=True)
    ]
    texts, missed = [text for text, sequence in steps if sequence not in jobs], []
    rules = [rule for rule in domain.rules if rule.kind != "refusal"]
    for rule in rules:
        if rule.kind == "habit":  # a procedure has to name the step, and then the tool
            order = f"{re.escape(rule.subject)}.*, then .*{re.escape(rule.tool)}"
            naming = [x.text for x in lessons if x.by_request and re.search(order, x.text)]
            texts = [text for text in texts if text not in naming]
            missed += [] if naming else [rule]
            continue
        patterns = [re.escape(rule.tool), re.escape(rule.subject), *rule.words]
        # The rule has to be in the advice: quoting the error does not count.
        matching = [t for t in texts if all(re.search(p, t.split("(error")[0]) for p in patterns)]
        if matching:
            texts.remove(matching[0])
        else:
            missed.append(rule)
    return Score(len(rules) - len(missed), missed, texts)
