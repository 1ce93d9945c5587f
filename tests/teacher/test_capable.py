"""A scripted teacher gives lessons that a capable model wrote for the public samples."""

import json
import re

import pytest

from memdose_distill.library.mining import mine
from memdose_distill.library.store import Store
from memdose_distill.readers.read import ReadOptions, ReadReport, read_runs
from memdose_dosing.text import content_words, identifiers
from tests.support.model_server import prompt_text
from tests.support.teaching import scripted

pytestmark = pytest.mark.slow

CODING = {
    "astropy": "mini-swe-agent/astropy*",
    "marshmallow": "swe-agent/marshmallow*",
    "pydicom": "swe-agent/pydicom*",
    "cc-todo": "claude-code/fe5e*",
    "cc-update": "claude-code/5c03*",
    "cc-init": "claude-code/1af7*",
}


def teacher(lessons, openings):
    def reply(request):
        prompt = prompt_text(request)
        if "tidy a numbered list" in prompt:
            groups = {}
            for number, line in re.findall(r"^\[(\d+)\] (.*)", prompt, re.MULTILINE):
                for lesson in lessons:
                    if line.startswith(lesson["text"]):
                        groups.setdefault(lesson["group"], []).append(int(number))
            merges = [{"members": members} for members in groups.values()]
            return json.dumps({"merges": merges, "conflicts": []})
        if "# The runs" not in prompt:  # The owner's corrections are asked about separately.
            return json.dumps({"guidelines": []})
        task = next((task for task, words in openings.items() if words(prompt)), None)
        own = [lesson for lesson in lessons if lesson["task"] == task]
        return json.dumps({"lessons": [x | {"steps": cited(x, prompt)} for x in own]})

    return reply


def cited(lesson, prompt):
    """The first call of a tool that the lesson names, and the line after it."""
    calls = re.findall(r"^\[(\d+)\] (\w+)\(", prompt, re.MULTILINE)
    call = int(next((number for number, tool in calls if tool in lesson["text"]), calls[0][0]))
    return [call, call + 1]


def opens_with(runs):
    starts = [run.task.strip().splitlines()[0][:60] for run in runs]
    users = [x for run in runs for x in re.findall(r"[a-z]+_[a-z]+_\d{4}\b", str(run.steps))[:1]]
    return lambda prompt: any(s in prompt for s in starts) and all(u in prompt for u in users)


@pytest.fixture(scope="module")
def taught(samples, tmp_path_factory):
    def read(pattern):
        return list(read_runs(list(map(str, samples.glob(pattern))), ReadOptions(), ReadReport()))

    lessons = json.loads((samples / "teacher-lessons.json").read_text())
    airline = read("tau-bench/*.json")
    tasks = {name: read(pattern) for name, pattern in CODING.items()}
    for name in sorted({lesson["task"] for lesson in lessons} - CODING.keys()):
        tasks[name] = [run for run in airline if f"airline-{run.task_id}" == name]
    reply = teacher(lessons, {name: opens_with(runs) for name, runs in tasks.items()})
    folder = tmp_path_factory.mktemp("taught")
    with Store.open(folder, create=True) as store, scripted(reply) as (llm, _):
        assert not mine(store, [run for runs in tasks.values() for run in runs], llm).failed
        book = store.snapshot()
    homes = {x.text: (x, e.guideline) for e in book.entries.values() for x in book.lessons_of(e)}
    return [(lesson, *homes.get(lesson["text"], (None, None))) for lesson in lessons]


def test_no_lesson_is_refused_and_only_an_install_is_in_doubt(taught):
    assert [given["text"] for given, kept, _ in taught if not kept or kept.refused] == []
    assert [given["group"] for given, kept, _ in taught if kept.doubt] == ["numpy-pin"]


def test_the_free_bags_lessons_become_one_guideline(taught):
    (home,) = {home for given, _, home in taught if given["group"] == "free-bags"}
    assert home.support == 3
    assert "book_reservation" in home.text and "update_reservation_baggages" in home.text


def test_no_advice_is_lost_in_a_merge(taught):
    for given, _, home in taught:
        said = f"{home.when} {home.text}"
        assert identifiers(given["text"]) <= identifiers(said)
        words = content_words(given["text"])
        assert len(words & content_words(said)) >= len(words) / 2, given["text"]
