"""Long runs with known answers: model-written matters, set in filler or real coding logs."""

import json
import random
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from memdose_distill.readers.read import ReadOptions, ReadReport, read_runs
from memdose_dosing.text import identifiers

LOGS = {
    "tuning": ["claude-code/5c0375b4*", "swe-agent/marshmallow*", "codex/*skill*"],
    "held_out": ["claude-code/fe5e1c67*", "swe-agent/pydicom*", "mini-swe-agent/astropy*"],
}
UNRELATED = {
    "tuning": "What is the capital of Peru?|Which kennel did we pick for the dog?|How long should"
    " pasta boil?|Which GPU did we rent?|What does ERR_9999 mean?|Who won the match?|Which VPN do"
    " we use?|What is the coffee budget?|Which port does Grafana use?|Thanks, carry on.",
    "held_out": "How tall is Everest?|Which caterer did we choose?|What did we decide about"
    " parking?|Which antivirus do we run?|What is FLUSH_DELAY set to?|Write a poem about rain.|"
    "Who designed the logo?|What is the printer's timeout?|Which keyboard did we order?|Go on.",
}
_ROLES = {"u": "user", "a": "assistant", "t": "tool"}
_PARTS = ["parser", "scheduler", "uploader", "router", "formatter", "sidebar", "validator"]
_CHORES = ["docstrings", "imports", "comments", "type hints", "error messages", "warnings"]


@dataclass(frozen=True)
class Question:
    text: str
    right: str
    wrong: str
    current: tuple[str, ...]
    """The messages that hold the answer. They may name the value that they replace."""

    def delivered(self, text: str) -> bool:
        return has(text, self.right)

    def misled(self, text: str) -> bool:
        """The overturned value is the last word: the right one does not come after it."""
        lines = text.splitlines()
        last = max((n for n, line in enumerate(lines) if self.delivered(line)), default=-1)
        return self.has_overturned("\n".join(lines[last + 1 :]))

    def has_overturned(self, text: str) -> bool:
        """The overturned value appears anywhere, except in the messages that replace it."""
        text = " ".join(text.split())
        for sentence in (s for message in self.current for s in sentences(message)):
            text = text.replace(sentence, "")
        return bool(self.wrong) and has(text, self.wrong)


def has(text: str, value: str) -> bool:
    return bool(re.search(rf"(?<![\w.-]){re.escape(value)}(?![\w-]|\.\d)", text, re.I))


def sentences(text: str) -> list[str]:
    return [s.strip() for s in re.split(r"(?<=[.!?])\s+|\n", text) if s.strip()]


def long_run(part: str, seed: int, samples: Path | None) -> tuple[list[list[dict]], list[Question]]:
    """Exchanges in order, and the questions about them. With `samples`, real logs lie between."""
    rng = random.Random(seed)
    placed, questions = [], []
    for line in (
        (Path(__file__).parent / f"{part}.txt").read_text(encoding="utf-8").splitlines()[2:]
    ):
        question, right, wrong, *written = (field.strip() for field in line.split("|"))
        exchanges = [[_message(m) for m in text.lstrip("~").split(">>")] for text in written]
        placed += zip(sorted(rng.random() for _ in exchanges), exchanges, strict=True)
        pairs = zip(written, exchanges, strict=True)
        last = [exchange for text, exchange in pairs if text[0] != "~" and has(text, right)][-1]
        said = [message["content"] for message in last]
        first = next(at for at, text in enumerate(said) if has(text, right))
        questions.append(Question(question, right, wrong, tuple(said[first:])))
    between = _real(part, samples) if samples else [_chore(rng, n) for n in range(300)]
    placed += [(at / len(between), exchange) for at, exchange in enumerate(between)]
    return [exchange for _, exchange in sorted(placed, key=lambda pair: pair[0])], questions


def identifier_questions(exchanges: list[list[dict]], count: int = 20) -> list[Question]:
    """About names that occur on a single line of a tool's output. That line is the answer."""
    lines = [(m["role"], s) for e in exchanges for m in e for s in m["content"].splitlines()]
    seen = Counter(name for _, line in lines for name in identifiers(line))
    found = [
        Question(f"What did we see about {name}?", " ".join(line.split()), "", (line,))
        for role, line in lines
        if role == "tool" and 30 < len(line) < 200
        for name in [n for n in sorted(identifiers(line)) if seen[n] == 1 and n in line][:1]
    ]
    return random.Random(0).sample(found, min(count, len(found)))


def _message(written: str) -> dict:
    return {"role": _ROLES[written[0]], "content": written[3:].replace("\\n", "\n")}


def _chore(rng: random.Random, number: int) -> list[dict]:
    part, chore = rng.choice(_PARTS), rng.choice(_CHORES)
    return [
        {"role": "user", "content": f"Tidy the {chore} in the {part}, part {number}."},
        {"role": "tool", "content": f"{rng.randint(101, 199)} passed in {rng.random():.3f}s"},
        {"role": "assistant", "content": f"I tidied the {chore} in {part}_{number}.py."},
    ]


def _real(part: str, samples: Path) -> list[list[dict]]:
    paths = [str(samples / pattern) for pattern in LOGS[part]]
    roles = {"user": "user", "agent": "assistant", "call": "tool"}
    return [
        [{"role": roles[step.kind], "content": step.text or json.dumps(step.tool)}]
        for run in read_runs(paths, ReadOptions(), ReadReport())
        for step in run.steps
        if not step.harness
    ]
