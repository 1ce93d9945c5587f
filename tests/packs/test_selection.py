from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memdose_distill.library.mining import mine
from memdose_distill.library.packing import pack_library
from memdose_distill.library.store import Store
from memdose_distill.llm.models import load_litellm
from memdose_distill.readers.options import ReadOptions, ReadReport
from memdose_distill.readers.read import read_runs
from memdose_dosing.dose import Dose
from memdose_dosing.errors import InputError
from memdose_dosing.pack import build_pack
from memdose_dosing.records import Guideline
from memdose_dosing.render import render_line
from memdose_dosing.retrieval.embedder import load_embedder
from memdose_dosing.scope import same_model
from memdose_dosing.text import estimate_tokens
from tests.packs.examples import (
    GUIDELINES,
    PAYMENT_TASK,
    PHONE,
    example_pack,
    look_alike,
    prescribe,
)


def test_each_model_gets_its_prescription_and_others_the_default(pack):
    chosen = {m: pack.select(PAYMENT_TASK, m) for m in ("weak", "x/strong", "claude-best", "new")}
    assert [(c.dose, c.calibrated) for c in chosen.values()] == [
        ("curated", True),
        ("full", True),
        ("none", True),
        ("curated", False),
    ]
    assert (chosen["weak"].core, chosen["weak"].retrieved) == (("confirm",), ("payment",))
    assert all(guideline.text in chosen["x/strong"].core_text for guideline in GUIDELINES)
    assert chosen["claude-best"].text == ""
    assert not pack.select(PAYMENT_TASK, "weak", "full").calibrated


def test_model_names():
    assert same_model("openrouter/openai/GPT-4.1", "gpt-4.1")
    assert not same_model("gpt-4.1", "gpt-4.1-mini")
    assert not same_model("azure/chat", "ollama/chat")
    both = [prescribe("azure/chat", "full"), prescribe("ollama/chat", "none")]
    pack = build_pack(GUIDELINES, both, embedder=None)
    assert pack.select("x", "ollama/chat").dose == "none"
    assert not pack.select("x", "chat").calibrated


def test_a_dose_has_one_name():
    assert Dose.parse("Curated:top=1, core=0").name == "curated:core=0,top=1"
    assert Dose.parse(f"curated:top={Dose('curated').top}").name == "curated"


@pytest.mark.parametrize(
    "text", ["", "half", "full:top=1", "curated:", "curated:top=-1", "curated:top=1,top=2"]
)
def test_a_bad_dose_is_refused(text):
    with pytest.raises(InputError, match="not a dose"):
        Dose.parse(text)


def test_the_nearest_source_task_finds_all_rules_about_its_tool_and_no_others(pack):
    chosen = pack.select("I have to get up at 6 on Monday, wake me.")
    assert set(chosen.retrieved) == {"alarm-time", "alarm-days"}


@pytest.mark.parametrize("task", ["What is the capital of Peru?", "Write a poem.", "", "\ud800"])
def test_an_unrelated_task_retrieves_nothing(pack, task):
    assert pack.select(task).retrieved == ()


def test_the_error_is_part_of_the_query(pack):
    assert pack.select("Write a poem.", error="Failed: E4012").retrieved == ("quota",)


def test_a_best_match_in_the_core_does_not_let_in_a_poor_one():
    pack = build_pack(replace(g, pinned=g.id == "payment") for g in GUIDELINES)
    chosen = pack.select(PAYMENT_TASK)
    assert (chosen.core, chosen.retrieved) == (("payment", "confirm"), ())


def test_repeats_are_left_out_but_not_rules_from_one_template():
    texts = {
        "best": "When creating a task, `priority` must be in lower case.",
        "repeat": "When creating a task, `priority` must always be lower case.",
        "kin": "When creating a task, `label` must be in lower case.",
    }
    pack = build_pack(
        Guideline(id=id, text=text, confidence=0.9 if id == "best" else 0.2, tools=("add_task",))
        for id, text in texts.items()
    )
    assert set(pack.select("Create a task with high priority.").retrieved) == {"best", "kin"}


def test_only_pinned_or_well_supported_guidelines_enter_the_core():
    good = {"confidence": 0.9, "support": 5}
    changes = {
        "good": {},
        "pinned": {"support": 0, "pinned": True},
        "rare": {"support": 2},
        "doubted": {"confidence": 0.3},
        "imported": {"origins": ("import:a.md",)},
        "stale": {"stale": "the tool has changed"},
        "retired": {"status": "retired"},
        "private": {"private": True},
    }
    pack = build_pack(
        (Guideline(id=id, text=f"Mind `{id}`.", **good | c) for id, c in changes.items()),
        embedder=None,
    )
    assert pack.select("x").core == ("pinned", "good")
    assert pack.select("x", dose="curated:core=0").core_text == ""
    assert not {"retired", "private"} & set(pack.select("x", dose="full").core)


def test_a_pinned_guideline_that_does_not_fit_is_reported_once(caplog):
    pack = build_pack([Guideline(id="long", text="word " * 2000, pinned=True)], embedder=None)
    assert pack.select("a").core == pack.select("b").core == ()
    assert caplog.text.count("no room in a core") == 1


@given(st.integers(0, 80), st.integers(0, 4), st.integers(0, 80))
def test_budgets_hold(pack, core, top, budget):
    task = "create_alarm, add_contact and book_trip fail with E4012"
    chosen = pack.select(task, dose=f"curated:core={core},top={top},budget={budget}")
    assert estimate_tokens(chosen.core_text) <= core
    assert estimate_tokens(chosen.retrieved_text) <= budget
    assert len(chosen.retrieved) <= top
    assert not set(chosen.core) & set(chosen.retrieved)


@pytest.mark.parametrize("dose", ["curated", "full"])
def test_a_guideline_is_withheld_from_the_model_that_it_harmed(dose):
    pack = build_pack(replace(g, withheld_from=("openai/weak",)) for g in GUIDELINES[:3])
    assert pack.select(PAYMENT_TASK, "weak", dose).text == ""
    assert GUIDELINES[1].text in pack.select(PAYMENT_TASK, "other", dose).text


def test_a_scoped_prescription_delivers_only_its_scope():
    pack = build_pack(GUIDELINES, [prescribe("m", "full", scope=PHONE)], embedder=None)
    assert not pack.prescriptions[0].stale
    assert pack.select("x", "m").core == ("alarm-time", "alarm-days", "contact")
    overridden = pack.select("x", "m", "full")
    assert (len(overridden.core), overridden.calibrated) == (len(GUIDELINES), False)


def test_a_condition_is_shown_unless_the_text_states_it():
    text = "Before cancelling a booking, read its fare rules."
    assert render_line(Guideline(id="a", text=text, when="cancelling a booking")) == f"- {text}"
    assert "refund is due" in render_line(Guideline(id="a", text=text, when="a refund is due"))


def test_without_vectors_words_alone_work_and_that_is_said(caplog):
    pack = example_pack(embedder=None)
    assert pack.select("Pay the total price of the booking").retrieved == ("payment",)
    assert pack.select("Write a poem.").retrieved == ()
    assert caplog.text.count("words alone") == 1


@pytest.mark.slow
def test_a_task_gets_the_one_of_10000_look_alikes_that_it_names():
    cases = [look_alike(n) for n in range(10_000)]
    pack = build_pack((guideline for guideline, _ in cases), embedder=None)
    for guideline, task in cases[::7]:
        assert pack.select(task, dose="curated:top=1").retrieved == (guideline.id,)


@pytest.mark.slow
def test_meaning_does_not_outvote_an_identifier():
    cases = [look_alike(n) for n in range(150)]
    pack = build_pack(guideline for guideline, _ in cases)
    for guideline, task in cases:
        assert pack.select(task, dose="curated:top=1").retrieved == (guideline.id,)


def test_a_task_gets_each_guideline_that_it_names(pack):
    chosen = pack.select(f"{PAYMENT_TASK} Use book_trip. Yesterday add_contact gave E4012.")
    assert {"payment", "contact", "quota"} <= set(chosen.retrieved)


def test_threads_share_a_new_pack(pack):
    tasks = [PAYMENT_TASK, "Wake me at six.", "E4012"] * 8
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(example_pack().select, tasks)) == [pack.select(t) for t in tasks]


def test_a_vector_does_not_depend_on_its_batch():
    embedder = load_embedder()
    assert (embedder.embed(["short"])[0] == embedder.embed(["long " * 900, "short"])[1]).all()
    assert embedder.embed([]).shape == (0, 384)


def test_a_rule_about_several_tools_brings_the_rules_of_one():
    shared = replace(GUIDELINES[1], tools=("apis.phone.create_alarm", "book_trip"))
    seats = Guideline(id="seats", text="Check that the flight has seats.", tools=("book_trip",))
    pack = build_pack([shared, seats, *GUIDELINES[2:]])
    assert pack.select(PAYMENT_TASK).retrieved == ("payment", "seats")


@pytest.mark.parametrize("shared", ["IMPORTANT", "example.com", "2024", "$500", "7am", "3rd"])
def test_sharing_what_only_looks_like_an_identifier_retrieves_nothing(shared):
    extra = Guideline(id="extra", text=f"Keep invoices for the auditor ({shared}).")
    pack = build_pack([*GUIDELINES, extra])
    assert pack.select(f"Write a poem about the sea and its birds. {shared}").retrieved == ()


def test_a_payment_task_finds_the_rule_mined_from_tau_bench(samples, tmp_path):
    log = str(samples / "tau-bench/gpt-4o-airline.json")
    with Store.open(tmp_path, create=True) as store:
        mine(store, read_runs([log], ReadOptions(), ReadReport()), redacted=True)
        pack = pack_library(store)
    task = "Split the payment for my new booking between a certificate and my credit card."
    for dose in ("curated", "curated:core=0"):
        assert "payment amount does not add up" in pack.select(task, dose=dose).text
    assert pack.select("Fix the failing unit test.").retrieved == ()


def test_the_core_goes_to_what_does_most_for_its_tokens():
    claims = {"long": (0.5, 0.9, 30), "rare": (0.02, 0.95, 5), "handy": (0.3, 0.7, 5)}
    guidelines = [
        Guideline(id=id, text=f"Mind `{id}`. " * words, reach=reach, confidence=sure, support=9)
        for id, (reach, sure, words) in claims.items()
    ]
    assert build_pack(guidelines, embedder=None).select("x").core == ("handy", "long", "rare")
    released = build_pack((replace(g, reach=None) for g in guidelines), embedder=None)
    assert released.select("x").core == ("rare", "long", "handy")


@pytest.mark.parametrize(
    ("asked", "found"),
    [
        ("gpt-5-2025-08-07", "openai/gpt-5"),
        ("openai:gpt-5", "openai/gpt-5"),
        ("openai-responses:gpt-5-2025-08-07", "openai/gpt-5"),
        ("fallback:gpt-5,claude-x", "openai/gpt-5"),
        ("fallback:other,gpt-5", None),
        ("gpt-5-mini", None),
        ("gpt-5-mini-2025-08-07", None),
        ("azure:gpt-5", None),
        ("ft:gpt-5:acme::a1", None),
        ("claude-x-latest", "claude-x"),
        ("anthropic:claude-x-20250929", "claude-x"),
        ("vertex_ai/claude-x@20250929", "claude-x"),
        ("bedrock/us.anthropic.claude-x-20250929-v1:0", "claude-x"),
        ("claude-x-20240101", "claude-x-20240101"),
        ("anthropic/claude-x-20240101", "claude-x-20240101"),
        ("gpt-4o", "gpt-4o-2024-05-13"),
        ("gpt-4o-2024-08-06", None),
        ("ollama:qwen3:4b", "qwen3:4b"),
        ("gemma3:4b", None),
        ("qwen3:8b", None),
    ],
)
def test_a_dated_prefixed_or_fallback_name_finds_its_prescription(asked, found):
    names = ("openai/gpt-5", "claude-x", "claude-x-20240101", "gpt-4o-2024-05-13", "qwen3:4b")
    pack = build_pack(GUIDELINES, [prescribe(name, "full") for name in names], embedder=None)
    prescription = pack.resolve(asked).prescription
    assert (prescription and prescription.model) == found


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "提交之前必须先核对编号与金额是否一致。",
        "削除する前に、必ず担当者の承認を得てください。",
        "삭제하기 전에 반드시 담당자의 승인을 받으세요.",
        "Перед удалением заказа попросите клиента подтвердить номер.",
        "اطلب من العميل تأكيد رقم الطلب قبل الحذف.",
        "ऑर्डर हटाने से पहले ग्राहक से पुष्टि करें।",
        "Demandez au client de confirmer le numéro avant la suppression.",
    ],
)
def test_a_budget_holds_in_other_languages(text):
    litellm = load_litellm()
    guidelines = [Guideline(id=f"g{n}", text=text, pinned=True) for n in range(60)]
    core = build_pack(guidelines, embedder=None).select("", dose="curated:core=300,top=0").text
    assert 75 < litellm.token_counter(model="gpt-4o", text=core) < 1.15 * 300
