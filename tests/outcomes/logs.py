"""Simulated logs in which the outcome can, or cannot, be told from the run."""

import json
from dataclasses import replace
from random import Random

from memdose_distill.library import outcomes
from memdose_distill.records import Run, Step


def order_run(number, ships, **fields):
    """The agent packs an order, and may forget to ship it. No call fails."""
    order = {"order": f"A{number}"}
    steps = [Step("user", f"Send out order A{number}."), Step("call", "packed", "pack", order)]
    steps += [Step("call", "shipped", "ship", order)] * ships
    steps.append(Step("agent", "Done."))
    name = f"run{number:03}"
    fields = {"task_id": name, "scenario": name} | fields
    return Run(id=name, task=steps[0].text, steps=tuple(steps), **fields)


def fill(store, labels=60, runs=100, **fields):
    """Store runs with no outcome, and label the first ones. Returns every true outcome."""
    truth = {f"run{number:03}": number % 2 == 0 for number in range(runs)}
    made = (order_run(n, ships, **fields) for n, ships in enumerate(truth.values()))
    store.add_runs(made, redacted=True, given=True)
    with store.database.writing():
        for id in list(truth)[:labels]:
            outcomes.label(store, id, truth[id])
    return truth


def scenario_log(seed):
    """Each scenario has its own words and always ends the same way, so nothing carries over."""
    random = Random(seed)
    for scenario in range(20):
        words = " ".join("".join(random.choices("abcdefgh", k=6)) for _ in range(20))
        success = scenario % 2 == 0
        for trial in range(6):
            run = order_run(6 * scenario + trial, True, scenario=str(scenario))
            steps = (*run.steps, Step("agent", words))
            yield replace(run, steps=steps, success=success if trial < 4 else None)


def verdict(outcome):
    return json.dumps({"reason": "It shows.", "outcome": outcome})
