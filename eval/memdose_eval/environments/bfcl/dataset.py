"""The tasks of `multi_turn_base`, read from BFCL's package without running any of it."""

import ast
import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from distill.run import Step
from dosing.errors import InputError
from memdose_eval.agents.toolbox import Tool
from memdose_eval.environments.bfcl import engine

SPLITS = ("train", "dev", "test")
_TASKS = "BFCL_v4_multi_turn_base.json"
_DOCS = {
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
    """As the checker wants it."""
    about: tuple[str, ...]
    """What each service is. BFCL repeats this in the description of each of its tools."""
    tools: tuple[Tool, ...]
    requests: tuple[str, ...]
    reference: tuple[tuple[str, ...], ...]
    """For each turn, the calls of the makers' solution."""

    def step(self, call: str) -> Step:
        """A reference call, with every argument under its name."""
        node = ast.parse(call, mode="eval").body
        assert isinstance(node, ast.Call)
        tool = next(tool for tool in self.tools if tool.name == ast.unparse(node.func))
        given = dict(zip(tool.parameters["properties"], node.args, strict=False))
        given |= {keyword.arg: keyword.value for keyword in node.keywords}
        return Step("call", "", tool.name, {k: ast.literal_eval(v) for k, v in given.items()})


def cases(split: str) -> list[Case]:
    """Those with the same tools come together, so that a model reads their long prefix once."""
    if split not in SPLITS:
        raise InputError(f"BFCL has no split '{split}'. Choose from {', '.join(SPLITS)}.")
    ids = json.loads((files("memdose_data") / "bfcl-split.json").read_bytes())[split]
    every = _read_cases(engine.data_folder())
    return sorted((every[id] for id in ids), key=lambda case: [tool.name for tool in case.tools])


@cache
def _read_cases(folder: Path) -> dict[str, Case]:
    entries = _lines(folder / _TASKS)
    answers = {
        row["id"]: row["ground_truth"] for row in _lines(folder / "possible_answer" / _TASKS)
    }
    docs = {s: _lines(folder / "multi_turn_func_doc" / f"{name}.json") for s, name in _DOCS.items()}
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
    """BFCL names types as Python does."""
    schema = {**doc, "type": _JSON_TYPES.get(doc["type"], doc["type"])}
    if "items" in doc:
        schema["items"] = _schema(doc["items"])
    if "properties" in doc:
        schema["properties"] = {name: _schema(part) for name, part in doc["properties"].items()}
    return schema


def _lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
