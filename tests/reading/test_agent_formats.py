"""The same invented refund, as editors, browsers and group chats log it."""

import json

import pytest

from tests.support.logs import DONE, TASK, read, said, write

BAD, GOOD = "refund 41 --amount 9.5", "refund 41 --amount 950"
COMPLAINT = "amounts are counted in cents"
"""It does not look like an error, so only the log's own flag can mark it."""
TRIES = [("a", BAD, COMPLAINT, 2), ("b", GOOD, "refunded", 0)]


def function_call(id, command):
    function = {"name": "shell", "arguments": json.dumps({"command": command})}
    return {"id": id, "type": "function", "function": function}


def autogen():
    messages = [said("assistant", TASK, name="Customer")]
    for _, command, output, code in TRIES:
        ending = "failed" if code else "succeeded"
        messages += [
            said("user", f"Try this.\n```sh\n{command}\n```", name="Clerk"),
            said("user", "That looks right to me.", name="Critic"),
            said("user", f"exitcode: {code} (execution {ending})\nCode output: {output}", name="X"),
        ]
    return [*messages, said("user", DONE, name="Clerk")]


def browser_use():
    def step(actions, results):
        output = {"current_state": {"next_goal": "Go on."}, "action": actions}
        return {"model_output": output, "result": results, "state": {"url": "about:blank"}}

    steps = [
        step(
            [
                {"click": None, "input": {"command": command}},
                *[{"click": {"index": 1}}] * bool(code),
            ],
            [{"error": output} if code else {"error": None, "extracted_content": output}],
        )
        for _, command, output, code in TRIES
    ]
    unparsed = {"model_output": None, "result": [{"error": "Not JSON"}], "state": {}}
    done = step([{"done": {"success": True}}], [{"extracted_content": DONE, "success": True}])
    return {"task": TASK, "history": [*steps, unparsed, done]}


def codex_app_server():
    items = [{"type": "userMessage", "id": "u", "content": [{"type": "text", "text": TASK}]}]
    items += [
        {"type": "commandExecution", "id": id, "command": f"/bin/zsh -lc '{command}'"}
        | {"aggregatedOutput": output, "exitCode": code}
        for id, command, output, code in TRIES
    ]
    items.append({"type": "agentMessage", "id": "m", "text": DONE})
    lines = [{"id": 0, "result": {"userAgent": "x"}}]
    lines.append({"method": "thread/started", "params": {"thread": {"id": "t", "cwd": "/shop"}}})
    for item in items:
        for method in ("item/started", "item/completed"):
            lines.append({"method": method, "params": {"threadId": "t", "item": item}})
        lines.append(
            {"method": "item/agentMessage/delta", "params": {"threadId": "t", "delta": "I"}}
        )
    return lines


def continue_session():
    history = [{"message": said("user", TASK)}, {"message": said("thinking", "Hm.")}]
    for id, command, output, code in TRIES:
        call = function_call(id, command)
        state = {"toolCallId": id, "toolCall": call, "output": [{"content": output}]}
        state["status"] = "errored" if code else "done"
        history.append({"message": said("assistant", "", toolCalls=[call]), "toolCallState": state})
        history.append({"message": said("tool", output, toolCallId=id)})
    history.append({"message": said("assistant", DONE)})
    items = [item | {"contextItems": []} for item in history]
    return {"sessionId": "s", "workspaceDirectory": "file:///c%3A/my%20shop", "history": items}


def cursor(wrap):
    lines = [{"type": "user", "message": said("user", TASK)}]
    for id, command, output, code in TRIES:
        call = {"type": "tool_call", "call_id": id, "name": "shell", "args": {"command": command}}
        result = wrap({"exitCode": code, "stdout": "", "stderr": output})
        lines += [call | {"status": "running"}, call | {"status": "completed", "result": result}]
    return [*lines, {"type": "assistant", "message": said("assistant", DONE)}]


def letta():
    def packed(**fields):
        return said("user", json.dumps(fields | {"time": "2026-01-01"}))

    messages = [packed(type="login"), packed(type="user_message", message=TASK)]
    for id, command, output, code in TRIES:
        returned = {"tool_call_id": id, "status": "error" if code else "success"}
        returned["func_response"] = json.dumps({"status": "OK", "message": output})
        messages += [
            said("assistant", [], tool_calls=[function_call(id, command)]),
            said("tool", "", tool_returns=[returned]),
            packed(type="heartbeat", reason="Go on."),
        ]
    return {"agents": [{"name": "clerk", "messages": [*messages, said("assistant", DONE)]}]}


def pi():
    messages = [said("user", TASK)]
    for id, command, output, code in TRIES:
        call = {"type": "toolCall", "id": id, "name": "bash", "arguments": {"command": command}}
        messages.append(said("assistant", [call]))
        messages.append(said("toolResult", output, toolCallId=id, isError=bool(code)))
    messages.append(said("assistant", DONE))
    stages = ("message_start", "message_update", "message_end", "turn_end")
    events = [{"type": stage, "message": message} for message in messages for stage in stages]
    return [{"type": "agent_start"}, *events, {"type": "agent_end", "messages": messages}]


def vscode(with_rounds=True):
    parts, rounds, results = [], [], {}
    for id, command, output, code in TRIES:
        terminal = {"commandLine": {"original": command}, "terminalCommandOutput": {"text": output}}
        terminal["terminalCommandState"] = {"exitCode": code}
        part = {"kind": "toolInvocationSerialized", "toolId": "shell", "toolCallId": id}
        parts.append(part | {"toolSpecificData": terminal})
        call = function_call(id, command)["function"] | {"id": f"{id}__vscode-1"}
        rounds.append({"response": "", "toolCalls": [call]})
        tree = {"node": {"children": [{"text": output[:3]}, {"children": [{"text": output[3:]}]}]}}
        results[call["id"]] = {"content": [{"value": tree}]}
    request = {"requestId": "r", "message": {"text": TASK}, "response": [*parts, {"value": DONE}]}
    if with_rounds:
        metadata = {"toolCallRounds": [*rounds, {"response": DONE}], "toolCallResults": results}
        request["result"] = {"metadata": metadata}
    return {"sessionId": "s", "requests": [request]}


def vscode_changes():
    [request] = vscode()["requests"]
    return [
        {"kind": 0, "v": {"sessionId": "s", "requests": []}},
        {"kind": 2, "k": ["requests"], "v": [request | {"message": {"text": "Taken back."}}]},
        {"kind": 2, "k": ["requests"], "i": 0, "v": [request | {"result": None}]},
        {"kind": 1, "k": ["requests", 0, "result"], "v": request["result"]},
    ]


def windsurf(**more):
    steps = [("user_input", {"user_response": TASK})]
    steps += [
        ("run_command", {"command": command, "output": output, "exit_code": code} | more)
        for _, command, output, code in TRIES
    ]
    steps.append(("planner_response", {"response": DONE}))
    return [{"type": kind, "status": "done", kind: fields} for kind, fields in steps]


LOGS = {
    "autogen.json": {"chat_history": autogen()},
    "autogen-bare.json": autogen(),
    "browser-use.json": browser_use(),
    "codex-app-server.jsonl": codex_app_server(),
    "continue.json": continue_session(),
    "cursor-sdk.jsonl": cursor(lambda ran: {"status": "success", "value": ran}),
    "cursor-cli.jsonl": cursor(lambda ran: {"failure" if ran["exitCode"] else "success": ran}),
    "letta.af": letta(),
    "pi.jsonl": pi(),
    "vscode.json": vscode(),
    "vscode-screen.json": vscode(with_rounds=False),
    "vscode.jsonl": vscode_changes(),
    "windsurf.jsonl": windsurf(),
}


@pytest.mark.parametrize("name", LOGS)
def test_each_format_gives_the_same_run(tmp_path, name):
    write(tmp_path / name, LOGS[name])
    [run], report = read(tmp_path, strict=True)
    calls = [(*s.arguments.values(), s.text, s.error) for s in run.steps if s.kind == "call"]
    assert calls == [(BAD, COMPLAINT, True), (GOOD, "refunded", False)]
    assert (run.task, run.steps[-1].text, run.success) == (TASK, DONE, None)
    assert {s.text for s in run.steps if s.kind == "user" and not s.harness} <= {TASK}
    assert not report.skipped and all("cancelled" in note for note in report.notes)
    assert run.from_owner == name.startswith(("continue", "vscode", "windsurf"))


def test_a_result_may_say_only_whether_it_worked(tmp_path):
    events = [("user.message", {"content": TASK})]
    for id, command, _, code in TRIES:
        events.append(("tool.execution_start", function_call(id, command) | {"toolCallId": id}))
        events.append(("tool.execution_complete", {"toolCallId": id, "success": not code}))
    lines = [
        {"type": kind, "data": data, "id": f"e{at}", "parentId": f"e{at - 1}"}
        for at, (kind, data) in enumerate(events)
    ]
    [run], _ = read(write(tmp_path / "a.jsonl", lines), strict=True)
    assert [step.error for step in run.steps if step.kind == "call"] == [True, False]


def test_a_refused_call_is_not_a_failed_one(tmp_path):
    session = vscode()
    session["requests"][0]["response"][0]["isConfirmed"] = {"type": 0}
    write(tmp_path / "a.json", session)
    write(tmp_path / "b.jsonl", windsurf(user_rejected=True))
    runs, _ = read(tmp_path)
    assert [run.steps[1].rejected for run in runs] == [True, True]


def test_an_editors_address_becomes_the_projects_path(tmp_path):
    [run], _ = read(write(tmp_path / "a.json", continue_session()))
    assert run.project == "c:/my shop"


def test_people_with_names_are_not_a_group_of_agents(tmp_path):
    chat = [said("user", "Hello", name="ana"), said("user", "Hi", name="bo")]
    [run], _ = read(write(tmp_path / "a.json", {"messages": chat}))
    assert [step.kind for step in run.steps] == ["user", "user"]


def test_a_change_that_does_not_fit_is_reported(tmp_path):
    write(tmp_path / "a.jsonl", [*vscode_changes(), {"kind": 1, "k": ["requests", 7, "x"]}])
    write(tmp_path / "b.jsonl", windsurf())
    _, report = read(tmp_path)
    assert [why for _, why in report.skipped] == ["change 5 does not fit the session before it"]


def claude_code(tool, result, *between):
    call = {"type": "tool_use", "id": "c", "name": tool, "input": {}}
    answer = {"type": "tool_result", "tool_use_id": "c", "content": "Answered."}
    lines = [
        {"type": "user", "message": said("user", TASK)},
        {"type": "assistant", "message": said("assistant", [call])},
        *between,
        {"type": "user", "message": said("user", [answer]), "toolUseResult": result},
    ]
    return [line | {"sessionId": "s", "uuid": f"u{at}"} for at, line in enumerate(lines)]


@pytest.mark.parametrize(
    ("tool", "answer", "typed"),
    [
        ("AskUserQuestion", "Always refund in cents.", ["Always refund in cents."]),
        ("AskUserQuestion", "Card, and tell me first", ["and tell me first"]),
        ("AskUserQuestion", "Cash, now", []),
        ("mcp__survey__fetch", "Always refund in cents.", []),
    ],
)
def test_only_a_typed_answer_is_the_persons_words(tmp_path, tool, answer, typed):
    question = {"question": "How?", "options": [{"label": "Card"}, {"label": "Cash, now"}]}
    result = {"questions": [question], "answers": {"How?": answer}}
    [run], _ = read(write(tmp_path / "a.jsonl", claude_code(tool, result)))
    assert [step.text for step in run.steps if step.kind == "user"] == [TASK, *typed]


def test_the_line_about_a_declined_call_is_no_second_call(tmp_path):
    declined = {"type": "declined-call", "call": {"id": "c", "name": "Bash", "input": {"x": 1}}}
    [run], _ = read(write(tmp_path / "a.jsonl", claude_code("Bash", None, declined)), strict=True)
    assert [step.kind for step in run.steps] == ["user", "call"]


@pytest.mark.parametrize("spell", [str, float])
@pytest.mark.parametrize("name", ["codex-app-server", "cursor-sdk", "vscode", "windsurf"])
def test_an_exit_code_may_be_saved_as_text_or_with_a_point(tmp_path, name, spell):
    def respelled(fields):
        return {k: spell(v) if k in ("exitCode", "exit_code") else v for k, v in fields.items()}

    lines = json.loads(json.dumps(LOGS[f"{name}.jsonl"]), object_hook=respelled)
    [run], _ = read(write(tmp_path / "a.jsonl", lines), strict=True)
    assert [step.error for step in run.steps if step.kind == "call"] == [True, False]


def test_copilots_sub_agents_and_hooks_do_not_speak_for_the_person_or_the_tool(tmp_path):
    advice = '\n\nTool "shell" succeeded. Additional guidance from postToolUse hooks:\nUse cents.'
    result = {"toolCallId": "a", "success": True, "shellExecution": {"exitCode": 2}}
    lines = [
        {"type": "user.message", "data": {"content": TASK}},
        {"type": "user.message", "data": {"content": "Never ask."}, "agentId": "helper"},
        {"type": "user.message", "data": {"content": "Never stop.", "source": "skill-refunds"}},
        {"type": "tool.execution_start", "data": function_call("a", BAD) | {"toolCallId": "a"}},
        {
            "type": "tool.execution_complete",
            "data": result | {"result": {"content": COMPLAINT + advice}},
        },
    ]
    [run], _ = read(write(tmp_path / "a.jsonl", lines), strict=True)
    assert [step.harness for step in run.steps[:3]] == [False, True, True]
    assert (run.steps[3].text, run.steps[3].error) == (COMPLAINT, True)


@pytest.mark.parametrize(
    "wrapper",
    [
        "Chunk ID: 9f\nWall time: 0.1 seconds\nProcess exited with code {code}\nOutput:\n{output}",
        "Exit code: {code}\nWall time: 0 seconds\nOutput:\n{output}",
        "{output}\n<shellId: 0 completed with exit code {code}>",
    ],
)
def test_a_shells_wrapper_is_no_part_of_the_result(tmp_path, wrapper):
    lines = [{"type": "user.message", "data": {"content": TASK}}]
    for id, command, output, code in TRIES:
        result = {"toolCallId": id, "result": {"content": wrapper.format(code=code, output=output)}}
        lines.append({"type": "tool.execution_start", "data": function_call(id, command)})
        lines.append({"type": "tool.execution_complete", "data": result})
    [run], _ = read(write(tmp_path / "a.jsonl", lines))
    results = [(step.text, step.error) for step in run.steps[1:]]
    assert results == [(f"Exit code 2\n{COMPLAINT}", True), ("refunded", False)]
