"""A library with something for every page. The measured agent and the traffic are SIMULATED."""

from dataclasses import replace

from memdose_distill.library import decisions
from memdose_distill.library.importing import import_lessons
from memdose_distill.readers.plain import run_from_record
from memdose_distill.records import Citation, Lesson
from memdose_dosing.checks import Check
from tests.support.library import record
from tests.support.measured import calibrate, mine_sample, tasks
from tests.support.traffic import traffic

TOKEN = "a-token-for-tests"
ORIGIN = "http://127.0.0.1:8123"

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>\"'></textarea>{{ 7*7 }}"
REVERSED = "\u202egnp.exe"
MARKED_RUN = "../a/b?c=1#<i>d</i>&e"

DOUBTFUL = ("Ask before you cancel an order.", "Quote the tracking number in the reply.")
CONFLICTING = ("Always give prices in cents.", "Never give prices in cents.")
CHECKED = "Look an order up before you change its country."
CHECK = {"before": "set_country", "if": [{"called": "get_order", "not": True}]}


def marked_run():
    calls = [(f"tool{MARKUP}", {MARKUP: MARKUP}, f"Error: {MARKUP} {REVERSED} {'x' * 5000} cause")]
    fields = {"model": MARKUP, "feedback": MARKUP, "expected": MARKUP}
    run = run_from_record(record(MARKUP, calls, False, asked=f"Marked {MARKUP}", **fields))
    return replace(run, id=MARKED_RUN, instructions=MARKUP, time="2026-03-01T09:00:00Z")


def unlabelled_runs():
    for n in range(3):
        run = run_from_record(record(f"open{n}", [("look", {}, "Fine")], None))
        yield replace(run, id=f"open{n}", time=f"2026-02-0{3 - n}T09:00:00Z")


def fill(store):
    store.add_runs([marked_run(), *unlabelled_runs()])
    mine_sample(store)
    calibrate(store, f"scripted{MARKUP}", tasks(scenarios=6), confirm_on=tasks("test", 3))
    cited = (Citation(MARKED_RUN, (0, 1)),)
    lessons = [
        Lesson(text=DOUBTFUL[0], origin="import:a.md", doubt="a second run disagrees"),
        Lesson(text=DOUBTFUL[1], origin="import:a.md", doubt=MARKUP, citations=cited),
        *(Lesson(text=text, origin=f"import:{text[0]}.md") for text in CONFLICTING),
    ]
    import_lessons(store, lessons)
    decisions.add(store, f"Marked {MARKUP}", when=MARKUP)
    decisions.add(store, CHECKED, check=Check.from_json(CHECK))
    store.add_runs(traffic(200, 0.4, 0.8))
    store.add_runs(traffic(200, 0.8, 0.3, model=MARKUP))


def status_of(store, text):
    (found,) = (each for each in store.guidelines() if each.text == text)
    return found.status


def id_of(store, text):
    (found,) = (each for each in store.guidelines() if each.text == text)
    return found.id
