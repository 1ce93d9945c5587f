"""Read the tasks of `multi_turn_base` from BFCL's package without running any of it."""

import ast
import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from memdose_distill.records import Step
from memdose_dosing.errors import InputError
from memdose_eval.agents.tool_agent import Tool
from memdose_eval.environments.bfcl import engine

SPLITS = ("train", "dev", "test")
_TASKS_FILE = "BFCL_v4_multi_turn_base.json"
_SERVICE_DOCS = {
    "GorillaFileSystem": "gorilla_file_system",
    "MathAPI": "math_api",
    "MessageAPI": "message_api",
    "TicketAPI": "ticket_api",
    "TradingBot": "trading_bot",
    "TravelAPI": "travel_booking",
    "TwitterAPI": "posting_api",
    "VehicleControlAPI": "vehicle_control",
}
_JSON_TYPES = {"dict": "object", "float": "number"}


@dataclass(frozen=True, slots=True)
class Case:
    """One of BFCL's tasks: a conversation of several turns."""

    entry: Mapping[str, Any]
    """BFCL's own record, which the checker needs."""
    services: tuple[str, ...]
    """A description of each service. BFCL repeats it in the description of each of its tools."""
    tools: tuple[Tool, ...]
    requests: tuple[str, ...]
    reference: tuple[tuple[str, ...], ...]
    """For each turn, the calls of BFCL's reference solution."""

    def step(self, call: str) -> Step:
        """Parse a reference call, with every argument under its name."""
        node = ast.parse(call, mode="eval").body
        assert isinstance(node, ast.Call)
        tool = next(tool for tool in self.tools if tool.name == ast.unparse(node.func))
        given = dict(zip(tool.parameters["properties"], node.args, strict=False))
        given |= {keyword.arg: keyword.value for keyword in node.keywords}
        return Step("call", "", tool.name, {k: ast.literal_eval(v) for k, v in given.items()})


def read_cases(split: str) -> list[Case]:
    """Read one split. Cases with the same tools come together, so their prefix stays cached."""
    if split not in SPLITS:
        raise InputError(f"BFCL has no split '{split}'. Choose from {', '.join(SPLITS)}.")
    ids = json.loads((files("memdose_data") / "bfcl-split.json").read_bytes())[split]
    by_id = _read_all_cases(engine.data_folder())
    return sorted((by_id[id] for id in ids), key=lambda case: [tool.name for tool in case.tools])


def _read_all_cases(folder: Path) -> dict[str, Case]:
    entries = _read_json_lines(folder / _TASKS_FILE)
    answers = {
        row["id"]: row["ground_truth"]
        for row in _read_json_lines(folder / "possible_answer" / _TASKS_FILE)
    }
    docs = {
        s: _read_json_lines(folder / "multi_turn_func_doc" / f"{name}.json")
        for s, name in _SERVICE_DOCS.items()
    }
    # The most used service comes first, so that more tasks open with the same prefix.
    uses = Counter(service for entry in entries for service in entry["involved_classes"])
    found = {}
    for entry in entries:
        services = sorted(entry["involved_classes"], key=lambda name: (-uses[name], name))
        offered = [
            (doc, *doc["description"].rpartition("Tool description: ")[::2])
            for service in services
            for doc in docs[service]
            if doc["name"] not in entry.get("excluded_function", ())
        ]
        found[entry["id"]] = Case(
            entry,
            tuple(dict.fromkeys(about.strip() for _, about, _ in offered)),
            tuple(Tool(doc["name"], text, _schema(doc["parameters"])) for doc, _, text in offered),
            tuple(turn[0]["content"] for turn in entry["question"]),
            tuple(map(tuple, answers[entry["id"]])),
        )
    return found


def _schema(doc: Mapping[str, Any]) -> dict[str, Any]:
    """Convert BFCL's description of parameters, which has Python's type names, to JSON Schema."""
    schema = {**doc, "type": _JSON_TYPES.get(doc["type"], doc["type"])}
    if "items" in doc:
        schema["items"] = _schema(doc["items"])
    if "properties" in doc:
        schema["properties"] = {name: _schema(part) for name, part in doc["properties"].items()}
    return schema


def _read_json_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
