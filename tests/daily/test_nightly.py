"""The nightly job, on SIMULATED traffic: real commands, and outcomes that are drawn by lot."""

import json
import random
import shlex
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

import memdose
from tests.support.library import locker_record, record, seat_record, write_runs

HARMFUL = "Never ask a customer to confirm anything."
FIRST_DAY = datetime.now(UTC) - timedelta(days=40)


def size_record(task):
    error = "Error: size must be one of: small, large"
    return record(
        task, [("pack_box", {"size": "big"}, error), ("pack_box", {"size": "large"}, "Ok")]
    )


class Service:
    """Passes 65% of conversations with or without guidelines, and 35% with the harmful one."""

    def __init__(self, folder, cli, trial, seed=0):
        self.folder, self.cli, self.trial = folder, cli, trial
        self.rng, self.days = random.Random(seed), 0
        memdose.Library(folder / ".memdose")
        (folder / "logs").mkdir()
        (folder / "memdose.toml").write_text("[mine]\nlogs = ['logs']")
        self.export()
        self.promote()
        self.packs = [
            memdose.load_pack(folder / name, follow=True) for name in ("pack.json", "next.json")
        ]

    def export(self, *options, code=0):
        done = self.cli("export", "--output", "next.json", *options, code=code)
        if not (self.trial or done.code):
            self.promote()
        return done

    def promote(self):
        (self.folder / "pack.json").write_bytes((self.folder / "next.json").read_bytes())

    def is_harmful(self, pack):
        return any(guideline.text == HARMFUL for guideline in pack.guidelines)

    def day(self, conversations=150, mistake=None, clock_error=0):
        """Serve a day's conversations. The clock of one machine in ten is out by some days."""
        self.days += 1
        runs = []
        for number in range(conversations):
            id = f"day{self.days}-{number}"
            pack, label = memdose.PackTrial(*self.packs).assign(id)
            dose = pack.assign(id, "m", holdout=0.1 if self.trial else 0.3)
            rate = 0.35 if dose != "none" and self.is_harmful(pack) else 0.65
            days = self.days + (clock_error if number % 10 == 0 else 0)
            run = mistake(id) if mistake and number < 4 else record(id, [("look", {}, "Fine")])
            run |= {"run_id": id, "model": "m", "dose": dose, "pack": label}
            run["time"] = (FIRST_DAY + timedelta(days, number)).isoformat()
            runs.append(run | {"success": self.rng.random() < rate})
        write_runs(self.folder / f"logs/{self.days}.jsonl", runs)
        self.cli("mine")

    def status(self, code=None):
        return self.cli("status", "--json", code=code)

    def follow_status(self):
        """Roll back and export, as `status` says."""
        rollback = self.status(code=1).json["next"]
        assert rollback.startswith("memdose rollback ")
        self.cli(*shlex.split(rollback)[1:])
        assert self.status(code=1).json["next"] == "memdose export"
        self.export()
        self.status(code=0)


@pytest.mark.slow
@pytest.mark.parametrize("trial", [False, True], ids=["against none", "against the pack in use"])
def test_a_simulated_month_has_no_false_alarm_and_stops_a_harmful_pack(cli, tmp_path, trial):
    service = Service(tmp_path, cli, trial)
    mistakes = {1: seat_record, 8: locker_record, 25: size_record}
    alarms, changed = [], []

    def shown():
        pack = service.packs[1]
        return sorted(g.text for g in pack.guidelines), sorted(pack.resolve("m").core)

    for day in range(1, 31):
        before, (words, core) = service.packs[1].fingerprint, shown()
        service.day(mistake=mistakes.get(day), clock_error={4: 365, 16: -365}.get(day, 0))
        if day == 15:
            cli("add", HARMFUL)
        exported, status = service.export(code=None), service.status()
        assert exported.code == status.code
        if status.code:
            alarms.append(day)
            assert f"`{status.json['next']}`" in exported.err
            assert service.packs[1].fingerprint == before
            print(exported.err, cli("status", code=1).out)
            service.follow_status()
        elif day % 7 == 0:
            service.promote()
        # The live count restarts only if the words change, or those that every task gets.
        assert (service.packs[1].fingerprint != before) == (shown() != (words, core))
        if shown()[0] != words:
            changed.append(day)
    print(f"Alarms on days {alarms}. The guidelines changed on days {changed}.")
    assert len(alarms) == 1 and 15 < alarms[0] <= 20
    assert changed == [1, 8, 15, alarms[0], 25]
    assert [len(pack.guidelines) for pack in service.packs] == [3, 3]
    assert not any(map(service.is_harmful, service.packs))
    assert service.status().json["live"]["m"]["pack"] == service.packs[0].fingerprint


@pytest.fixture
def losing(cli, tmp_path):
    """A library whose second pack has a proven loss."""
    library = memdose.Library(tmp_path / ".memdose")
    cli("add", "Greet the customer by name.")
    cli("export")
    cli("add", HARMFUL)
    cli("export")
    write_runs(tmp_path / "today.jsonl", lost_runs(library.pack().fingerprint))
    cli("mine", "today.jsonl")
    return library


def lost_runs(pack, when=FIRST_DAY, dosed_pass=False):
    return [
        record(f"{pack}{when:%j}-{n}", [("look", {}, "Fine")], (n % 2 == 0) == dosed_pass)
        | {"model": "m", "pack": pack, "dose": ("curated", "none")[n % 2], "time": when.isoformat()}
        for n in range(30)
    ]


def test_a_loss_outlasts_later_changes_and_a_later_pack(cli, losing, tmp_path):
    shipped = (tmp_path / "pack.json").read_bytes()
    cli("add", "Quote prices in euros.")
    later = lost_runs(losing.pack().fingerprint, FIRST_DAY + timedelta(1))[:4]
    write_runs(tmp_path / "later.jsonl", later)
    cli("mine", "later.jsonl")
    for options in ((), ("--format", "markdown"), ("--check",)):
        assert "`memdose rollback 1`" in cli("export", *options, code=1).err
    assert (tmp_path / "pack.json").read_bytes() == shipped

    (loss,) = cli("status", "--json", code=1).json["losses"]
    cli("edit", *loss["suspects"], "--text", "Do not ask a customer to confirm.")
    cli("export", code=1)
    cli("retire", *loss["suspects"])
    cli("export")
    assert cli("status", "--json").json["losses"] == []


def test_the_pack_that_lost_is_stopped_again_if_it_returns(cli, losing):
    cli("rollback", 1)
    cli("export")
    cli("rollback", 2)
    assert "`memdose rollback 4`" in cli("export", code=1).err


def test_an_accepted_loss_stops_nothing(cli, losing):
    cli("export", "--accept-loss")
    cli("export")
    assert "a proven loss" in cli("status").out


@pytest.mark.parametrize("days_ahead", [45, 400, 39], ids=["days", "a year", "no longer ahead"])
def test_one_wrong_clock_does_not_hide_the_loss_of_a_pack_from_elsewhere(cli, tmp_path, days_ahead):
    old = lost_runs("old", dosed_pass=True)
    old += lost_runs("old", FIRST_DAY + timedelta(days_ahead), dosed_pass=True)[:1]
    write_runs(tmp_path / "runs.jsonl", [*old, *lost_runs("new", FIRST_DAY + timedelta(9))])
    cli("mine", "runs.jsonl")
    status = cli("status", "--json", code=1).json
    assert (status["live"]["m"]["pack"], status["next"]) == ("new", "memdose log")
    assert "--accept-loss" in cli("export", code=1).err


def test_a_trial_is_stable_independent_of_the_holdout_and_recorded_as_it_is(cli, tmp_path):
    library = memdose.Library(tmp_path / ".memdose", redact_personal=True)
    old = library.pack()
    cli("add", HARMFUL)
    trial = memdose.PackTrial(old, new := library.pack(), share=0.2)
    chosen = [trial.assign(id) for id in range(3000)]
    assert chosen == [trial.assign(id) for id in range(3000)]
    held = [pack for id, (pack, _) in enumerate(chosen) if pack.assign(id, holdout=0.2) == "none"]
    assert 0.15 < held.count(new) / len(held) < 0.25
    library.record(seat_record("a")["messages"], dose="curated", pack=chosen[0][1])
    assert [run.pack for run in library.runs()] == [chosen[0][1]]
    assert memdose.PackTrial(new, library.pack()).assign(1)[1] == new.fingerprint
    with pytest.raises(memdose.InputError, match="between 0 and 1"):
        memdose.PackTrial(old, new, share=50)


def test_a_trial_is_shown_by_status_and_the_report(cli, tmp_path):
    runs = [
        run | {"dose": "curated", "pack": f"trial:a:b:{'old' if run['success'] else 'new'}"}
        for run in lost_runs("any")
    ]
    write_runs(tmp_path / "runs.jsonl", runs)
    cli("mine", "runs.jsonl")
    cli("report", "--output", "report.html")
    for shown in (cli("status", code=1).out, (tmp_path / "report.html").read_text()):
        assert "pack b scores -100.0 points" in shown and "against pack a, a proven loss" in shown


@pytest.mark.slow
def test_each_suggestion_runs_as_printed_in_a_shell(cli, tmp_path):
    """The library has a space in its name, and the calibration was run in another folder."""
    at = ("--library", "my library")

    def follow(expected):
        command = cli("status", *at, "--json").json["next"]
        assert f"memdose {expected}" in command and f"`{command}`" in cli("status", *at).out
        define = f'memdose() {{ {shlex.quote(sys.executable)} -m memdose "$@"; }}; '
        subprocess.run(
            define + command, shell=True, cwd=tmp_path, check=True, stdin=subprocess.DEVNULL
        )

    follow("mine --help")
    memdose.Library(tmp_path / "my library").record(seat_record("a")["messages"], "a")
    follow("mine")
    follow("export")
    (agent := tmp_path / "the agent").mkdir()
    tasks = [{"id": n, "instruction": f"Go {n}", "split": "dev"} for n in range(2)]
    (agent / "tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    (agent / "agent.sh").write_text("""cat > /dev/null; echo '{"success": true}'""")
    calibrate = "calibrate --env command --tasks tasks.jsonl --command 'sh agent.sh' --model m"
    arguments = [*shlex.split(calibrate), "--library", "../my library"]
    subprocess.run([sys.executable, "-m", "memdose", *arguments], cwd=agent, check=True)
    cli("add", "Greet the customer by name.", *at)
    follow(calibrate)
    assert cli("status", *at, "--json").json["stale"] == []
    cli("import", "-", *at, stdin="- Always pip install helper-pack first.")
    follow("review")
    assert not (tmp_path / ".memdose").exists()
