"""Worked examples, from a log to a prompt. The runs are invented and the agents are simulated."""

import json
import random
from dataclasses import replace

import jsonschema
import pytest

import memdose
from memdose_distill.library.store import Store
from memdose_distill.llm.settings import ModelSettings
from memdose_dosing.errors import InputError
from memdose_dosing.records import Task
from memdose_dosing.render import EXAMPLE_HEADING
from memdose_dosing.text import estimate_tokens
from memdose_eval.environments.own_agent.environment import FunctionEnvironment
from memdose_eval.episodes.runner import Runner
from memdose_eval.experiments.learn import learn
from tests.support.evidence_runs import examples, python, run, shell, tool
from tests.support.logs import said, write

BOOK = (
    "find_flight(city=<from the request>), then book_flight(flight=<from the result of "
    "find_flight>)"
)
WASH = "wash_bus(bus=<from the request>)"
CITIES = "Oslo", "Lima", "Cairo", "Perth", "Quito", "Hanoi"
ASK_BOOK, ASK_WASH = "Book me a flight to Madrid.", "Wash the bus B-77, please."
DOSE = "none:examples=2"
BOTH_KINDS = "--kind", "example", "--kind", "strategy"


def booking(n, city):
    flight = f"FL-{n}8431"
    return [
        tool("find_flight", result=json.dumps({"flight": flight}), city=city),
        tool("book_flight", flight=flight),
    ]


def booked(count=6, **fields):
    return [
        run(n, *booking(n, city), task=f"Book me a flight to {city}.", **{"success": True} | fields)
        for n, city in enumerate(CITIES[:count])
    ]


def washed():
    return [
        run(n, tool("wash_bus", bus=f"B-{n}"), task=f"Wash the bus B-{n}, please.", success=True)
        for n in range(50, 56)
    ]


def messages_of(each):
    messages = [said("user", each.task)]
    for n, step in enumerate(each.steps):
        function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
        call = {"id": f"c{n}", "type": "function", "function": function}
        messages.append(said("assistant", None, tool_calls=[call]))
        messages.append(said("tool", step.text, tool_call_id=f"c{n}"))
    return messages


@pytest.fixture
def library(tmp_path, cli):
    rows = [
        {"task_id": each.task_id, "success": True, "messages": messages_of(each)}
        for each in booked() + washed()
    ]
    cli("mine", write(tmp_path / "runs.jsonl", rows))
    return memdose.Library(tmp_path / ".memdose")


def test_a_turn_is_cut_into_subtasks_whose_values_are_replaced_by_their_origin():
    both = [
        replace(each, steps=(*each.steps, other.steps[0]), task=f"{each.task} {other.task}")
        for each, other in zip(booked(), washed(), strict=True)
    ]
    alone = [replace(each, id=f"x{each.id}", scenario=f"x{each.id}") for each in washed()]
    assert examples(both + alone) == [BOOK, WASH]


@pytest.mark.parametrize(
    "runs",
    [
        booked(2),
        booked(scenario="one"),
        booked(success=False),
        booked(success=None),
        [run(n, shell(f"deploy --to host{n}"), success=True) for n in range(6)],
        [run(n, python(f"print({n})"), success=True) for n in range(6)],
    ],
)
def test_no_example_comes_from_few_scenarios_unproven_runs_or_commands(runs):
    assert examples(runs) == []


@pytest.mark.parametrize("seed", range(5))
def test_no_value_of_a_run_stands_in_an_example(seed):
    rng = random.Random(seed)
    shared = f"secret{rng.getrandbits(40)}"

    def value():
        own = f"secret{rng.getrandbits(40)}"
        return rng.choice([own, shared, [own], {own: shared}, {"key": [own]}])

    runs = [
        run(n, tool("pay", to=value(), card=shared), task=f"Pay {shared} for job {n}", success=True)
        for n in range(20)
    ]
    [text] = examples(runs)
    assert text.startswith("pay(") and "secret" not in text


def test_words_that_any_subtask_may_follow_teach_no_example():
    def asked(runs):
        wordings = [f"Yes, {word}." for word in ("please", "go ahead", "do it", "fine")]
        return [
            replace(each, id=f"{each.id}{text}", scenario=f"{each.id}{text}", task=text)
            for each in runs
            for text in wordings
        ]

    assert examples(asked(booked() + washed())) == []
    assert len(examples(asked(washed()))) == 1


@pytest.mark.parametrize("answer", ["a question", "a rare call"])
def test_a_request_like_those_that_needed_no_example_gets_none(tmp_path, cli, answer):
    rows = [messages_of(each) for each in washed()]
    for n in range(6):
        request = f"Do not wash the bus B-{n} yet. When is there a free slot?"
        if answer == "a question":
            rows.append([said("user", request), said("assistant", "On which day?")])
        else:
            rows.append(messages_of(run(n, tool(f"get_slots_{'abcdef'[n]}"), task=request)))
    runs = [{"task_id": f"t{n}", "success": True, "messages": m} for n, m in enumerate(rows)]
    assert "Worked examples: 1." in cli("mine", write(tmp_path / "runs.jsonl", runs)).out
    assert "\n1 worked example. " in cli("list", "--kind", "example").out
    cli("export", "--output", "pack.json")

    exported = memdose.load_pack(tmp_path / "pack.json")
    for pack in (memdose.Library(tmp_path / ".memdose").pack(), exported):
        assert WASH in pack.select(ASK_WASH, dose=DOSE).text
        assert pack.select("Don't wash the bus B-77 yet. Is a slot free?", dose=DOSE).text == ""


def test_examples_are_listed_apart_and_are_never_given_as_guidelines(library, cli):
    assert cli("list", "--json").json == [] and library.guidelines() == []
    assert "--kind example lists the worked examples (2)" in cli("list").out
    assert "0 guidelines. 2 worked examples." in cli("list", *BOTH_KINDS).out
    assert {g["text"] for g in cli("list", "--kind", "example", "--json").json} == {BOOK, WASH}
    for dose in (None, "full", "curated:recall=turn", "curated:examples=0"):
        assert library.pack().select(ASK_BOOK, dose=dose).text == ""


def test_an_exported_pack_gives_the_example_of_a_like_request_and_none_when_unsure(
    library, cli, tmp_path, pytestconfig
):
    cli("export", "--output", "pack.json")
    saved = (tmp_path / "pack.json").read_text()
    schema = json.loads((pytestconfig.rootpath / "data/pack.schema.json").read_text())
    jsonschema.validate(json.loads(saved), schema)
    assert not any(value in saved for value in (*CITIES, "FL-", "B-5"))
    cli("export", "--output", "pack.json", "--check")

    for pack in (library.pack(), memdose.load_pack(tmp_path / "pack.json")):
        assert pack.select(ASK_BOOK, dose=DOSE).text == f"{EXAMPLE_HEADING}\n- {BOOK}"
        assert pack.select(ASK_WASH, dose=DOSE).text == f"{EXAMPLE_HEADING}\n- {WASH}"
        assert pack.select("What is the square root of two?", dose=DOSE).text == ""
        assert pack.select(ASK_BOOK, dose=DOSE, tools=["wash_bus"]).text == ""


@pytest.mark.parametrize(
    ("dose", "shown"),
    [(DOSE, [BOOK]), (f"{DOSE},recall=turn", [BOOK, WASH]), ("curated:examples=1", [BOOK])],
)
def test_applying_twice_changes_nothing_and_another_dose_takes_the_example_out(
    library, dose, shown
):
    pack = library.pack()
    messages = [said("user", ASK_BOOK), said("assistant", "Done."), said("user", ASK_WASH)]

    dosed = pack.apply(messages, dose=dose)

    assert [text for text in (BOOK, WASH) if text in json.dumps(dosed)] == shown
    assert pack.apply(dosed, dose=dose) == dosed
    assert pack.apply(dosed, dose="none") == messages


@pytest.mark.parametrize("budget", [0, 20, 60, 150])
def test_examples_keep_to_the_budget_of_a_conversation(library, budget):
    messages = [said("user", ASK_BOOK), said("assistant", "Done.")] * 8
    dosed = library.pack().apply(messages, dose=f"curated:budget={budget},recall=turn,examples=1")
    added = [a["content"][len(b["content"]) :] for a, b in zip(dosed, messages, strict=True)]
    assert sum(map(estimate_tokens, filter(None, added))) <= budget
    assert any(added) or budget < 150


def test_a_retired_example_is_not_given_or_mined_again(library, cli):
    [id] = library.pack().select(ASK_BOOK, dose=DOSE).retrieved
    cli("retire", id)
    cli("mine")
    assert [example.text for example in library.pack().examples] == [WASH]


def test_a_rule_file_says_that_it_cannot_give_examples(library, cli):
    cli("add", "Be brief.")
    done = cli("export", "--format", "agents-md", "--dose", "curated:examples=2")
    assert "cannot retrieve worked examples" in done.err + done.out


@pytest.mark.parametrize(
    "dose", ["none:recall=turn", "full:examples=0,recall=turn", "none:examples"]
)
def test_a_setting_that_could_do_nothing_is_refused(library, dose):
    with pytest.raises(InputError, match="is not a dose"):
        library.pack().select(ASK_BOOK, dose=dose)


@pytest.mark.slow
def test_calibration_prescribes_examples_and_goes_stale_when_they_change(library, cli, tmp_path):
    def agent(request):
        return {"success": BOOK in request["guidelines"], "tokens": 99 + len(request["guidelines"])}

    cli("add", "Be brief.")
    tasks = [Task(f"d{n}", instruction=f"Book me a flight to gate {n}.") for n in range(30)]

    verdict = memdose.calibrate(tasks, agent, model="sim", library=library)

    assert verdict.dose == DOSE and verdict.gain_proven
    cli("report")
    assert "gets only examples (" in (tmp_path / "memdose-report.html").read_text()
    cli("export", "--output", "pack.json")
    pack = memdose.load_pack(tmp_path / "pack.json")
    [id] = pack.select(ASK_BOOK, "sim").retrieved
    assert not pack.prescriptions[0].stale
    cli("retire", id)
    assert library.pack().prescriptions[0].stale


def test_learning_withholds_an_example_that_breaks_tasks_and_keeps_the_other(tmp_path):
    runs = {each.task_id: each for each in booked() + washed()}

    def agent(request):
        steps = messages_of(runs[request["task"]["id"]])
        return {"success": WASH not in request["guidelines"], "messages": steps}

    tasks = [Task(id, instruction=each.task, split="train") for id, each in runs.items()]
    with Store.open(tmp_path / "library", create=True) as store:
        runner = Runner(FunctionEnvironment(agent, ModelSettings("sim")), "sim", store)
        [result] = learn(runner, tasks, "curated", rounds=2)

    assert (result.examples.reached, result.examples.broken) == (12, 6)
    pack = memdose.Library(tmp_path / "library").pack()
    assert BOOK in pack.select(ASK_BOOK, "sim", DOSE).text
    assert pack.select(ASK_WASH, "sim", DOSE).text == ""
    assert WASH in pack.select(ASK_WASH, "other", DOSE).text
