"""Consolidates generated lessons at two sizes, and compares their time and memory.

The lessons are synthetic: a tenth contradict another, three tenths repeat one, and the rest are
distinct, over a vocabulary that does not grow. Each size runs in a process of its own, from
lessons in memory to a committed version, without a model.
"""

import argparse
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import accumulate, product
from multiprocessing import get_context

from memdose_distill.library.store import Store
from memdose_distill.merge.consolidate import consolidate
from memdose_distill.merge.records import Source
from memdose_distill.records import Citation, Lesson
from memdose_dosing.retrieval.embedder import load_embedder

WORDS = ["".join(parts) for parts in product("bdgkmprvz", "aiou", "bdgkmprvz", "aiou", "kmx")]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def generate(size: int) -> list[Lesson]:
    chance, texts = random.Random(0), []
    for _ in range(size // 10):
        advice = []
        for _ in range(6):
            words = chance.choices(WORDS, cum_weights=ZIPF, k=12)
            tool = f"{chance.choice(WORDS[:30])}_{chance.choice(WORDS[:30])}"
            advice.append(f"pass the {' '.join(words)} to {tool}.")
        texts += [f"Always {each}" for each in advice]
        texts += [f"Make sure to {advice[0]}", advice[1].upper(), f"You must {advice[2]}"]
        texts.append(f"Never {advice[3]}")
    chance.shuffle(texts)
    return [
        Lesson(text=text, origin="model:synthetic", citations=(Citation(f"run{n // 4}", (1,)),))
        for n, text in enumerate(texts)
    ]


def measure(size: int) -> dict[str, float]:
    lessons = generate(size)
    with tempfile.TemporaryDirectory() as folder, Store.open(folder, create=True) as store:
        cpu, wall = time.process_time(), time.perf_counter()
        before, book = store.begin_change()
        for id in {lesson.citations[0].run for lesson in lessons}:
            book.sources[id] = Source(digest=id, task_id=id, scenario=id, task=f"Task {id}")
        consolidate(book, lessons, load_embedder)
        store.commit(before, book, "benchmark")
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "cpu": cpu,
        "wall": wall,
        "megabytes": peak / (2**20 if sys.platform == "darwin" else 2**10),
        "merged": len(lessons) - len(book.entries),
        "conflicts": sum(len(entry.rivals) for entry in book.entries.values()) // 2,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lessons", type=int, default=50_000)
    most = parser.parse_args().lessons
    results = []
    for size in (most // 10, most):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            results.append(found := pool.submit(measure, size).result())
        print(
            f"{size:,} lessons: {found['cpu']:.1f} s of CPU ({found['wall']:.1f} s wall), "
            f"{found['megabytes']:.0f} MB; merged {found['merged']:,} of {size // 10 * 3:,} "
            f"repeats, linked {found['conflicts']:,} of {size // 10:,} conflicts",
            flush=True,
        )
    ratio = results[1]["cpu"] / results[0]["cpu"]
    print(f"Ten times the lessons took {ratio:.1f} times the CPU. Targets: 13 times, 2,048 MB.")
    return int(ratio > 13 or results[1]["megabytes"] >= 2048)


if __name__ == "__main__":
    sys.exit(main())
