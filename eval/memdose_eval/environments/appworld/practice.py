"""The practice set: memdose's own tasks for AppWorld, built from the YAML in `data/practice/`."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import yaml

from memdose_distill.records import Step
from memdose_dosing.storage import digest
from memdose_eval.environments.appworld import engine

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
_PYTHON_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
# The engine wants these word for word as `evaluation.py` states them.
_REQUIREMENTS = [
    {"requirement": "What was asked for is done.", "label": "no_op_fail"},
    {"requirement": "Nothing else has changed.", "label": "no_op_pass"},
]


@dataclass(frozen=True, slots=True, kw_only=True)
class PracticeTask:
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
        """Whether the agent is spared signing in. Only the hardest tasks include that."""
        return self.difficulty < 3

    @property
    def tools(self) -> tuple[str, ...]:
        return apis_called(self.reference)


def apis_called(solution: str) -> tuple[str, ...]:
    """List the functions that a solution calls, except the one that ends every task."""
    called = dict.fromkeys(re.findall(r"apis\.\w+\.\w+", solution))
    return tuple(name for name in called if name != "apis.supervisor.complete_task")


def read_practice_tasks() -> list[PracticeTask]:
    """Expand the scenarios of every split into their tasks."""
    return [
        _expand(split, scenario, number, variant)
        for split in SPLITS
        for scenario in read_yaml(f"{split}.yaml")
        for number, variant in enumerate(scenario["variants"], 1)
    ]


def read_yaml(name: str) -> Any:
    return yaml.safe_load((FOLDER / name).read_text(encoding="utf-8"))


def _expand(
    split: str, scenario: Mapping[str, Any], number: int, variant: Mapping[str, Any]
) -> PracticeTask:
    values = {**variant.get("which", {}), **variant.get("given", {}), **variant.get("with", {})}
    return PracticeTask(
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
    """Write a solution's code. `paging` fetches a list, if the task needs one."""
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


def reference_solutions() -> dict[str, str | tuple[Step, ...]]:
    """Return each train task's solution, by task id. The miners see it, and no agent does."""
    return {d.id: _as_calls(d.reference) for d in read_practice_tasks() if d.split == "train"}


def _as_calls(code: str) -> str | tuple[Step, ...]:
    """Turn a solution into its calls. One that computes values stays as code."""
    steps = []
    for statement in ast.parse(code).body:
        call = statement.value if isinstance(statement, ast.Expr) else None
        if not isinstance(call, ast.Call):
            return code
        try:
            arguments = {str(given.arg): ast.literal_eval(given.value) for given in call.keywords}
        except ValueError:
            return code
        steps.append(Step("call", "", ast.unparse(call.func), arguments))
    return tuple(steps)


# Building the set


def practice_root() -> Path:
    """Return the built set's folder. It is named after its sources, so a change rebuilds it."""
    names = ["world.yaml", "evaluation.py", *(f"{split}.yaml" for split in SPLITS)]
    code = [Path(__file__), engine.SCRIPTS / "build.py"]
    texts = [source.read_text(encoding="utf-8") for source in [*map(FOLDER.joinpath, names), *code]]
    return engine.home() / f"practice-{digest(engine.VERSION, texts, length=10)}"


def build_practice(root: Path) -> None:
    """Write the practice set into `root/data`, in AppWorld's own format."""
    tasks = read_practice_tasks()
    world = read_yaml("world.yaml")
    plan = [{"id": t.id, "split": t.split, "instruction": t.instruction} for t in tasks]
    _write_json(root / "plan.json", {"world": world, "tasks": plan})
    engine.virtualenv().run_step(
        [engine.virtualenv().python, engine.SCRIPTS / "build.py", root / "plan.json"],
        f"The practice set could not be built: remove {engine.home()} and set it up again.",
        engine.variables(root),
    )
    data = root / "data"
    for task in tasks:
        _write_ground_truth(data / "tasks" / task.id / "ground_truth", task)
    (data / "datasets").mkdir()
    for split in SPLITS:
        ids = "".join(f"{task.id}\n" for task in tasks if task.split == split)
        (data / "datasets" / f"{split}.txt").write_text(ids, encoding="utf-8")
    _write_json(
        data / "practice.json", {"world": digest(world), "signatures": _signatures(data, tasks)}
    )


def _write_ground_truth(folder: Path, task: PracticeTask) -> None:
    folder.mkdir()
    (folder / "evaluation.py").write_bytes((FOLDER / "evaluation.py").read_bytes())
    _write_json(folder / "answer.json", task.answer)
    _write_json(folder / "public_data.json", {})
    _write_json(folder / "private_data.json", task.expected)
    _write_json(folder / "test_data.json", _REQUIREMENTS)
    _write_json(folder / "required_apis.json", [tool.removeprefix("apis.") for tool in task.tools])
    metadata = {
        "mode": "minimal",
        "difficulty": task.difficulty,
        "num_apps": len({tool.split(".")[1] for tool in task.tools} - {"supervisor"}),
        "num_apis": len(task.tools),
        "num_solution_code_lines": len(task.reference.splitlines()),
        "signed_in": task.signed_in,
    }
    _write_json(folder / "metadata.json", metadata)


def _signatures(data: Path, tasks: Sequence[PracticeTask]) -> list[str]:
    """Write the signature of each function that signed-in tasks use, without unused options."""
    used: dict[str, set[str | None]] = defaultdict(set)
    for task in tasks:
        for node in ast.walk(ast.parse(task.reference if task.signed_in else "")):
            if isinstance(node, ast.Call) and (name := ast.unparse(node.func)) in task.tools:
                used[name].update(keyword.arg for keyword in node.keywords)
    lines = []
    for name in sorted(used):
        _, app, api = name.split(".")
        docs = json.loads((data / "api_docs" / "standard" / f"{app}.json").read_bytes())
        shown = [
            _parameter(parameter)
            for parameter in sorted(docs[api]["parameters"], key=lambda p: not p["required"])
            if parameter["name"] in used[name]
            or (parameter["required"] and parameter["name"] != "access_token")
        ]
        lines.append(f"{name}({', '.join(shown)})")
    return lines


def _parameter(doc: Mapping[str, Any]) -> str:
    kind = re.sub(r"\w+", lambda word: _PYTHON_TYPES.get(word[0], word[0]), doc["type"])
    text = f"{doc['name']}: {kind}"
    return text if doc["required"] else f"{text} = ..."


def _write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")
