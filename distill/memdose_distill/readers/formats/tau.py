"""Results of tau-bench and tau2. What only the simulated user saw stays out."""

import re
from collections.abc import Iterator
from typing import Any

from memdose_distill.readers.files import LogFile
from memdose_distill.readers.plain import expected_in, read_plain
from memdose_distill.readers.protocol import FileReader, RunDraft
from memdose_dosing.dialects.blocks import text_of, tools_in
from memdose_dosing.dialects.fields import (
    BadRecord,
    as_dict,
    as_list,
    dicts_in,
    dig,
    first,
    has,
    label,
)
from memdose_dosing.dialects.messages import transcript_of

_POLICY_TITLE = re.compile(r"\s*#+ *(\w+) agent policy", re.IGNORECASE)
_WRONG_STATE = "The database did not end in the expected state."
_UNSAID = "The user was not told:"


class TauBenchReader(FileReader):
    def matches(self, record: Any) -> bool:
        return has(record, "traj", "task_id", "reward")

    def read(self, record: Any, log: LogFile) -> Iterator[RunDraft]:
        draft = read_plain(record)
        # Every domain numbers its tasks from 0, and only the policy's title says which this is.
        title = _POLICY_TITLE.match("".join(draft.transcript.system[:1]))
        draft.environment = draft.environment or (title[1].lower() if title else "")
        draft.expected = expected_in(dig(record, "info", "task", "actions"))
        draft.feedback = "\n".join(_tau_objections(dig(record, "info", "reward_info", "info")))
        if not draft.transcript.turns and dig(record, "info", "error"):
            draft.scores, draft.verdict = {"reward": None}, "reward"
            log.report.note(f"{log.name}: trials in which the harness crashed have no outcome.")
        yield draft


class Tau2Reader(FileReader):
    each = "simulations"

    def matches(self, record: Any) -> bool:
        return has(record, "simulations", "info") or has(
            record, "task_id", "termination_reason", "reward_info"
        )

    def read(self, record: Any, log: LogFile) -> Iterator[RunDraft]:
        whole = record if has(record, "simulations") else _results_beside(log)
        for simulation in as_list(record["simulations"]) if whole is record else [record]:
            yield _simulation(simulation, whole)


def _tau_objections(checks: Any) -> Iterator[str]:
    if dig(checks, "r_actions") == 0:
        yield _WRONG_STATE
    for output, said in as_dict(dig(checks, "outputs")).items():
        if not said:
            yield f"{_UNSAID} {output}"


def _tau2_objections(reward: Any) -> Iterator[str]:
    if dig(reward, "db_check", "db_match") is False:
        yield _WRONG_STATE
    for check in dicts_in(dig(reward, "action_checks")):
        if check.get("action_match") is False:
            yield f"An expected call was not made: {label(dig(check, 'action', 'name'))}"
    for key, objection, path in (
        ("env_assertions", "This check failed:", ("env_assertion", "func_name")),
        ("nl_assertions", "This did not hold:", ("nl_assertion",)),
        ("communicate_checks", _UNSAID, ("info",)),
    ):
        for check in dicts_in(dig(reward, key)):
            if check.get("met") is False:
                yield f"{objection} {label(dig(check, *path))}"


def _results_beside(log: LogFile) -> Any:
    """Newer versions write each simulation to its own file, under the file that describes them."""
    return log.read_beside(log.path.parent.parent / "results.json") if log.path else None


def _simulation(simulation: Any, results: Any) -> RunDraft:
    messages = dicts_in(dig(simulation, "messages")) or list(
        _spoken(dicts_in(dig(simulation, "ticks")))
    )
    if "task_id" not in as_dict(simulation):
        raise BadRecord("a simulation has no `task_id`")
    transcript = transcript_of(
        m for held in messages for m in dicts_in(held.get("tool_messages")) or [held]
    )
    world = dig(results, "info", "environment_info")
    transcript.add_system_prompt(text_of(simulation.get("policy") or dig(world, "policy")))
    task_id = label(simulation["task_id"])
    task = next((t for t in dicts_in(dig(results, "tasks")) if label(t.get("id")) == task_id), {})
    solo = not any(turn.kind == "user" for turn in transcript.turns)
    transcript.tools = tools_in(list(as_dict(dig(world, "tool_defs")).values()))
    due = dig(task, "evaluation_criteria", "actions")
    if due and not solo:  # on its own, the agent has the user's tools too
        due = [call for call in dicts_in(due) if call.get("requestor") != "user"]
    reward = simulation.get("reward_info")
    crashed = simulation.get("termination_reason") == "infrastructure_error"
    return RunDraft(
        transcript=transcript,
        logged=simulation,
        task=text_of(task.get("ticket")) if solo else "",
        task_id=task_id,
        model=label(dig(results, "info", "agent_info", "llm")),
        agent=label(dig(results, "info", "agent_info", "implementation")),
        environment=label(dig(world, "domain_name")),
        expected=expected_in(due),
        feedback="" if dig(reward, "reward") == 1 else "\n".join(_tau2_objections(reward)),
        time=first(simulation, "start_time", "timestamp"),
        name=label(simulation.get("id")),
        trial=label(simulation.get("trial")),
        stamp=label(first(simulation, "start_time", "timestamp")),
        scores={
            **as_dict(dig(reward, "reward_breakdown")),
            "reward": None if crashed else dig(reward, "reward"),
        },
        verdict="reward",
    )


def _spoken(ticks: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """A voice run's slices of speech, joined into turns."""
    said = {"user": "", "assistant": ""}
    for tick in [*ticks, {}]:
        calls = dicts_in(tick.get("agent_tool_calls"))
        for role, key in (("user", "user_chunk"), ("assistant", "agent_chunk")):
            words = text_of(dig(tick, key, "content"))
            said[role] += words
            if said[role] and (calls or not words):
                yield {"role": role, "content": said[role]}
                said[role] = ""
        if calls:
            yield {"role": "assistant", "tool_calls": calls}
        yield from (
            {**result, "role": "tool"} for result in dicts_in(tick.get("agent_tool_results"))
        )
