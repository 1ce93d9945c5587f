"""The dose `recall=turn`."""

import copy
import json
import random
from dataclasses import replace

import pytest

from memdose_dosing.dose import Dose
from memdose_dosing.errors import InputError
from memdose_dosing.inject import remove_guidelines
from memdose_dosing.messages import looks_failed, message_slots
from memdose_dosing.pack import build_pack, restrict_pack
from memdose_dosing.records import REPEATED, Guideline
from memdose_dosing.render import without_dose
from memdose_dosing.serving import dose_request
from memdose_dosing.text import estimate_tokens
from tests.packs import dialects
from tests.packs.dialects import DIALECTS, chat, written
from tests.packs.examples import BRAKE, MINED_SINCE, PAYMENT_TASK

TURN, BARE = "curated:recall=turn", "curated:core=0,recall=turn"
PROCEDURE = Guideline(
    id="refuel",
    text="Call `read_gauge` before `fill_tank`,\nand add only what is missing.",
    tools=("read_gauge", "fill_tank"),
    by_request=True,
    source_tasks=("Fill up the fuel tank for me.", "Top off the tank with gasoline."),
    confidence=0.9,
    support=9,
    reach=0.5,
)
ALL = (*MINED_SINCE, PROCEDURE)
REQUESTS = [
    PAYMENT_TASK,
    "Wake me up at six.",
    "Please fill the tank up.",
    "Thanks!",
    "- a\n\n",
    "",
]
EVENTS = [
    *((kind, text) for text in REQUESTS for kind in ("user", "picture")),
    ("reply", "Done."),
    ("call", "start_engine", BRAKE),
    ("call", "cancel_order", "No such order.", True),
    ("call", "book_trip", "Error: E4012"),
    ("call", "book_trip", "Booked.\n\n"),
]


@pytest.fixture(scope="module")
def pack():
    return build_pack(ALL)


def given(pack, events, dialect=chat, dose=BARE, **options):
    """The guidelines at each place that has any."""
    dosed = pack.apply(written(dialect, events), dose=dose, **options)
    found = ([g.id for g in ALL if g.text in place.text] for place in message_slots(dosed))
    return [ids for ids in found if ids]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_as_a_conversation_grows_what_was_seen_stays_and_the_dose_comes_off(pack, dialect):
    advised = 0
    for seed in range(10):
        draw = random.Random(seed)
        model, budget = draw.choice([None, "claude-x"]), draw.choice([60, 120, 500])
        dose = f"curated:budget={budget},recall=turn"
        events = [("system", "Be kind.\n- Always.")] * (seed % 2) + [draw.choice(EVENTS[:12])]
        seen = []
        for _ in range(7):
            messages = written(dialect, events)
            before = copy.deepcopy(messages)
            dosed = pack.apply(messages, model, dose)
            assert dosed[: len(seen)] == seen
            assert pack.apply(dosed, model, dose) == dosed != messages
            assert (
                remove_guidelines(dosed) == pack.apply(dosed, model, "none") == messages == before
            )
            seen = dosed
            events.append(draw.choice(EVENTS))
        shown, bare = ("".join(p.text for p in message_slots(m)) for m in (dosed, messages))
        counts = [shown.count(guideline.text) for guideline in ALL]
        assert max(counts) == 1
        if dialect is not dialects.pydantic_ai:  # whose extra parts are read twice
            extra = estimate_tokens(shown) - estimate_tokens(bare)
            assert extra <= budget + pack.select("", dose=dose).tokens + 3
        advised += sum(counts) - 1
    assert advised > 15


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_turn_and_each_error_gets_its_own_advice_once(pack, dialect):
    events = [
        ("user", "What is the capital of Peru?"),
        ("reply", "Lima."),
        ("user", "Please fill the tank up."),
        ("call", "start_engine", BRAKE),
        ("call", "start_engine", BRAKE),
        ("call", "cancel_order", "Cancelled."),
        ("call", "cancel_order", "Error: no such order."),
        ("call", "send_mail", "Error: no such address."),
        ("reply", "Done."),
        ("user", "Fill the tank up again."),
    ]
    assert given(pack, events, dialect) == [["refuel"], ["brake"], ["order-id"]]


@pytest.mark.parametrize(
    ("tool", "result", "mended"),
    [
        ("start_engine", json.dumps({"note": BRAKE.replace("the ", "the\n")}), True),
        ("mcp__car__start_engine", BRAKE.upper(), True),
        ("start_engine", "Traceback (most recent call last):\n" + "  line\n" * 900 + BRAKE, True),
        ("start_engine", "The manual says, among other things: " * 20 + BRAKE, False),
        ("start_engine", "Must press the clutch fully before starting engine V8.", False),
        ("read_file", BRAKE, False),
    ],
)
def test_a_result_is_an_error_when_it_is_no_more_than_a_known_one(pack, tool, result, mended):
    assert given(pack, [("user", "Go."), ("call", tool, result)]) == [["brake"]] * mended


def test_a_template_fits_a_validators_json_and_a_command_in_a_shell():
    errors = ("items[].size: Input should be one of …; colour: Field required",)
    pack = build_pack(
        [Guideline(id="a", text="Fix.", tools=("shop",), errors=errors)], embedder=None
    )
    result = json.dumps(
        [
            {"msg": "Field required", "loc": ["colour"]},
            {"msg": "Input should be one of 'S', 'M'", "loc": ["items", 0, "size"]},
        ]
    )
    for command, ids in (("cd x &&\nshop add", ("a",)), ("cat shop-errors.log", ())):
        selector = pack.selector(pack.resolve(None, TURN, tools=["Bash"]))
        assert selector.after_result(result, "Bash", {"command": command}).ids == ids


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        ('{"error": "No such order"}', True),
        ("{'status': False, 'error': {'code': 4}}", True),
        ("Error during execution: bad id", True),
        ("Output:\n```\nExecution failed. Bad id", True),
        ("Exit code 1\nno", True),
        ("An error occurred while running the tool.", True),
        ('{"error": null, "order": 1}', False),
        ('{"errors": [], "order": 1}', False),
        ('{"error": "", "order": 1}', False),
        ('{"id": 7, "job": "backup", "error": "the job ran out of memory"}', False),
        ('{"id": 7, "error": "no such job"}', True),
        ("404 Not Found", True),
        ("HTTP/1.1 503 Service Unavailable", True),
        ("sh: rig: command not found", True),
        ('[{"type": "text", "text": "Error: no such order"}]', True),
        ('{"status_code": 422, "detail": "bad date"}', True),
        ("Room 404 not found on this map is in the annex.", False),
        ("Exit code 0", False),
        ("Errors are values in Go.", False),
    ],
)
def test_a_failure_is_known_by_its_frame(result, failed):
    assert looks_failed(result) == failed


def test_a_guideline_without_a_template_is_found_by_the_errors_words(pack):
    assert given(pack, [("user", "Go."), ("call", "sync", "E4012", True)], dialects.anthropic) == [
        ["quota"]
    ]


def test_a_fix_waits_for_its_error_and_select_gives_it_then(pack):
    assert pack.select("Start the car.", dose=BARE).retrieved == ()
    for dose in (BARE, "curated:core=0"):
        assert pack.select("Hello.", dose=dose, error=BRAKE).retrieved == ("brake",)


def test_what_the_prompt_already_says_is_not_repeated(pack):
    assert given(pack, [("system", PROCEDURE.text), ("user", "Fill the tank up.")]) == [["refuel"]]


def test_turns_before_the_task_are_examples(pack):
    events = [("user", "Fill the tank up."), ("reply", "Done."), ("user", PAYMENT_TASK)]
    assert given(pack, events, task=PAYMENT_TASK) == [["payment"]]


def book_trip():
    pass


@pytest.mark.parametrize(
    "tool",
    [
        "book_trip",
        "travel.book_trip",
        book_trip,
        {"type": "function", "function": {"name": "book_trip"}},
        {"type": "function", "name": "book_trip"},
        {"name": "book_trip", "input_schema": {}},
    ],
)
def test_advice_about_a_tool_that_the_agent_lacks_is_left_out(pack, tool):
    chosen = pack.select("x", dose="full", tools=[tool, "fill_tank", {"type": "web_search"}])
    assert set(chosen.core) == {"confirm", "payment", "quota", "deploy"}
    assert pack.select(PAYMENT_TASK, dose=BARE, tools=[tool]).retrieved == ("payment",)
    assert pack.select(PAYMENT_TASK, dose=BARE, tools=[]).retrieved == ()


@pytest.mark.parametrize("tools", ["book_trip", 5, [{"description": "Books."}]])
def test_tools_without_names_are_refused(pack, tools):
    with pytest.raises(InputError, match="names"):
        pack.select("x", tools=tools)


def test_a_request_is_dosed_by_turn_for_its_own_tools(pack):
    messages = written(
        dialects.responses, [("user", PAYMENT_TASK), ("call", "start_engine", BRAKE)]
    )
    request = {"input": messages, "tools": [{"type": "function", "name": "start_engine"}]}
    first, call, result = dose_request(pack, request, "m", "m", BARE)["input"]
    assert [first, call] == messages[:2]
    assert "press_brake" in str(result)
    assert dose_request(pack, request | {"input": messages[2:]}, "m", "m", TURN)["input"] == [
        result
    ]


def test_advice_comes_off_a_logged_text_wherever_it_stands(pack):
    advice = pack.select(PAYMENT_TASK, dose=TURN, error=BRAKE).text
    for template in ("{}\n\nMine", "Mine\n\n{}", "Mine{}"):
        assert without_dose(template.format(advice)) == "Mine"


def test_a_dose_that_a_user_or_a_tool_quotes_is_left_alone(pack):
    quoted = f"The file says:\n\n{pack.select(PAYMENT_TASK).text}\n\nand no more."
    messages = written(chat, [("user", "Go."), ("call", "read_file", quoted), ("user", quoted)])
    assert remove_guidelines(messages) == messages


def test_a_restricted_pack_gives_only_those_guidelines(pack):
    some = restrict_pack(pack, ["payment"], "m")
    assert some.fingerprint != pack.fingerprint
    assert some.select(PAYMENT_TASK, "m", TURN, error=BRAKE).retrieved == ("payment",)


def test_recall_is_part_of_a_doses_name():
    assert Dose.parse("curated: Recall=Turn, core=0").name == BARE
    assert Dose.parse("curated:recall=task") == replace(Dose.parse(TURN), by_turn=False)
    for text in ("full:recall=turn", "curated:recall=often", "curated:recall=turn,recall=task"):
        with pytest.raises(InputError, match="not a dose"):
            Dose.parse(text)


@pytest.mark.parametrize("options", [{}, {"embedder": None}])
def test_a_procedure_needs_all_its_cues_or_a_close_likeness(options):
    pack = build_pack([replace(PROCEDURE, cues=("tank", "doubl")), *MINED_SINCE], **options)
    assert pack.select("Double what the tank holds.", dose=BARE).retrieved == ("refuel",)
    assert pack.select("Say what the tank holds.", dose=BARE).retrieved == ()
    alike = pack.select(PROCEDURE.source_tasks[0], dose=BARE).retrieved
    assert alike == (() if options else ("refuel",))


def test_a_request_like_one_that_taught_a_guideline_gets_it(pack):
    assert pack.select("Wake me up at six.", dose=BARE).retrieved == ("alarm-time",)
    assert pack.select("What time is it?", dose=BARE).retrieved == ()


def test_advice_follows_the_request(pack):
    request = "Please fill the tank up."
    (dosed,) = pack.apply([{"role": "user", "content": request}], dose=BARE)
    assert dosed["content"].startswith(f"{request}\n\nGuidelines learned for this request:\n- ")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_call_that_is_repeated_to_no_effect_is_a_moment_for_advice(dialect):
    rule = Guideline(id="a", text="Move along.", kind="optimisation", errors=(REPEATED,))
    pack = build_pack([rule], embedder=None)

    def advised(*events):
        dosed = pack.apply(written(dialect, [("user", "Go."), *events]), dose=BARE)
        return rule.text in str(dosed)

    look = ("call", "get_tide", "High.")
    assert advised(look, ("call", "get_wind", "Calm."), look)
    assert not advised(look, ("call", "get_tide", "Low."))
    assert not advised(look, ("reply", "High."), ("user", "And now?"), look)


def test_a_part_of_a_procedure_is_not_given_beside_it_but_after_its_error():
    whole = replace(PROCEDURE, cues=("tank",), tools=("unlock", *PROCEDURE.tools))
    part = replace(PROCEDURE, id="part", text="Gauge it first.", by_request=False, cues=("tank",))
    pack = build_pack([whole, replace(part, errors=("Tank overflows",))], embedder=None)
    assert pack.select("Fill the tank.", dose=BARE).retrieved == ("refuel",)
    selector = pack.selector(pack.resolve(None, BARE))
    selector.for_request("Fill the tank.")
    assert selector.after_result("Tank overflows", "fill_tank", {}, True).ids == ("part",)
