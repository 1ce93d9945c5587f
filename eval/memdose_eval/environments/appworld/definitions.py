"""The practice tasks, expanded from their compact definitions in `data/practice/`."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from string import Template
from typing import Any

import yaml

SPLITS = ("train", "dev", "test")
FOLDER = files("memdose_data") / "practice"
_SIGN_IN = """\
passwords = {{p["account_name"]: p["password"] for p in apis.supervisor.show_account_passwords()}}
me = apis.supervisor.show_profile()
token = apis.{app}.login(username=me["email"], password=passwords["{app}"])["access_token"]
"""
_EVERY_PAGE = """\
found, page = [], 0
while rows := apis.{app}.{api}(access_token=token, page_index=page):
    found, page = found + rows, page + 1
"""
_FIRST_PAGE = "found = apis.{app}.{api}(access_token=token)\n"


@dataclass(frozen=True, slots=True, kw_only=True)
class Definition:
    """One task with its solutions, which are for tests and never reach a prompt."""

    id: str
    split: str
    difficulty: int
    instruction: str
    expected: Mapping[str, Any]
    """What `evaluation.py` looks for: a `call`, the values it is made `with`, and `which` rows."""
    answer: Any
    reference: str
    wrong: str
    """Code that runs without an error, and does not do what was asked."""

    @property
    def signed_in(self) -> bool:
        return self.difficulty < 3

    @property
    def tools(self) -> tuple[str, ...]:
        return apis_called(self.reference)


def apis_called(solution: str) -> tuple[str, ...]:
    """The functions that a solution calls, but for the one that ends every task."""
    called = dict.fromkeys(re.findall(r"apis\.\w+\.\w+", solution))
    return tuple(name for name in called if name != "apis.supervisor.complete_task")


def read_definitions() -> list[Definition]:
    return [
        _define(split, scenario, number, variant)
        for split in SPLITS
        for scenario in read_yaml(f"{split}.yaml")
        for number, variant in enumerate(scenario["variants"], 1)
    ]


def read_yaml(name: str) -> Any:
    return yaml.safe_load((FOLDER / name).read_text(encoding="utf-8"))


def _define(
    split: str, scenario: Mapping[str, Any], number: int, variant: Mapping[str, Any]
) -> Definition:
    values = {**variant.get("which", {}), **variant.get("given", {}), **variant.get("with", {})}
    return Definition(
        id=f"{scenario['id']}_{number}",
        split=split,
        difficulty=3 if "pages" in scenario else 2 if "code" in scenario else 1,
        instruction=variant["say"],
        expected={
            "call": scenario.get("call"),
            "with": {**scenario.get("also", {}), **variant.get("with", {})},
            "which": variant.get("which"),
        },
        answer=variant.get("answer"),
        reference=_solution(scenario, values, _EVERY_PAGE),
        wrong=_solution(scenario, values | scenario.get("wrong", {}), _FIRST_PAGE),
    )


def _solution(scenario: Mapping[str, Any], values: Mapping[str, Any], paging: str) -> str:
    literals = {
        name: json.dumps(value) if isinstance(value, str) else repr(value)
        for name, value in values.items()
    }
    if "code" in scenario:
        code = Template(scenario["code"]).substitute(literals)
    else:
        arguments = ", ".join(f"{name}={literal}" for name, literal in literals.items())
        code = f"apis.{scenario['call']}({arguments})\n"
    if "pages" in scenario:
        app, api = scenario["pages"].split(".")
        code = (_SIGN_IN + paging).format(app=app, api=api) + code
    return code if "complete_task" in code else code + "apis.supervisor.complete_task()\n"
