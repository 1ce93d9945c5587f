"""The commands to begin with: `demo` shows the whole loop, and `status` says what to do next."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from memdose.cli import options
from memdose.cli.calibration import calibration_json, print_calibration
from memdose.cli.console import ConsoleProgress, counted, print_json, say, warn
from memdose.cli.options import (
    DEFAULT_LIBRARY,
    AsJson,
    LibraryDir,
    SettingsFor,
    library_flag,
    model_options,
    option_groups,
)
from memdose_dosing.errors import InputError, MemdoseError

if TYPE_CHECKING:
    from memdose.integrations.coding_agents.state import Fault
    from memdose.status import Status
    from memdose_dosing.pack import Pack
    from memdose_eval.experiments.demo import Change

app = typer.Typer()

DEFAULT_MODEL = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"
"""Small enough for a laptop's CPU, so that the demo needs no key."""
MAX_FAULTS_SHOWN = 5
"""`status` shows only the latest few distinct hook faults. --json lists them all."""
MAX_TEXT_SHOWN = 60
"""Characters of a guideline beside its check's counts, so that each takes one line."""


@app.command()
def status(
    context: typer.Context, library: LibraryDir = DEFAULT_LIBRARY, as_json: AsJson = False
) -> None:
    """Show the state of the library, and what to run next.

    It exits 1 while a pack has a proven loss in production.
    """
    from memdose.integrations.coding_agents.install import installed_agents
    from memdose.integrations.coding_agents.state import recent_faults
    from memdose.losses import describe_loss
    from memdose.status import Status, next_step, read_status
    from memdose_distill.library.database import FILE

    library = library.expanduser()
    defaults, flag = context.find_root().default_map or {}, library_flag(context, library)
    logs = defaults["mine"].get("logs", [])
    hooked, faults = installed_agents(Path.cwd()), recent_faults(library)
    hooks = {
        "hooks_installed": bool(hooked),
        "agents": hooked,
        "hook_faults": [asdict(fault) for fault in faults],
    }
    exists = library.is_file() or (library / FILE).exists()
    try:
        found = read_status(library, logs) if exists else Status()
    except MemdoseError as failure:  # the hooks' faults may explain why the library cannot be read
        if as_json:
            print_json(dict.fromkeys(asdict(Status())) | hooks | {"problem": str(failure)})
        elif faults:
            say("\n".join(_fault_lines(faults)))
        raise
    command, why = next_step(found, hooked, library, flag, "env" in defaults["calibrate"])
    if logs and not exists:
        command, why = f"memdose mine{flag}", "reads the logs that memdose.toml names"
    if as_json:
        print_json({"library": str(library), **asdict(found), **hooks, "next": command})
    else:
        say("\n".join(_status_lines(found, library)) if exists else f"No library in {library} yet.")
        for line in (*_fault_lines(faults), *(describe_loss(loss, flag) for loss in found.losses)):
            say(line)
        say(f"Next: `{command}` {why}." if command else f"Nothing to run: {why}.")
    if found.losses:
        raise typer.Exit(1)


def _status_lines(found: "Status", library: Path) -> Iterator[str]:
    from memdose_eval.experiments.live import live_sentence

    yield f"Library {library}, version {found.version}"
    held_out = f", {found.held_out:,} held out" if found.held_out else ""
    unread = f"; {counted(found.unread_logs, 'log file')} to read" if found.unread_logs else ""
    yield f"Runs: {found.runs:,}, of which {found.unmined:,} not yet mined{held_out}{unread}"
    review = f"; {found.to_review:,} to review" if found.to_review else ""
    core = f", {found.core:,} in the core (which every task gets)" if found.guidelines else ""
    yield f"Guidelines: {found.guidelines:,} ready to use{core}{review}"
    if found.checks:
        yield "Checks that fired, and how often the agent then changed course:"
    for count in found.checks:
        text = textwrap.shorten(count.text, MAX_TEXT_SHOWN, placeholder="...")
        yield f"  {count.id}  fired {count.fired:,}, changed {count.changed_course:,}  {text}"
    for model, dose in found.doses.items():
        stale = ", but stale: the guidelines have changed since" if model in found.stale else ""
        yield f"Calibrated for {model}: {dose}{stale}"
    for heading, by_model in (("Live", found.live), ("Latest trial", found.trials)):
        for model, live in by_model.items():
            of_two = model in found.trials and not live.against
            pack = f", pack {live.pack[:12]}" if of_two else ""
            yield f"{heading}, {model or 'model not named'}{pack}: {live_sentence(live)}"
            yield from (f"  {warning}" for warning in live.warnings)


def _fault_lines(faults: Sequence["Fault"]) -> Iterator[str]:
    if faults:
        yield f"Faults in the last week: {len(faults):,}"
    latest = {fault.message: fault for fault in faults}
    for fault in sorted(latest.values(), key=lambda fault: fault.time)[-MAX_FAULTS_SHOWN:]:
        yield f"  {fault.time} {fault.agent} {fault.event}: {fault.message}"


@app.command()
@option_groups(settings_for=model_options)
def demo(
    *,
    command: typer.Context,
    model: Annotated[
        str | None,
        Option("--model", help=f"{options.MODEL_HELP} It mines too. [default: SmolLM2-1.7B]"),
    ] = None,
    output: Annotated[
        Path, Option("--output", metavar="DIR", help="For the pack, the report and the library.")
    ] = Path("memdose-demo"),
    settings_for: SettingsFor,
    budget: options.BudgetUsd = None,
    library: Annotated[
        Path | None, Option("--library", metavar="DIR", help="[default: library, in --output]")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Try the whole loop with a real model on a few practice tasks.

    It runs the model, mines its runs, calibrates the dose, and exports a pack. The tasks were
    chosen so that a guideline usually fixes one.
    """
    from memdose_distill.library.mining import mine
    from memdose_distill.library.packing import pack_library
    from memdose_distill.library.store import Store
    from memdose_distill.llm.budget import Budget
    from memdose_distill.llm.client import LLMClient
    from memdose_distill.llm.local import require_extra
    from memdose_dosing.calibration.settings import CalibrationSettings
    from memdose_dosing.pack_file import write_pack
    from memdose_dosing.render import render_line
    from memdose_eval.environments.appworld.install import setup as set_up_appworld
    from memdose_eval.environments.registry import open_runner
    from memdose_eval.episodes.jobs import make_jobs
    from memdose_eval.episodes.runner import raise_for_errors
    from memdose_eval.experiments.calibrate import calibrate_model
    from memdose_eval.experiments.demo import demo_setup, demo_tasks, find_change
    from memdose_eval.experiments.plan import Plan
    from memdose_eval.report.page import write_report

    settings, tell = settings_for(model or DEFAULT_MODEL), warn if as_json else say
    progress, cap = ConsoleProgress(every=20), Budget(budget)
    # The project's own library, which is every other command's default, must not get these runs.
    if library is None or not library_flag(command, library):
        library = output / "library"
    if settings.is_local:
        require_extra()
    if output.is_file():
        raise InputError(f"--output {output} is a file. Name a folder.")
    set_up_appworld(progress=progress)
    setup = demo_setup(settings.is_local)
    train, dev = demo_tasks(setup, "train"), demo_tasks(setup, "dev")
    with (
        Store.open(library, create=True) as store,
        open_runner(setup, settings, store, cap, progress) as runner,
        LLMClient(settings, cap, progress) as teacher,
    ):
        tell(f"1. Running {settings.name} on {len(train)} train tasks, with no guidelines.")
        episodes = runner.run(make_jobs(pack_library(store), settings.name, "none", train))
        raise_for_errors(episodes)
        tell(f"   It passed {sum(bool(episode.success) for episode in episodes)}.")
        if runner.launched < len(train):
            tell(f"   Resuming from {library}. For a fresh demo, remove that folder.")

        mined = mine(store, teacher=teacher if model else None, progress=progress)
        pack = pack_library(store)
        tell(f"\n2. Mined {counted(len(pack.guidelines), 'guideline')} from those runs.")
        for guideline in pack.guidelines:
            tell(f"   {render_line(guideline)}")
        for where, why in mined.failed:
            warn(f"   The model could not mine {where}: {why}")
        if not pack.guidelines:
            tell(f"   {mined.why_nothing} So all three doses show the same prompt.")

        tell(f"\n3. Running each dose on {len(dev)} dev tasks that nothing was mined from.\n")
        plan = Plan(
            CalibrationSettings(grid=True),
            share_episodes=False,
            allow_empty=True,
            model_args=settings.args,
        )
        result = calibrate_model(runner, store, pack, dev, plan)
        if result.verdict is None or result.incomplete:
            raise MemdoseError(f"The calibration is incomplete. {result.incomplete}")
        pack_file, report_file = output / "pack.json", output / "report.html"
        output.mkdir(parents=True, exist_ok=True)
        # Both files quote AppWorld's apps, which its licence forbids publishing.
        with suppress(FileExistsError), (output / ".gitignore").open("x") as ignored:
            ignored.write(f"/.gitignore\n/{pack_file.name}\n/{report_file.name}\n")
        write_pack(pack_library(store), pack_file)
        write_report(store, report_file)
        change = find_change(store, result.episode_keys)
    if as_json:
        doses = {name: asdict(dose.own) for name, dose in result.verdict.doses.items()}
        files = {"pack": str(pack_file), "report": str(report_file), "library": str(library)}
        summary = {"doses": doses, "guidelines": len(pack.guidelines), "failed": len(mined.failed)}
        shown = {"change": asdict(change) if change else None}
        print_json(calibration_json(result) | summary | shown | files)
    else:
        print_calibration(result)
    tell(
        f"\nThese {len(dev)} tasks were chosen because guidelines often fix them, so the scores "
        "prove little about other tasks.\n"
        f"\n4. {_change_text(change, pack)}\n"
        f"\n5. Wrote the pack {pack_file} and the report {report_file}. Try:\n"
        f"   memdose list --library {library}"
    )


def _change_text(change: "Change | None", pack: "Pack") -> str:
    from memdose_dosing.render import render_line

    if change is None:
        return "No guideline changed the outcome of any dev task."
    shown = "\n".join(render_line(g) for g in pack.guidelines if g.id in change.guidelines)
    was, now = ("failed", "passed") if change.fixed else ("passed", "failed")
    parts = {}
    if mistake := change.learned_from:
        parts["In step 1 the model was asked"] = mistake.task
        parts["It failed"] = f"{mistake.code}\n{mistake.error and f'-> {mistake.error}'}".strip()
    parts |= {
        "memdose learned": shown,
        "A new task": change.task,
        f"With no guidelines, the model {was}": change.before,
        f"With what was learned, it {now}": change.after,
    }
    return (
        f"The dose {change.dose} fixed {counted(change.dose_fixed, 'task')} and broke "
        f"{change.dose_broke}. One that it {'fixed' if change.fixed else 'broke'}:"
    ) + "".join(f"\n   {head}:\n{textwrap.indent(text, ' ' * 6)}" for head, text in parts.items())
