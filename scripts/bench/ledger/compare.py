"""Five kinds of recall on long runs, at one token budget.

    python scripts/bench/ledger/compare.py [--part tuning] [--misses] [--model local/...]

A question is right when the fact that holds was delivered and no overturned one comes after it.
"misled" counts answers that end on an overturned fact, and "old" those that have one anywhere.
With MEMDOSE_SAMPLES set, one run has real coding logs between its subjects. With --model, that
model also answers each question of the last run from what was delivered.
"""

import argparse
import os
from pathlib import Path

import numpy as np
from runs import UNRELATED, Question, has, identifier_questions, long_run, sentences

from memdose_distill.llm.client import LLMClient
from memdose_distill.llm.settings import ModelSettings
from memdose_distill.session.ledger import Ledger
from memdose_dosing.calibration.comparison import gain_interval, rate_interval
from memdose_dosing.retrieval.embedder import load_embedder

_VECTORS = {}


def policies(exchanges, tokens):
    messages = [message for exchange in exchanges for message in exchange]
    ledger, history = Ledger(), []
    for exchange in exchanges:
        history += exchange
        ledger.add(history)
    # Sentences of what was said, and tools' output in pieces, which suits similarity best.
    units = [
        unit
        for m in messages
        for unit in (_pieces(m["content"]) if m["role"] == "tool" else sentences(m["content"]))
    ]
    vectors = np.array([_vector(unit) for unit in units])

    def similar(question, most):
        kept, room = [], 4 * tokens
        for at in np.argsort(-(vectors @ _vector(question.text)), kind="stable")[:most]:
            if (room := room - len(units[at]) - 1) < 0:
                break
            kept.append(at)
        return "\n".join(units[at] for at in sorted(kept))

    recent = "\n".join(message["content"] for message in messages)[-4 * tokens :]
    return {
        "no recall": lambda question: "",
        "most recent": lambda question: recent,
        "similarity": lambda question: similar(question, None),
        "similarity, best one": lambda question: similar(question, 1),
        "ledger": lambda question: ledger.recall(question.text, tokens).text,
        "oracle": lambda question: "\n".join(question.current),
    }


def _pieces(text):
    pieces = [""]
    for line in text.splitlines():
        if len(pieces[-1]) + len(line) > 400:
            pieces.append("")
        pieces[-1] += f"{line[:400]}\n"
    return [piece.strip() for piece in pieces if piece.strip()]


def _vector(text):
    if text not in _VECTORS:
        _VECTORS[text] = load_embedder().embed([text])[0]
    return _VECTORS[text]


def share(results, interval=rate_interval):
    low, high = interval(np.array(results, float), np.ones(len(results)))
    return f"{np.mean(results):4.0%} ({low:.0%} to {high:.0%})"


def report(title, ways, questions, names, unrelated, misses):
    print(f"\n{title}: {len(questions)} questions, {len(names)} names, {len(unrelated)} unrelated")
    print(f"{'':21}right (95% interval)  delivered  misled  old  tokens  names  silent")
    for name, way in ways.items():
        texts = [way(question) for question in questions]
        got = np.array([q.delivered(text) for q, text in zip(questions, texts, strict=True)])
        stale = np.array([q.misled(text) for q, text in zip(questions, texts, strict=True)])
        old = sum(q.has_overturned(text) for q, text in zip(questions, texts, strict=True))
        named = sum(q.right in " ".join(way(q).split()) for q in names)
        silent = sum(not way(question) for question in unrelated)
        print(
            f"{name:21}{share(got & ~stale):22}{got.sum():9}{stale.sum():8}{old:5}"
            f"{np.mean([len(text) / 4 for text in texts]):8.0f}{named:7}{silent:8}"
        )
    for question in (*questions, *names, *unrelated) if misses else ():
        text = ways["ledger"](question)
        if text if not question.right else not question.delivered(text) or question.misled(text):
            print(f"\n{question.text} ({question.right})\n{text}")


def answer(model, ways, questions):
    """An answer is right when it has the value that holds, and not the superseded one."""
    results = {}
    with LLMClient(ModelSettings(model, context=1024)) as gateway:
        for name in ("ledger", "most recent", "similarity"):
            results[name] = []
            for question in questions:
                notes = f"Notes from our conversation:\n{ways[name](question)}"
                prompt = f"{notes}\n\nAnswer from the notes, in a few words. {question.text}"
                reply = gateway.complete([{"role": "user", "content": prompt}], max_tokens=24).text
                stale = bool(question.wrong) and has(reply, question.wrong)
                results[name].append(has(reply, question.right) and not stale)
            print(
                f"{model}, {name}: {sum(results[name])} right, {share(results[name])}", flush=True
            )
    for name in ("most recent", "similarity"):
        gains = np.subtract(results["ledger"], results[name], dtype=float)
        print(f"The ledger's gain over {name}: {share(gains, gain_interval)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=list(UNRELATED), default="held_out")
    parser.add_argument("--tokens", type=int, default=150)
    parser.add_argument("--misses", action="store_true", help="print what the ledger got wrong")
    parser.add_argument("--model")
    options = parser.parse_args()
    unrelated = [Question(text, "", "", ()) for text in UNRELATED[options.part].split("|")]
    samples = os.environ.get("MEMDOSE_SAMPLES")
    for seed, logs in enumerate([None, Path(samples)] if samples else [None]):
        exchanges, questions = long_run(options.part, seed, logs)
        ways = policies(exchanges, options.tokens)
        names = identifier_questions(exchanges) if logs else []
        title = f"{sum(map(len, exchanges))} messages, with {'real logs' if logs else 'filler'}"
        report(title, ways, questions, names, unrelated, options.misses)
    if options.model:
        answer(options.model, ways, questions)


if __name__ == "__main__":
    main()
