"""`pack.check`: which calls are held, for which dose, and that it agrees with a replay."""

import json
import random
from dataclasses import replace

import pytest

import memdose
from memdose_distill.replay import moments
from memdose_dosing.checks import Check
from memdose_dosing.dose import Dose
from memdose_dosing.exporters.export import export
from memdose_dosing.messages import as_json, looks_failed
from memdose_dosing.pack import build_pack
from memdose_dosing.pack_file import write_pack
from memdose_dosing.records import Guideline, Scope
from tests.packs.conversations import DIALECTS, Chat, Use, write
from tests.packs.examples import CHECKED, prescribe

ON = "curated:checks=on"
LOOK_UP, SHIPPED, UNFINISHED = (guideline.text for guideline in CHECKED)
ASK = ("user", "Cancel order 7.")
CANCEL = Use("c", "cancel_order", {"order_id": 7})
GET = Use("g", "get_order", {"order_id": 7}, '{"status": "open"}')


@pytest.fixture(scope="module")
def pack():
    return build_pack(CHECKED, embedder=None)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("with_its_message", [True, False])
def test_a_call_is_held_once_in_each_turn(pack, dialect, with_its_message):
    def check(*events):
        own = dialect.calls([CANCEL._replace(id="now")]) * with_its_message
        return pack.check(write(dialect, events) + own, CANCEL.call, dose=ON)

    warning = check(ASK)
    assert LOOK_UP in warning
    held = "calls", [CANCEL._replace(result=warning, flagged=True)]
    assert check(ASK, held) is None
    assert check(ASK, held, ("reply", "Shall I?"), ("user", "Yes.")) == warning
    assert check(ASK, ("calls", [GET])) is None
    assert SHIPPED in check(ASK, ("calls", [GET._replace(result='{"status": "shipped"}')]))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_parallel_call_is_held_until_the_model_has_seen_the_warning(pack, dialect):
    other = Use("d", "cancel_order", {"order_id": 8})
    messages = write(dialect, [ASK]) + dialect.calls([CANCEL, other])
    warning = pack.check(messages, CANCEL.call, dose=ON)
    first, second = (use._replace(result=warning, flagged=True) for use in (CANCEL, other))
    assert warning == pack.check(messages, other.call, dose=ON) is not None
    assert warning == pack.check(messages + dialect.results([first]), other.call, dose=ON)
    again = [CANCEL._replace(id="e"), other._replace(id="f")]
    messages += dialect.results([first, second]) + dialect.calls(again)
    assert [pack.check(messages, use.call, dose=ON) for use in again] == [None, None]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_parallel_call_that_comes_first_counts_as_made(pack, dialect):
    for uses, held in (([GET, CANCEL], False), ([CANCEL, GET], True)):
        messages = write(dialect, [ASK]) + dialect.calls(uses)
        assert bool(pack.check(messages, CANCEL.call, dose=ON)) == held


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_reply_is_held_once_and_a_warning_is_no_error(pack, dialect):
    failed = [ASK, ("calls", [GET._replace(result="Error: busy", flagged=True)]), ("reply", "Ok.")]
    warning = pack.check(write(dialect, failed), None, dose=ON)
    assert UNFINISHED in warning
    assert pack.check(write(dialect, [*failed, ("user", warning)]), None, dose=ON) is None

    warning = pack.check(write(dialect, [ASK]), CANCEL.call, dose=ON)
    for shown in (warning, f"Error: {warning}", json.dumps({"error": warning})):
        messages = write(dialect, [ASK, ("calls", [CANCEL._replace(result=shown, flagged=True)])])
        assert not looks_failed(shown)
        assert pack.check(messages, None, dose=ON) is None
        assert "for this error" not in str(pack.apply(messages, dose="curated:core=0,recall=turn"))


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    "result",
    ["The user doesn't want to proceed with this tool use.", "Sibling tool call errored"],
)
def test_a_refused_or_cancelled_call_neither_worked_nor_failed(pack, dialect, result):
    messages = write(dialect, [ASK, ("calls", [GET._replace(result=result, flagged=True)])])
    assert pack.check(messages, None, dose=ON) is None
    assert LOOK_UP in pack.check(messages, CANCEL.call, dose=ON)


def test_a_call_may_come_in_any_dialect(pack):
    messages, text = write(Chat(), [ASK, ("calls", [GET])]), '{"order_id": %d}'
    for order, held in ((7, False), (8, True)):
        for call in (
            {"name": "cancel_order", "arguments": text % order},
            {"name": "mcp__shop__cancel_order", "args": {"order_id": order}},
            {"type": "tool_use", "id": "a", "name": "cancel_order", "input": {"order_id": order}},
            {"id": "a", "function": {"name": "cancel_order", "arguments": text % order}},
        ):
            assert bool(pack.check(messages, call, dose=ON)) == held, call


@pytest.mark.parametrize(
    ("messages", "call"),
    [([], "cancel_order"), ([], {"arguments": {}}), ("Hi", None), (["Hi"], None), ([{}], None)],
)
def test_what_is_no_call_or_no_conversation_is_refused(pack, messages, call):
    with pytest.raises(memdose.InputError, match=r"tool call|essage"):
        pack.check(messages, call, dose=ON)


@pytest.mark.parametrize(
    ("dose", "mined", "own"),
    [
        (None, True, True),
        ("curated", False, True),
        ("full", False, True),
        ("none", False, False),
        ("curated:checks=off", False, False),
        ("none:checks=on", True, True),
        ("full:checks=on", True, True),
        ("curated:recall=turn,checks=on", True, True),
    ],
)
def test_the_dose_says_which_checks_run(dose, mined, own):
    assert dose is None or Dose.parse(dose).name == dose
    for changes, held in (({}, mined), ({"origins": (), "edited": True}, own)):
        pack = build_pack([replace(CHECKED[0], **changes)], embedder=None)
        assert bool(pack.check([], CANCEL.call, dose=dose)) == held


@pytest.mark.parametrize("dose", ["none:top=1", "full:checks=yes", "curated:checks=on,checks=off"])
def test_a_wrong_setting_is_refused(dose):
    with pytest.raises(memdose.InputError, match="checks=on"):
        Dose.parse(dose)


def test_mined_checks_run_for_a_model_unless_it_was_calibrated_without_them(tmp_path):
    measured = [prescribe("helped", ON, CHECKED), prescribe("hurt", "curated", CHECKED)]
    made = build_pack(CHECKED, measured, embedder=None)
    write_pack(made, tmp_path / "pack.json")
    pack = memdose.load_pack(tmp_path / "pack.json", follow=True)
    assert pack.check([], CANCEL.call, model="helped")
    assert pack.check([], CANCEL.call, model="other")
    assert not pack.check([], CANCEL.call, model="hurt")
    assert not pack.check([], CANCEL.call, "helped", pack.assign("id", "helped", holdout=1))
    assert "will not run" in str(export(made, "markdown", tmp_path, "helped").warnings)


def test_a_check_runs_only_where_its_guideline_applies():
    limited = replace(CHECKED[0], withheld_from=("m",), scope=Scope(projects=("/srv/a",)))
    pack = build_pack([limited], embedder=None)
    assert pack.check([], CANCEL.call, "n", ON, project="/srv/a")
    assert not pack.check([], CANCEL.call, "m", ON, project="/srv/a")
    assert not pack.check([], CANCEL.call, "n", ON, project="/srv/b")


def checked(checks):
    guidelines = (
        Guideline(id=f"g{n:02}", text=f"Rule {n:02}.", check=Check.from_json(check))
        for n, check in enumerate(checks)
    )
    return build_pack(guidelines, embedder=None)


def test_a_warning_is_short_and_a_repeat_passes_however_many_checks_fire():
    pack = checked(
        {"before": "cancel_order", "if": [{"arg": "order_id", "lt": n}]} for n in range(9, 19)
    )
    warning = pack.check([], CANCEL.call, dose=ON)
    assert warning.count("Rule") == 3
    messages = write(Chat(), [ASK, ("calls", [CANCEL._replace(result=warning)])])
    assert pack.check(messages, CANCEL.call, dose=ON) is None


def test_guidelines_in_the_messages_and_harness_reminders_change_no_check():
    pack = checked([{"before": "cancel_order", "if": [{"user": "Rule|remember"}]}])
    reminder = "user", "<system-reminder>Remember the tests.</system-reminder>"
    dosed = pack.apply(write(Chat(), [ASK, reminder]), dose="full")
    assert "Rule" in str(dosed)
    assert pack.check(dosed, CANCEL.call, dose=ON) is None
    assert pack.check(write(Chat(), [("user", "Remember me?")]), CANCEL.call, dose=ON)


TOOLS = ("find", "get", "put")
RESULTS = ('{"id": 1, "state": "open"}', '{"id": 2, "state": "shut"}', "Error: no id 3", "done", "")


def random_check(draw):
    tool, before = draw.choice(TOOLS), draw.choice([*TOOLS, "reply"])
    tests = [
        {"called": tool},
        {"result": tool, "path": "state", "matches": "shut"},
        {"user": "please"},
        {"error": "no id"},
        {"unresolved": True},
    ]
    if before != "reply":
        tests += [
            {"called": tool, "same": "id"},
            {"arg": "id", "gt": 1},
            {"seen": "id"},
            {"seen": "id", "in": tool},
        ]
    options = ({"not": draw.random() < 0.4, "turn": draw.random() < 0.3} for _ in tests)
    chosen = draw.sample(tests, draw.randint(1, 2))
    return {
        "before": before,
        "if": [test | more for test, more in zip(chosen, options, strict=False)],
    }


def random_use(draw, id):
    arguments = {"id": draw.randint(1, 3)}
    return Use(id, draw.choice(TOOLS), arguments, draw.choice(RESULTS), draw.random() < 0.15)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_checking_a_run_live_agrees_with_replaying_it(dialect, tmp_path):
    """Every moment of a run is checked as it happens, and the stored run is then replayed."""
    library, live, packs, silent = memdose.Library(tmp_path), {}, {}, 0
    for seed in range(40):
        draw = random.Random(seed)
        pack = packs[seed] = checked(random_check(draw) for _ in range(3))
        messages, live[seed] = [], []

        def fired(messages, call, pack=pack, seed=seed):
            warning = pack.check(messages, call, dose=ON) or ""
            live[seed].append([g.id for g in pack.guidelines if g.text in warning])

        for turn in range(draw.randint(1, 3)):
            messages += dialect.say("user", draw.choice(["Do 1, please.", "Now 2.", "And then?"]))
            for step in range(draw.randint(0, 4)):
                uses = [random_use(draw, f"c{turn}{step}{n}") for n in range(draw.randint(1, 3))]
                messages += dialect.calls(uses)
                for n, use in enumerate(uses):
                    fired(messages + dialect.results(uses[:n]), use.call)
                messages += dialect.results(uses)
                if draw.random() < 0.2:
                    messages += dialect.say("user", "<system-reminder>3, please</system-reminder>")
            messages += dialect.say("reply", "Done.")
            fired(messages, None)
        library.record(as_json(messages), run_id=f"run-{seed}")
        silent += live[seed].count([])

    replayed = {
        seed: [
            [g.id for g in packs[seed].guidelines if g.check.fires(history, call)]
            for _, history, call in moments(run)
        ]
        for run in library.runs()
        for seed in [int(run.id.removeprefix("run-"))]
    }
    assert replayed == live
    assert 0.3 < silent / sum(map(len, live.values())) < 0.9
