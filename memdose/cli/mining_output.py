"""What `mine` and `import` print."""

from collections.abc import Iterator
from typing import Any

from memdose.cli.failures import share_addressed
from memdose_distill.actions.mine import Mined
from memdose_distill.actions.tally import Tally, counted
from memdose_distill.usage import Usage


def tally_json(tally: Tally) -> dict[str, Any]:
    return {
        "guidelines": tally.guidelines,
        "added": tally.added,
        "changed": tally.changed,
        "to_review": tally.to_review,
        "version": tally.version,
    }


def tally_lines(tally: Tally) -> Iterator[str]:
    changes = f"{tally.added:,} added, {tally.changed:,} changed"
    yield (
        f"Version {tally.version}: {counted(tally.guidelines, 'guideline')} to deliver "
        f"({changes if tally.added or tally.changed else 'no change'})."
        + (" See `memdose list`." if tally.guidelines else "")
    )
    if tally.to_review:
        yield f"Awaiting `memdose review`: {counted(tally.to_review, 'guideline')}."


def as_json(mined: Mined, dry_run: bool, estimate: Usage | None) -> dict[str, Any]:
    """In a dry run every figure says what would be, the estimated calls and tokens included."""
    return {
        "runs": mined.runs,
        "new_runs": mined.new_runs,
        "held_out": mined.held_out,
        "forgotten": mined.stored.forgotten,
        **tally_json(mined.tally),
        "lessons_proposed": mined.tally.lessons,
        "lessons_refused": sum(mined.tally.refusals.values()),
        "lessons_doubted": mined.tally.doubted,
        "refusals": mined.tally.refusals,
        **_usage_json(estimate or mined.usage),
        "failed": len(mined.failed),
        "failures": [{"where": where, "why": why} for where, why in mined.failed],
        "failed_runs": mined.failures.failed,
        "addressed": mined.failures.addressed,
        "why_nothing": mined.why_nothing or None,
        "dry_run": dry_run,
    }


def as_text(mined: Mined, dry_run: bool, estimate: Usage | None) -> str:
    return "\n".join([*_run_lines(mined, dry_run), *_result_lines(mined, dry_run, estimate)])


def _run_lines(mined: Mined, dry_run: bool) -> Iterator[str]:
    verb = "Would mine" if dry_run else "Mined"
    earlier = mined.runs - mined.new_runs
    beside = f", beside {earlier:,} mined before" if earlier else ""
    yield f"{verb} {counted(mined.new_runs, 'new run')}{beside}."
    if mined.held_out:
        yield f"Held out and never mined: {counted(mined.held_out, 'run')} of a dev or test split."
    if mined.stored.forgotten:
        yield f"Left out: {counted(mined.stored.forgotten, 'run')} that `memdose forget` removed."


def _result_lines(mined: Mined, dry_run: bool, estimate: Usage | None) -> Iterator[str]:
    tally = mined.tally
    if dry_run:
        yield (
            f"The evidence miner would add {counted(tally.added, 'guideline')} and change "
            f"{tally.changed:,}, at no cost."
        )
        if estimate:
            yield f"The model would take about {_usage_text(estimate)}."
            yield "Retries and the judging of merges come on top."
        yield "This was a dry run: nothing was stored or spent."
        return
    if mined.usage.calls:
        yield f"The model took {_usage_text(mined.usage)}."
    if tally.refusals or tally.doubted:
        reasons = "; ".join(f"{number:,} {reason}" for reason, number in tally.refusals.items())
        yield (
            f"Of {counted(tally.lessons, 'new lesson')}, grounding held {tally.doubted:,} for "
            f"review and refused {sum(tally.refusals.values()):,}"
            + (f" ({reasons}). `memdose list --all` shows them." if reasons else ".")
        )
    if mined.why_nothing:
        yield f"Nothing was learned. {mined.why_nothing}"
    yield from tally_lines(tally)
    if mined.failures.failed:
        yield f"{share_addressed(mined.failures)} See `memdose failures`."


def _usage_json(usage: Usage) -> dict[str, Any]:
    return {
        "llm_calls": usage.calls,
        "prompt_tokens": usage.input,
        "cached_tokens": usage.cached,
        "output_tokens": usage.output,
        "cost": usage.cost,
    }


def _usage_text(usage: Usage) -> str:
    cost = "cost unknown (set it with --price)" if usage.cost is None else f"${usage.cost:.4f}"
    tokens = f"{usage.input:,} prompt and {usage.output:,} output tokens"
    return f"{counted(usage.calls, 'call')}, {tokens}, {cost}"
