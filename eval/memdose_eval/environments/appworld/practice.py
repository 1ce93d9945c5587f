"""Write the practice set in AppWorld's own format."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dosing.digest import digest
from memdose_eval.environments.appworld import definitions, engine
from memdose_eval.environments.appworld.definitions import FOLDER, SPLITS, Definition

_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
# The engine wants these word for word as `evaluation.py` states them.
_REQUIREMENTS = [
    {"requirement": "What was asked for is done.", "label": "no_op_fail"},
    {"requirement": "Nothing else has changed.", "label": "no_op_pass"},
]


def practice_root() -> Path:
    """Named after all that it is built from, so that a changed definition builds a new one."""
    names = ["world.yaml", "evaluation.py", *(f"{split}.yaml" for split in SPLITS)]
    code = [Path(__file__), Path(definitions.__file__), engine.SCRIPTS / "build.py"]
    texts = [source.read_text(encoding="utf-8") for source in [*map(FOLDER.joinpath, names), *code]]
    return engine.home() / f"practice-{digest(engine.VERSION, texts, length=10)}"


def build_practice(root: Path) -> None:
    tasks = definitions.read_definitions()
    world = definitions.read_yaml("world.yaml")
    plan = [{"id": t.id, "split": t.split, "instruction": t.instruction} for t in tasks]
    _write(root / "plan.json", {"world": world, "tasks": plan})
    engine.run_logged(
        [engine.engine_python(), engine.SCRIPTS / "build.py", root / "plan.json"],
        f"The practice set could not be built: remove {engine.home()} and set it up again.",
        engine.engine_environment(root),
    )
    data = root / "data"
    for task in tasks:
        _write_ground_truth(data / "tasks" / task.id / "ground_truth", task)
    (data / "datasets").mkdir()
    for split in SPLITS:
        ids = "".join(f"{task.id}\n" for task in tasks if task.split == split)
        (data / "datasets" / f"{split}.txt").write_text(ids, encoding="utf-8")
    _write(data / "practice.json", {"world": digest(world), "signatures": _signatures(data, tasks)})


def _write_ground_truth(folder: Path, task: Definition) -> None:
    folder.mkdir()
    (folder / "evaluation.py").write_bytes((FOLDER / "evaluation.py").read_bytes())
    _write(folder / "answer.json", task.answer)
    _write(folder / "public_data.json", {})
    _write(folder / "private_data.json", task.expected)
    _write(folder / "test_data.json", _REQUIREMENTS)
    _write(folder / "required_apis.json", [tool.removeprefix("apis.") for tool in task.tools])
    metadata = {
        "mode": "minimal",
        "difficulty": task.difficulty,
        "num_apps": len({tool.split(".")[1] for tool in task.tools} - {"supervisor"}),
        "num_apis": len(task.tools),
        "num_solution_code_lines": len(task.reference.splitlines()),
        "signed_in": task.signed_in,
    }
    _write(folder / "metadata.json", metadata)


def _signatures(data: Path, tasks: Sequence[Definition]) -> list[str]:
    """A line for each function of the signed-in tasks, without the options that none needs."""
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
    kind = re.sub(r"\w+", lambda word: _TYPES.get(word[0], word[0]), doc["type"])
    text = f"{doc['name']}: {kind}"
    return text if doc["required"] else f"{text} = ..."


def _write(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")
