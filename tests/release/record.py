"""Save what a release makes and shows, for the tests beside this file to hold later ones to.

    PYTHONPATH=RELEASE:RELEASE/eval python tests/release/record.py NAME

RELEASE is a checkout of that release. A record is made once, and is never made again.
"""

import json
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import observing
from observing import HERE, ROOT

import memdose

OLDER_LIBRARY, OLDER_PACK = "tests/library/format_1", "tests/packs/format-1.json"
AGENT = "--env command --tasks tasks.jsonl --command 'python -S agent.py'"
SMALL = "curated:core=40,top=2"


def cli_in(folder):
    def run(*arguments):
        command = [sys.executable, "-m", "memdose", *map(str, arguments)]
        out = subprocess.check_output(command, cwd=folder, text=True)
        return SimpleNamespace(json=json.loads(out) if "--json" in arguments else None)

    return run


def make_library(cli):
    """Returns the ids of the guidelines that a person touched, by a word of each."""
    cli("mine", "sample-runs.jsonl")
    cli("import", "advice.md")
    listed = cli("list", "--all", "--json").json
    words = ("set_country", "book_pickup", "chargebacks", "Sign each", "cents", "voucher")
    ids = {word: next(g["id"] for g in listed if word in g["text"]) for word in words}
    cli("edit", ids["set_country"], "--text", "Give set_country a code such as DE, never a name.")
    cli("pin", ids["book_pickup"])
    cli("edit", ids["chargebacks"], "--private")
    cli("retire", ids["Sign each"], "--reason", "The mailer signs.")
    for rest in (
        "--model scripted-weak --model scripted-strong",
        f"--model scripted-small --dose none --dose {SMALL}",
    ):
        cli("calibrate", *shlex.split(f"{AGENT} {rest}"))
    cli("export", "--output", "pack.json")
    return ids


def sessions(ids):
    """Commands to run in order, each session on a new copy of the library."""
    weak = f"{AGENT} --model scripted-weak --price 1,2"
    return {
        "library": [
            "runs sample-runs.jsonl",
            "list --all",
            f"why {ids['set_country']} --all",
            "log",
            "diff 1 3",
            "review --list",
            "select 'Hold order 5.' --model scripted-weak",
            "export --output out.json",
            "export --output AGENTS.md --format agents-md --model scripted-weak",
            "report --output report.html --csv episodes.csv",
            "compare before=before.csv after=after.csv",
            f"review --approve {ids['cents']}",
            f"edit {ids['voucher']} --when 'a parcel is damaged'",
            f"pin {ids['voucher']}",
            f"retire {ids['voucher']}",
            "rollback 1",
            "import advice.md",
            "mine returns.jsonl --dry-run",
            "mine returns.jsonl",
            "forget --task return-1 --dry-run",
            "forget --task return-1 --yes",
        ],
        "episodes": [
            f"run {weak} --split dev --dry-run",
            f"run {weak} --split dev --dose full --trials 2 --limit 2",
            f"calibrate {weak} --dry-run",
            f"calibrate {weak} --grid",
            f"ablate {weak} --dry-run",
            f"ablate {weak} --limit 2",
            f"ablate {weak} --guidelines --limit 2",
            f"learn {weak} --dry-run",
            f"learn {weak} --limit 2 --rounds 2",
        ],
    }


def deliveries(pack, tasks, error):
    """Each dose and each prescription on each task, then conversations of several shapes."""
    doses = [{"dose": dose} for dose in ("none", "curated", SMALL, "curated:core=0", "full")]
    models = [{"model": prescription.model} for prescription in pack.prescriptions]
    ways = [*doses, *models, {"model": "never-calibrated"}]
    system, user = {"role": "system", "content": "Be brief."}, {"role": "user", "content": tasks[0]}
    later = [{"role": "assistant", "content": "Sure?"}, {"role": "user", "content": "Yes."}]
    blocks = {"role": "user", "content": [{"type": "text", "text": tasks[0]}]}
    calls = [("select", {"task": task} | way) for task in tasks for way in ways]
    calls += [("select", {"task": tasks[-1], "error": error, "dose": "curated:core=0"})]
    calls += [("apply", {"messages": [system, user]} | way) for way in ways]
    calls += [
        ("apply", {"messages": messages, "dose": SMALL})
        for messages in ([user], [blocks], [system, user, *later])
    ]
    return [
        {"method": method, "arguments": given, "gives": observing.delivered(pack, method, given)}
        for method, given in calls
    ]


def record(out, work):
    def folder(name, library=None):
        observing.lay_out(work / name, library)
        return work / name

    def save(name, value):
        text = json.dumps(value, indent=1, ensure_ascii=False)
        (out / name).write_text(text + "\n", encoding="utf-8")

    made = folder("made")
    ids = make_library(cli_in(made))
    (out / "library").mkdir()
    shutil.copy(made / ".memdose/library.db", out / "library")
    shutil.copy(made / "pack.json", out)
    library, pack = (str((out / name).relative_to(ROOT)) for name in ("library", "pack.json"))

    copies = {path: folder(Path(path).name + "-copy", path) for path in (library, OLDER_LIBRARY)}
    save("libraries.json", {p: observing.library_contents(cli_in(f), f) for p, f in copies.items()})

    shop = ["Send order 12 to Portugal, with a note for the driver.", "My parcel came damaged."]
    asked = {
        pack: ([*shop, "Say hello."], "Error: tag must be lowercase"),
        OLDER_PACK: (["Pay the total price", "Say hello."], "Error: payment amount is wrong"),
    }
    packs = {path: memdose.load_pack(ROOT / path) for path in asked}
    save(
        "packs.json",
        {
            path: {"holds": observing.pack_contents(it), "delivers": deliveries(it, *asked[path])}
            for path, it in packs.items()
        },
    )

    printed = {}
    for name, lines in sessions(ids).items():
        cli = cli_in(folder(name, library))
        printed[name] = {x: observing.fields(cli(*shlex.split(x), "--json").json) for x in lines}
    save("json-fields.json", printed)
    save("python.json", observing.python_names(folder("python", library)))
    save("commands.json", observing.commands())


if __name__ == "__main__":
    [name] = sys.argv[1:]
    print(f"Recording {Path(memdose.__file__).parents[1]} as {name}")
    (HERE / name).mkdir()
    with tempfile.TemporaryDirectory() as work:
        record(HERE / name, Path(work))
