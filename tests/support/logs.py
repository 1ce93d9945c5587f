"""One invented run, written down as each log format would: a refund that fails, then works."""

import json

from memdose_distill.readers.read import ReadOptions, ReadReport, read_runs

SYSTEM = "You work at a bookshop."
TASK = "Refund order 41, please."
ERROR = "Error: amount must be in cents"
DONE = "It is refunded."
CALLS = [("c1", {"amount": 9.5}, ERROR), ("c2", {"amount": 950}, "refunded")]
HIDDEN = "the-hidden-answer"
TRACE = "5b8efff798038103d269b633813fc60c"


def read(*paths, **options):
    report = ReadReport()
    return list(read_runs([str(path) for path in paths], ReadOptions(**options), report)), report


def write(path, value):
    """JSON lines for a `.jsonl` name, and indented JSON for any other."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(line) + "\n" for line in value))
    else:
        path.write_text(json.dumps(value, indent=2))
    return path


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def _conversation(pair, user=None, done=None):
    middle = [message for call in CALLS for message in pair(*call)]
    return [user or said("user", TASK), *middle, done or said("assistant", DONE)]


def chat():
    def pair(id, arguments, result):
        function = {"name": "refund", "arguments": json.dumps(arguments)}
        call = {"id": id, "type": "function", "function": function}
        return said("assistant", None, tool_calls=[call]), said("tool", result, tool_call_id=id)

    return [said("system", SYSTEM), *_conversation(pair)]


def plain(**fields):
    return {"task_id": "t1", "success": True, "messages": chat(), **fields}


def _legacy():
    return _conversation(
        lambda id, given, result: (
            said(
                "assistant", None, function_call={"name": "refund", "arguments": json.dumps(given)}
            ),
            said("function", result, name="refund"),
        )
    )


def responses():
    return _conversation(
        lambda id, given, result: (
            {"type": "reasoning", "summary": []},
            {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": "refund"}
            | {"arguments": json.dumps(given)},
            {"type": "function_call_output", "call_id": id, "output": result},
        ),
        done=said("assistant", [{"type": "output_text", "text": DONE}], type="message"),
    )


def anthropic():
    def pair(id, given, result):
        answer = {"type": "tool_result", "tool_use_id": id, "is_error": result == ERROR}
        return (
            said("assistant", [{"type": "tool_use", "id": id, "name": "refund", "input": given}]),
            said("user", [answer | {"content": [{"type": "text", "text": result}]}]),
        )

    return _conversation(pair)


def _gemini():
    return _conversation(
        lambda id, given, result: (
            {"role": "model", "parts": [{"functionCall": {"name": "refund", "args": given}}]},
            {
                "role": "user",
                "parts": [{"functionResponse": {"name": "refund", "response": result}}],
            },
        )
    )


def _langchain():
    return _conversation(
        lambda id, given, result: (
            {
                "type": "ai",
                "content": "",
                "tool_calls": [{"id": id, "name": "refund", "args": given}],
            },
            {"type": "tool", "content": result, "tool_call_id": id, "status": "success"},
        ),
        {"type": "human", "content": TASK},
        {"type": "ai", "content": DONE},
    )


def _constructors():
    return [
        {"lc": 1, "type": "constructor", "id": ["langchain", f"{m.pop('type').title()}Message"]}
        | {"kwargs": m}
        for m in _langchain()
    ]


def _written(form):
    return _conversation(
        lambda id, given, result: (
            said("assistant", form(given)),
            said("user", f"Observation: {result}"),
        )
    )


def _flat(call_key, result_key):
    return _conversation(
        lambda id, given, result: (
            said("assistant", "", tool_calls=[{"id": id, call_key: "refund", "arguments": given}]),
            said("tool", result, **{result_key: id}),
        )
    )


def model_calls():
    """Each request's messages, with its reply."""
    messages = chat()
    return [(messages[:at], messages[at]) for at in (2, 4, 6)]


def _dotted(prefix, value):
    if not isinstance(value, dict | list):
        return {} if value is None else {prefix: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in items for k, v in _dotted(f"{prefix}.{key}", item).items()}


def spans(of_call, of_tool=None):
    attributes = [of_call(sent, reply) for sent, reply in model_calls()]
    for at, call in enumerate(CALLS if of_tool else ()):
        attributes.insert(2 * at + 1, of_tool(*call))
    return [
        {"trace_id": TRACE, "span_id": f"s{at}", "start_time": at + 1, "attributes": held}
        for at, held in enumerate(attributes)
    ][::-1]


def _otlp(flat):
    listed = [
        {
            "traceId": span["trace_id"],
            "spanId": span["span_id"],
            "startTimeUnixNano": str(span["start_time"]),
            "attributes": [
                {"key": k, "value": {"stringValue": v}} for k, v in span["attributes"].items()
            ],
        }
        for span in flat
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": listed}]}]}


def genai_call(sent, reply):
    messages = {
        "gen_ai.input.messages": json.dumps(sent),
        "gen_ai.output.messages": json.dumps([reply]),
    }
    return {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": "10", **messages}


def genai_tool(id, given, result):
    call = {"id": id, "arguments": json.dumps(given), "result": result}
    names = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "refund"}
    return names | _dotted("gen_ai.tool.call", call)


def _openinference_call(sent, reply):
    def wrapped(messages):
        return [
            {"message": m | {"tool_calls": [{"tool_call": c} for c in m.get("tool_calls", [])]}}
            for m in messages
        ]

    messages = {"input_messages": wrapped(sent), "output_messages": wrapped([reply])}
    return {"openinference.span.kind": "LLM"} | _dotted("llm", messages)


def _events():
    def events(sent, reply):
        told = [{"name": f"gen_ai.{m['role']}.message", "attributes": m} for m in sent]
        return [*told, {"name": "gen_ai.choice", "attributes": {"message": json.dumps(reply)}}]

    return [
        s | {"events": s["attributes"], "attributes": {"gen_ai.system": "x"}} for s in spans(events)
    ]


def _jaeger():
    older = spans(lambda sent, reply: _dotted("gen_ai", {"prompt": sent, "completion": [reply]}))
    listed = [
        {"traceID": TRACE, "spanID": s["span_id"], "startTime": s["start_time"]}
        | {"tags": [{"key": key, "value": value} for key, value in s["attributes"].items()]}
        for s in older
    ]
    return {"data": [{"traceID": TRACE, "spans": listed}]}


def _observations():
    return [
        {"id": f"o{at}", "traceId": TRACE, "type": "GENERATION", "input": json.dumps(sent)}
        | {"output": reply, "startTime": f"2026-01-01T00:00:0{at}Z"}
        for at, (sent, reply) in enumerate(model_calls())
    ][::-1]


def claude_code():
    lines = [
        {"type": m["role"], "uuid": f"u{at}", "sessionId": "s-1", "message": m | {"id": f"m{at}"}}
        for at, m in enumerate(anthropic())
    ]
    return [{"type": "summary", "summary": "A refund"}, *lines, {"type": "something-new"}]


def codex():
    items = [said("user", "<environment_context>/shop</environment_context>"), *responses()]
    return [
        {"type": "session_meta", "payload": {"id": "s-2"}},
        {"type": "event_msg", "payload": {"type": "user_message", "message": TASK}},
        *({"type": "response_item", "payload": item} for item in items),
    ]


def atif():
    steps = [
        {
            "source": "agent",
            "tool_calls": [{"tool_call_id": id, "function_name": "refund", "arguments": given}],
            "observation": {"results": [{"source_call_id": id, "content": result}]},
        }
        for id, given, result in CALLS
    ]
    steps = [{"source": "user", "message": TASK}, *steps, {"source": "agent", "message": DONE}]
    return {"schema_version": "ATIF-v1.6", "agent": {"name": "clerk"}, "steps": steps}


def inspect():
    sample = {"id": 1, "epoch": 1, "input": TASK, "target": HIDDEN}
    sample["messages"] = _flat("function", "tool_call_id")
    sample["scores"] = {"match": {"value": "C", "explanation": HIDDEN}}
    return {"version": 2, "eval": {"task": "shop", "model": "m"}, "samples": [sample]}


def tau2():
    simulation = {"id": "a", "task_id": "0", "reward_info": {"reward": 1.0}}
    return {
        "info": {"environment_info": {"domain_name": "shop", "policy": SYSTEM}},
        "simulations": [simulation | {"messages": _flat("name", "id")}],
        "tasks": [{"id": "0", "user_scenario": HIDDEN}],
    }


def tau_bench(**fields):
    hidden = {"task": {"instruction": HIDDEN}}
    return {"task_id": 0, "trial": 0, "reward": 1.0, "info": hidden, "traj": chat(), **fields}


def _swe_agent():
    steps = [
        {"thought": "", "action": f"refund {given}", "observation": r} for _, given, r in CALLS
    ]
    history = [said("user", "An example.", is_demo=True), said("user", TASK)]
    return {"trajectory": steps, "history": history, "info": {"exit_status": "submitted"}}


def _mini():
    messages = _written(lambda given: f"```bash\nrefund {given}\n```")
    info = {"exit_status": "Submitted"}
    return {"info": info, "messages": messages, "trajectory_format": "mini-swe-agent-1"}


def fixtures():
    """File name: (content, outcome)."""
    exchanges = [
        {"request": {"messages": sent}, "response": {"choices": [{"message": reply}]}}
        for sent, reply in model_calls()
    ]
    rollout = {"responses_create_params": {"input": TASK}, "response": {"output": responses()[1:]}}
    tagged = '<tool_call>{{"name": "refund", "arguments": {}}}</tool_call>'
    function = "<function=refund>\n<parameter=amount>{amount}</parameter>\n</function>"
    unknown = {
        "chat.json": chat(),
        "chat-lines.jsonl": chat(),
        "legacy.jsonl": [_legacy()],
        "exchanges.jsonl": exchanges,
        "responses.json": responses(),
        "anthropic.json": {"system": SYSTEM, "messages": anthropic()},
        "gemini.json": {"contents": _gemini()},
        "langgraph.json": {"values": {"messages": _langchain()}},
        "langchain-dicts.json": [{"type": m["type"], "data": m} for m in _langchain()],
        "langchain-constructors.json": _constructors(),
        "code.json": _written(lambda given: f"```python\nrefund(**{given})\n```"),
        "tags.json": _written(lambda given: tagged.format(json.dumps(given))),
        "function-tags.json": _written(lambda given: function.format(**given)),
        "react.json": _written(lambda given: f"Action: refund\nAction Input: {json.dumps(given)}"),
        "atif.json": atif(),
        "otlp.json": _otlp(spans(genai_call, genai_tool)),
        "jaeger.json": _jaeger(),
        "span-events.json": _events(),
        "openinference.jsonl": spans(_openinference_call),
        "langfuse.json": {"trace": {"id": TRACE}, "observations": _observations()},
        "langfuse-api.json": {
            "data": [{"id": TRACE, "timestamp": "", "observations": _observations()}]
        },
        "langfuse-observations.jsonl": _observations(),
        "claude-code.jsonl": claude_code(),
        "codex.jsonl": codex(),
        "codex-early.jsonl": [{"id": "s", "timestamp": "", "instructions": None}, *responses()],
        "swe-agent.traj": _swe_agent(),
        "mini.traj.json": _mini(),
    }
    passed = {
        "plain.jsonl": [plain(expected=HIDDEN, instruction=HIDDEN)],
        "wrapped.json": {"runs": [plain()]},
        "tau-bench.json": [tau_bench()],
        "tau2.json": tau2(),
        "rollouts.jsonl": [rollout | {"reward": 1, "ground_truth": HIDDEN}],
        "inspect.json": inspect(),
    }
    return {n: (v, None) for n, v in unknown.items()} | {n: (v, True) for n, v in passed.items()}
