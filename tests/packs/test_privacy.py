"""Nothing that leaves the library holds one person's particulars."""

import re
from dataclasses import replace

import numpy as np
import pytest

from memdose_distill.library.mining import mine
from memdose_distill.library.packing import pack_library
from memdose_distill.library.store import Store
from memdose_distill.records import Run, Step
from memdose_distill.redaction.anonymise import anonymous_guideline, personal_data_in
from memdose_dosing.exporters.export import EXPORTERS, export
from memdose_dosing.pack import build_pack
from memdose_dosing.pack_file import read_pack, write_pack
from memdose_dosing.records import GAP, Guideline, Prescription, Scope

PEOPLE = [("Ilse", "coeliac"), ("Tomaz", "asthmatic"), ("Wanjiru", "pregnant"), ("Ilse", "deaf")]


class Listener:
    """An embedder that keeps what it is given."""

    name = "listener"

    def __init__(self):
        self.texts = []

    def embed(self, texts):
        self.texts += texts
        return np.ones((len(texts), 4), np.float32)


def booking(n, name, health):
    task = (
        f"Book a table for {name} and for odile, both {health}. "
        f"Ring 07700 90012{n} or use member{n}417."
    )
    guest = "odile.brun@post.test"
    steps = (
        Step("user", task),
        Step("call", "Error: area must be one of: inside, garden", "book", {"area": "out"}, True),
        Step("call", f"Booked. Told {guest}", "book", {"area": "garden"}),
    )
    return Run(id=f"r{n}", task_id=f"t{n}", scenario=f"t{n}", task=task, steps=steps, success=True)


def everything_in(folder):
    return "\n".join(file.read_text() for file in folder.rglob("*") if file.is_file())


def test_a_task_is_embedded_only_in_words_that_are_nobodys_own(tmp_path):
    listener = Listener()
    with Store.open(tmp_path, create=True) as store:
        mine(store, [booking(n, *person) for n, person in enumerate(PEOPLE)])
        pack = pack_library(store, embedder=listener)
        assert len(pack.vectors().tasks)
        assert pack.fingerprint == pack_library(store, anonymise=False).fingerprint
    heard = " ".join(listener.texts)
    assert "Book a table for" in heard
    assert not re.search("Ilse|Tomaz|Wanjiru|odile|coeliac|asthm|pregnant|deaf|9001|417", heard)


@pytest.mark.parametrize(
    "text",
    [
        "Send the summary to ilse.brandt@post.test.",
        "Never call before noon, and only on 07700 900456.",
        "For outages, phone 5550142233.",
        "Deliver samples to 14 Alder Grove Road.",
        "Ask Wanjiru Otieno before changing the schema.",
        "A release needs Tomaz's approval.",
        "Bill everything to account 88231907.",
        "I am epileptic, so never add flashing animations.",
        "Refund to DE89 3704 0044 0532 0130 00.",
        "Tomaz prefers small commits.",
        "Look in ~/.claude/projects/-home-tomaz-shop first.",
    ],
)
def test_personal_data_in_a_guideline_is_found(text):
    guideline = Guideline(id="g", text=text, source_tasks=("My name is Tomaz. Fix the build.",))
    assert personal_data_in(replace(guideline, scope=Scope(projects=("/home/tomaz/shop",))))


@pytest.mark.parametrize(
    "text",
    [
        "Use Postgres and GitHub Actions, and write British English.",
        "Send the customer to support@shop.test, and clone from git@example.com:acme/shop.",
        "Pass `email` as name@example.com, and `date` as 2031-04-05.",
        "Ask the user before you pass `user_id`. Tell Claude Code to use port 8080.",
        "I have told you to run `make lint` first.",
        "Run /home/ilse/shop/bin/test with a timeout of 120000 ms.",
    ],
)
def test_ordinary_advice_is_not_taken_for_personal_data(text):
    assert personal_data_in(Guideline(id="g", text=text)) == ""


def test_errors_and_cues_lose_names():
    guideline = Guideline(
        id="g",
        text="Look the member up first.",
        errors=("No member Tomaz (t.k@post.test) in /Users/ilse/db",),
        cues=("renew", "tomaz"),
        source_tasks=("My name is Tomaz, please renew.",),
    )
    anonymous = anonymous_guideline(guideline)
    assert anonymous.errors == (f"No member {GAP} ({GAP}) in {GAP}/db",)
    assert anonymous.cues == ("renew",)


@pytest.mark.parametrize("format", ["pack", *EXPORTERS])
@pytest.mark.slow
def test_no_export_holds_personal_data_unless_it_was_pinned(cli, tmp_path, format):
    cli("add", "Copy ilse.brandt@post.test on every release.")
    cli("add", "Test with /home/ilse/shop/bin/test.")
    arguments = ("export", "--format", format, "--dose", "full", "--json", "--output")
    warnings = str(cli(*arguments, "first/out").json["warnings"])
    assert "~/shop/bin/test" in everything_in(tmp_path / "first")
    assert "ilse" not in everything_in(tmp_path / "first")
    cli("pin", re.search(r"([\w-]+) is left out, as it seems to hold an e-mail", warnings)[1])
    cli(*arguments, "second/out")
    assert "ilse.brandt" in everything_in(tmp_path / "second")


@pytest.mark.parametrize("home", ["/home/ilse", "/Users/ilse", "C:\\Users\\ilse"])
def test_projects_and_models_match_without_their_home_folder(tmp_path, home):
    scope = Scope(agents=(f"{home}/agent.py",), projects=(f"{home}/code/shop",))
    guidelines = [Guideline(id="g", text="Use pnpm.", pinned=True, scope=scope)]
    model, digest = f"local/{home}/tiny.gguf", build_pack(guidelines).fingerprint
    prescription = Prescription(
        model=model, dose="full", environment="", library_version=1, guidelines_digest=digest
    )
    write_pack(build_pack(guidelines, [prescription], embedder=None), tmp_path / "pack.json")
    assert "ilse" not in everything_in(tmp_path)
    pack = read_pack(tmp_path / "pack.json")
    assert pack.select("Go.", model, project=f"{home}/code/shop/api").calibrated
    for project, core in [(f"{home}/code/shop/api", ("g",)), (f"{home}/code/blog", ())]:
        assert pack.select("Go.", model, project=project).core == core
    assert pack.select("Go.", project="/home/tomaz/code/shop").core == ("g",)


@pytest.mark.parametrize("format", EXPORTERS)
def test_no_export_holds_control_characters(tmp_path, format):
    noise = "\x1b[31m\x07\x00\x08\x9b2J\u202e\x1b]0;title\x07\x1b"
    guideline = Guideline(
        id="g", text=f"Run{noise} lint <\x01b>.", when=f"a{noise}", tools=(f"sh{noise}",)
    )
    pack = build_pack([replace(guideline, origins=(noise,), stale=noise)], embedder=None)
    export(pack, format, tmp_path / "out", model=f"m{noise}", dose="full")
    written = everything_in(tmp_path)
    assert "Run lint \\<b>." in written and written.replace("\n", "").isprintable()
