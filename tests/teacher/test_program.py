import json

import dspy
import pytest
from dspy.utils import DummyLM

from memdose.teacher import LessonMiner, exercises
from memdose_distill.library.mining import mine
from memdose_distill.library.store import Store
from memdose_distill.miners.llm.mine import read_program
from memdose_distill.miners.llm.program import Proposal
from memdose_dosing.errors import InputError
from tests.support.library import seat_record, seat_run, write_runs
from tests.support.model_server import ScriptedServer
from tests.support.teaching import FALSE, LOANS, TRUE, UNCHECKED, scripted

GOOD = {"steps": [1], "kind": "recovery", "when": "", "text": "Give book_seat a listed seat."}


@pytest.mark.slow
def test_an_optimised_program_is_saved_and_mines(tmp_path):
    with Store.open(tmp_path, create=True) as store:
        mine(store, [seat_run("a"), seat_run("b")])
        work = exercises(tmp_path)
        bad = GOOD | {"text": "Call wipe_disk first."}
        replies = {
            f"job {job}": {"diagnoses": [], "lessons": [x]} for job, x in (("a", GOOD), ("b", bad))
        }
        with dspy.context(lm=DummyLM(replies)):
            optimiser = dspy.BootstrapFewShot(metric=work.grounded)
            better = optimiser.compile(LessonMiner(), trainset=work.examples)
        better.draw.signature = better.draw.signature.with_instructions("Teach well.")
        better.save(tmp_path / "program.json")
        with scripted(lambda _: '{"lessons": []}') as (llm, server):
            mine(store, [], llm)
            for _ in range(2):
                mine(store, [], llm, program=read_program(tmp_path / "program.json"))
    assert len(server.requests) == 4
    system, question, answer, _ = (turn["content"] for turn in server.requests[-1]["messages"])
    assert system == "Teach well." and "job a" in question
    assert json.loads(answer) == {"diagnoses": [], "lessons": [GOOD | {"check": ""}]}


def test_the_metric_replays_each_check_over_the_library(tmp_path):
    with Store.open(tmp_path, create=True) as store:
        mine(store, LOANS)
    work = exercises(tmp_path)

    def score(*lessons):
        proposed = dspy.Prediction(lessons=[Proposal(**lesson) for lesson in lessons])
        return work.tested(work.examples[0], proposed)

    assert score(TRUE) == 1 > score(TRUE, FALSE) > score(UNCHECKED) > score(FALSE) == score() == 0


def test_the_command_takes_a_saved_program(cli, tmp_path):
    program = LessonMiner()
    program.draw.signature = program.draw.signature.with_instructions("Teach well.")
    program.save(tmp_path / "p.json")
    command = (
        "mine",
        write_runs(tmp_path / "runs.jsonl", [seat_record("a")]),
        "--program",
        "p.json",
    )
    assert "needs a model" in cli(*command, code=2).err
    with ScriptedServer(lambda _: '{"lessons": []}') as server:
        cli(*command, "--model", "openai/scripted", "--api-base", server.url)
    assert server.requests[0]["messages"][0]["content"] == "Teach well."


@pytest.mark.parametrize("content", [None, "", "[]", '{"draw": {"demos": []}}'])
def test_a_file_that_is_no_program_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "p.json").write_text(content)
    with pytest.raises(InputError, match=r"p\.json"):
        read_program(tmp_path / "p.json")
