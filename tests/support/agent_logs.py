"""The run of `logs.py` as coding agents, frameworks, tracers and data sets write it down."""

import json

from tests.support import logs
from tests.support.logs import CALLS, DONE, ERROR, TASK, TRACE, said

WHEN = "2026-03-01T10:00:00Z"


def _each(write):
    """What `write(id, arguments, result, failed)` gives for each call, joined."""
    return [item for call in CALLS for item in write(*call, call[2] == ERROR)]


def _answer(id, result, failed):
    response = {"error" if failed else "output": result}
    return {"functionResponse": {"id": id, "name": "refund", "response": response}}


def gemini():
    def turn(id, given, result, failed):
        call = {"id": id, "name": "refund", "args": given, "result": [_answer(id, result, failed)]}
        status = {"status": "error" if failed else "success"}
        return [{"id": id, "type": "gemini", "content": "", "toolCalls": [call | status]}]

    asked = {"id": "u", "type": "user", "content": [{"text": TASK}]}
    messages = [asked, *_each(turn), {"id": "d", "type": "gemini", "content": DONE}]
    return {"sessionId": "s", "projectHash": "p", "startTime": WHEN, "messages": messages}


def gemini_lines():
    session = gemini()
    asked, first, *rest = session.pop("messages")
    return [session, asked, first | {"toolCalls": []}, {"$set": {"summary": "x"}}, first, *rest]


def qwen():
    turns = _each(
        lambda id, given, result, failed: [
            ("assistant", {"functionCall": {"id": id, "name": "refund", "args": given}}),
            ("tool_result", _answer(id, result, failed)),
        ]
    )
    turns = [("user", {"text": TASK}), *turns, ("assistant", {"text": DONE})]
    return [
        {"type": kind, "uuid": f"u{at}", "sessionId": "s", "message": {"parts": [part]}}
        for at, (kind, part) in enumerate(turns)
    ]


def opencode():
    def part(id, given, result, failed):
        state = {"status": "error", "error": result} if failed else {"output": result}
        call = {"type": "tool", "callID": id, "tool": "refund", "state": state | {"input": given}}
        return [[{"type": "step-start"}, call]]

    replies = [*_each(part), [{"type": "text", "text": DONE}]]
    asked = {"info": {"role": "user"}, "parts": [{"type": "text", "text": TASK}]}
    messages = [
        {"info": {"id": f"m{n}", "role": "assistant"}, "parts": p} for n, p in enumerate(replies)
    ]
    return {"info": {"id": "s", "directory": "/shop"}, "messages": [asked, *messages]}


def cline():
    details = "\n<environment_details>ACT MODE</environment_details>"
    turns = _each(
        lambda id, given, result, failed: [
            said(
                "assistant", f"<refund_order>\n<amount>{given['amount']}</amount>\n</refund_order>"
            ),
            said("user", f"[refund_order for '41'] Result:\n{result}{details}"),
        ]
    )
    return [said("user", f"<task>\n{TASK}\n</task>{details}"), *turns]


def copilot():
    def turn(id, given, result, failed):
        call = {"toolCallId": id, "arguments": given}
        outcome = {"error": {"message": result}} if failed else {"result": {"content": result}}
        return [
            ("assistant.message", {"content": "", "toolRequests": [call | {"name": "refund"}]}),
            ("hook.start", {"input": {"toolName": "refund", "toolArgs": json.dumps(given)}}),
            ("tool.execution_start", call | {"toolName": "refund"}),
            ("tool.execution_complete", {"toolCallId": id, "success": not failed, **outcome}),
        ]

    start = ("session.start", {"sessionId": "s", "context": {"cwd": "/shop"}})
    events = [start, ("user.message", {"content": TASK}), *_each(turn)]
    events += [("assistant.message", {"content": DONE}), ("session.shutdown", {"calls": 2})]
    return [{"type": kind, "data": data} for kind, data in events]


def kimi():
    events = _each(
        lambda id, given, result, failed: [
            {"type": "tool.call", "toolCallId": id, "name": "refund", "args": given},
            {
                "type": "tool.result",
                "toolCallId": id,
                "result": {"output": result, "isError": failed},
            },
        ]
    )
    events.append({"type": "content.part", "part": {"type": "text", "text": DONE}})
    return [
        {"type": "metadata", "protocol_version": "1.4"},
        {"type": "turn.prompt", "input": [{"type": "text", "text": TASK}]},
        {"type": "context.append_message", "message": said("user", TASK, toolCalls=[])},
        *({"type": "context.append_loop_event", "event": event} for event in events),
    ]


def kimi_cli():
    def turn(id, given, result, failed):
        text = json.dumps(given)
        function = {"name": "refund", "arguments": text[:4]}
        value = {"is_error": failed, "output": "", "message": result}
        return [
            ("ToolCall", {"type": "function", "id": id, "function": function}),
            ("ToolCallPart", {"arguments_part": text[4:]}),
            ("ToolResult", {"tool_call_id": id, "return_value": value}),
        ]

    events = [("TurnBegin", {"user_input": TASK}), ("StepBegin", {"n": 1}), *_each(turn)]
    events.append(("ContentPart", {"type": "text", "text": DONE}))
    return [{"timestamp": 1, "message": {"type": kind, "payload": data}} for kind, data in events]


def pi():
    turns = _each(
        lambda id, given, result, failed: [
            said(
                "assistant", [{"type": "toolCall", "id": id, "name": "refund", "arguments": given}]
            ),
            said("toolResult", result, toolCallId=id, isError=failed),
        ]
    )
    lines = [
        {"type": "message", "id": f"e{at}", "parentId": f"e{at - 1}" if at else None, "message": m}
        for at, m in enumerate([said("user", TASK), *turns, said("assistant", DONE)])
    ]
    return [{"type": "session", "id": "s", "cwd": "/shop"}, *lines]


def openhands():
    def turn(id, given, result, failed):
        number = 2 * int(id[1:])
        command = {"command": f"refund {given}"}
        seen = {"content": result, "extras": {"metadata": {"exit_code": int(failed)}}}
        return [
            {"id": number, "source": "agent", "action": "run", "args": command},
            {"id": number + 1, "source": "agent", "observation": "run", "cause": number, **seen},
        ]

    def spoken(id, source, text):
        return {"id": id, "source": source, "action": "message", "args": {"content": text}}

    return [spoken(0, "user", TASK), *_each(turn), spoken(10, "agent", DONE)]


def openhands_sdk():
    turns = _each(
        lambda id, given, result, failed: [
            {"kind": "ActionEvent", "id": id, "tool_name": "refund", "action": given},
            {"kind": "ObservationEvent", "action_id": id}
            | {"observation": {"content": [{"type": "text", "text": result}], "is_error": failed}},
        ]
    )
    asked, done = (
        {"kind": "MessageEvent", "source": source, "llm_message": {"content": text}}
        for source, text in (("user", TASK), ("agent", DONE))
    )
    return [asked, *turns, done]


def _executed(kind, given, result, failed):
    command = ["bash", "-lc", f"refund {given}"]
    ended = {"exit_code": int(failed), "status": "failed" if failed else "completed"}
    return {"type": kind, "command": command, "aggregated_output": result, **ended}


def codex_code_mode():
    def turn(id, given, result, failed):
        ran = _executed("CommandExecution", given, result, failed) | {"id": f"x{id}"}
        output = f"Script completed\nWall time 0.1 seconds\nOutput:\n{result}"
        return [
            (
                "response_item",
                {
                    "type": "custom_tool_call",
                    "name": "exec",
                    "call_id": id,
                    "input": "await tools.exec_command()",
                },
            ),
            ("event_msg", {"type": "item_completed", "item": ran}),
            ("response_item", {"type": "custom_tool_call_output", "call_id": id, "output": output}),
        ]

    lines = [("session_meta", {"id": "s"}), ("response_item", said("user", TASK)), *_each(turn)]
    return [{"type": kind, "payload": payload} for kind, payload in lines]


def codex_exec():
    items = _each(lambda id, *ran: [_executed("command_execution", *ran) | {"id": id}])
    events = [{"type": "item.completed", "item": item} for item in items]
    return [{"type": "thread.started", "thread_id": "s"}, {"type": "turn.started"}, *events]


def pydantic_ai():
    def turn(id, given, result, failed):
        call = {"tool_name": "refund", "tool_call_id": id}
        kind = "retry-prompt" if failed else "tool-return"
        return [
            ("response", call | {"part_kind": "tool-call", "args": json.dumps(given)}),
            ("request", call | {"part_kind": kind, "content": result}),
        ]

    parts = [("request", {"part_kind": "user-prompt", "content": TASK}), *_each(turn)]
    parts.append(("response", {"part_kind": "text", "content": DONE}))
    return [{"kind": kind, "parts": [part]} for kind, part in parts]


def smolagents():
    def step(id, given, result, failed):
        call = {"id": id, "function": {"name": "refund", "arguments": given}}
        seen = {"error": {"message": result}} if failed else {"observations": result}
        return [{"step_number": 1, "model_output": "", "tool_calls": [call], **seen}]

    return [{"task": TASK, "task_images": None}, *_each(step)]


def vercel():
    def part(id, given, result, failed):
        call = {"type": "tool-refund", "toolCallId": id, "input": given}
        if failed:
            return [call | {"state": "output-error", "errorText": result}]
        return [{"type": "step-start"}, call | {"state": "output-available", "output": result}]

    asked = {"role": "user", "parts": [{"type": "text", "text": TASK}]}
    parts = [*_each(part), {"type": "text", "text": DONE, "state": "done"}]
    return {"messages": [asked, {"role": "assistant", "parts": parts}]}


def _data_set(call, answer):
    turns = _each(
        lambda id, given, result, failed: [
            call(json.dumps({"name": "refund", "arguments": given})),
            answer(result),
        ]
    )
    return {
        "conversations": [{"from": "human", "value": TASK}, *turns, {"from": "gpt", "value": DONE}]
    }


def bfcl():
    steps = _each(
        lambda id, given, result, failed: [
            [said("assistant", [{"refund": json.dumps(given)}]), said("tool", result)]
        ]
    )
    turn = {"begin_of_turn_query": [said("user", TASK)]}
    turn |= {f"step_{at}": step for at, step in enumerate([*steps, [said("assistant", DONE)]])}
    state = [said("state_info", {"answer": logs.HIDDEN})]
    return [{"id": "multi_turn_base_0", "result": [], "inference_log": [state, turn]}]


def langsmith():
    def run(id, given, result, failed):
        ended = {"error": result} if failed else {"outputs": {"output": result}}
        return [{"id": id, "run_type": "tool", "name": "refund", "inputs": given, **ended}]

    root = {"id": TRACE, "run_type": "chain", "inputs": {"input": TASK}}
    model = {"id": "m", "run_type": "llm", "inputs": {"messages": [[said("user", TASK)]]}}
    reply = {"generations": [[{"text": "", "message": logs.chat()[2]}]]}
    return root | {"child_runs": [model | {"outputs": reply}, *_each(run)]}


def mlflow():
    def attributes(kind, sent, received):
        given = {"spanType": kind, "spanInputs": sent, "spanOutputs": received}
        return {f"mlflow.{key}": json.dumps(value) for key, value in given.items()}

    spans = logs.spans(
        lambda sent, reply: attributes(
            "CHAT_MODEL", {"messages": sent}, {"choices": [{"message": reply}]}
        ),
        lambda id, given, result: attributes("TOOL", given, result),
    )
    return {"info": {"state": "OK"}, "data": {"spans": [s | {"name": "refund"} for s in spans]}}


def spend_logs():
    return [
        {
            "call_type": "acompletion",
            "session_id": f"r{at}",
            "startTime": f"2026-03-01T10:00:0{at}Z",
        }
        | {"messages": {}, "proxy_server_request": {"messages": sent}}
        | {"response": {"choices": [{"message": reply}]}}
        for at, (sent, reply) in enumerate(logs.model_calls())
    ][::-1]


def fixtures():
    """File name: (content, outcome), for every format."""
    wrapped = '<tool_response>{{"name": "refund", "content": "{}"}}</tool_response>'
    agents = {
        "gemini-cli.json": gemini(),
        "gemini-cli.jsonl": gemini_lines(),
        "qwen.jsonl": qwen(),
        "opencode.json": opencode(),
        "cline.json": cline(),
        "copilot.jsonl": copilot(),
        "kimi.jsonl": kimi(),
        "kimi-cli.jsonl": kimi_cli(),
        "pi.jsonl": pi(),
        "openhands.json": openhands(),
        "openhands-output.jsonl": [{"instance_id": "t1", "history": openhands()}],
        "openhands-sdk.json": openhands_sdk(),
        "codex-code-mode.jsonl": codex_code_mode(),
        "pydantic-ai.json": pydantic_ai(),
        "smolagents.json": smolagents(),
        "smolagents-result.json": {"state": "success", "steps": smolagents()},
        "vercel.json": vercel(),
        "sharegpt.json": _data_set(
            lambda call: {"from": "function_call", "value": call},
            lambda result: {"from": "observation", "value": result},
        ),
        "hermes.json": _data_set(
            lambda call: {"from": "gpt", "value": f"<tool_call>{call}</tool_call>"},
            lambda result: {"from": "tool", "value": wrapped.format(result)},
        ),
        "llama-factory.json": _data_set(
            lambda call: said("assistant", [{"type": "tool_call", "value": call}]),
            lambda result: said("tool", [{"type": "text", "value": result}]),
        ),
        "bfcl.jsonl": bfcl(),
        "toolbench.json": {"answer_generation": {"train_messages": [logs.chat()[:4], logs.chat()]}},
        "langsmith.json": langsmith(),
        "mlflow.json": mlflow(),
        "spend-logs.jsonl": spend_logs(),
    }
    return logs.fixtures() | {name: (content, None) for name, content in agents.items()}
