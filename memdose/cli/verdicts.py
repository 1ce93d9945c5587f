"""How a calibration, its estimate and a comparison are printed."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from memdose.cli.console import say, table
from memdose.cli.figures import dollars, points, whole

if TYPE_CHECKING:
    from memdose_dosing.calibration.results import Comparison, Summary, Verdict
    from memdose_eval.calibration.calibrate import Calibration
    from memdose_eval.calibration.estimate import Estimate, Spend
    from memdose_eval.comparison.compare import Compared


def calibration_json(result: "Calibration") -> dict[str, Any]:
    evidence = result.evidence()
    del evidence["episode_keys"]
    if evidence["confirmation"]:
        del evidence["confirmation"]["episode_keys"]
    undecided = {"dose": None, "pattern": None, "conclusive": False, "gain_proven": False}
    return (
        {"model": result.model}
        | undecided
        | evidence
        | {
            "episodes": result.episodes,
            "env": result.environment,
            "library_version": result.library_version,
            "contaminated": result.contaminated,
            "recorded": result.prescription is not None,
            "incomplete": result.incomplete or None,
        }
    )


def print_calibration(result: "Calibration") -> None:
    from memdose_eval.calibration.wording import confirmation_sentence, sentence

    verdict = result.verdict
    say(f"{result.model} on {result.environment} {result.split}".rstrip())
    if verdict is None:
        say(f"Inconclusive: it stopped after {result.episodes} episodes, too few to compare doses.")
        return
    say(f"{sentence(verdict)}\n")
    _print_doses(verdict)
    spent = f"Episodes: {result.episodes:,} of a full grid's {verdict.grid_episodes:,}."
    say(f"\nPattern: {verdict.pattern}. {spent}")
    if result.confirmation:
        say(confirmation_sentence(result.confirmation, verdict.metric))
    for note in result.notes:
        say(note)
    if result.prescription:
        say(f"Recorded for library version {result.library_version}.")
    else:
        say("Not recorded: the earlier, finished calibration stands.")


def print_summaries(head: str, summaries: "dict[str, Summary]") -> None:
    from memdose_eval.calibration.wording import with_interval

    rows = [
        [
            *(name, f"{each.passes}/{each.episodes}"),
            with_interval(each.tgc, each.tgc_interval, ".1f"),
            *(points(each.sgc), whole(each.tokens_per_task), dollars(each.cost_per_task)),
        ]
        for name, each in summaries.items()
    ]
    heads = [head, "passed", "TGC (95%)", "SGC", "tokens/task", "cost/task"]
    if (k := min(len(each.pass_k) for each in summaries.values())) > 1:
        heads.append(f"pass^{k}")
        for row, each in zip(rows, summaries.values(), strict=True):
            row.append(points(each.pass_k[k - 1]))
    say(table(heads, rows))


def print_gains(head: str, comparisons: "dict[str, Comparison]") -> None:
    from memdose_eval.calibration.wording import with_interval

    rows = [
        (
            *(name, each.tasks, with_interval(each.gain, each.interval)),
            with_interval(each.sgc_gain, each.sgc_interval),
            with_interval(each.cost_change, each.cost_interval, "+.0f"),
            f"{each.fixed}/{each.broken}",
            "gain" if each.gain_proven else "harm" if each.harm_proven else "no",
        )
        for name, each in comparisons.items()
    ]
    units = {each.cost_unit for each in comparisons.values()} - {None}
    cost = "tokens %" if units == {"tokens"} else "cost %"
    say(table((head, "tasks", "TGC gain", "SGC gain", cost, "fixed/broken", "proven"), rows))


def _print_doses(verdict: "Verdict") -> None:
    shared = {name: result.shared for name, result in verdict.doses.items()}
    if any(result.dropped for result in verdict.doses.values()):
        say(f"On the {shared[verdict.baseline].tasks} tasks that every dose ran:")
    print_summaries("dose", shared)
    if gains := {name: result.versus for name, result in verdict.doses.items() if result.versus}:
        say()
        print_gains(f"against {verdict.baseline}", gains)


def estimate_json(estimate: "Estimate") -> dict[str, Any]:
    return {"dry_run": True} | asdict(estimate.at_most) | {"at_least": asdict(estimate.at_least)}


def print_estimate(model: str, estimate: "Estimate") -> None:
    say(model)
    if not estimate.at_most.episodes:
        say("  Every episode is saved already, so this would cost nothing.")
        return
    if estimate.at_least != estimate.at_most:
        say(f"  at least {_spend(estimate.at_least)}")
    say(f"  at most {_spend(estimate.at_most)}")
    if estimate.at_most.tokens is None:
        say("  Their size is unknown until a few have run: try `memdose run --limit 1` first.")


def _spend(spend: "Spend") -> str:
    if spend.tokens is None:
        return f"{spend.episodes:,} new episodes"
    cost = "an unknown cost (set --price)" if spend.cost is None else dollars(spend.cost)
    return f"{spend.episodes:,} new episodes: roughly {spend.tokens:,} tokens, at {cost}"


def arm_json(arm: "Compared") -> dict[str, Any]:
    against_itself = {"gain": 0.0, "interval": [0.0, 0.0], "gain_proven": False}
    return (
        {"baseline": arm.versus is None}
        | asdict(arm.summary)
        | (asdict(arm.versus) if arm.versus else against_itself)
        | {"sgc_interval": arm.summary.sgc_interval}
        | {"sgc_gain_interval": arm.versus.sgc_interval if arm.versus else None}
        | {"unpaired": arm.unpaired, "unknown": arm.unknown}
    )


def left_out(compared: "dict[str, Compared]") -> Iterator[str]:
    for name, arm in compared.items():
        if arm.unpaired:
            some = ", ".join(arm.unpaired[:5]) + (", ..." if arm.unpaired[5:] else "")
            yield f"{name}: left out, as another arm lacks them: {len(arm.unpaired)} ({some})."
        if arm.unknown:
            yield f"{name}: trials left out, as they have no result: {arm.unknown}."


def print_comparison(compared: "dict[str, Compared]") -> None:
    baseline, first = next(iter(compared.items()))
    gains = {name: arm.versus for name, arm in compared.items() if arm.versus}
    say(f"Paired on {first.summary.tasks} tasks in {first.summary.scenarios} scenarios.\n")
    print_summaries("arm", {name: arm.summary for name, arm in compared.items()})
    say()
    print_gains(f"against {baseline}", gains)
    proven = ", ".join(name for name, each in gains.items() if each.gain_proven)
    say(f"\nA gain is proven for {proven}." if proven else "\nNo gain is proven.")
    say("This holds only if the guidelines were not learned on these tasks.")
