"""What a user's program can see of memdose. It reads a release as it reads today's code.

`cli` is the fixture of that name, or the like of it, and runs in a folder made by `lay_out`.
"""

import dataclasses
import inspect
import json
import shutil
from pathlib import Path
from typing import Literal, get_args, get_origin

from typer.main import get_command

import memdose
from memdose.cli.main import app

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
SELECTION = ("dose", "calibrated", "core", "retrieved", "core_text", "retrieved_text", "tokens")


def lay_out(folder, library=None):
    shutil.copytree(HERE / "inputs", folder, dirs_exist_ok=True)
    shutil.copy(ROOT / "data/sample-runs.jsonl", folder)
    shutil.copy(ROOT / "examples/shop/tasks.jsonl", folder)
    if library:
        shutil.copytree(ROOT / library, folder / ".memdose")


def plain(value):
    """As it would be read back from JSON."""

    def other(part):
        return dataclasses.asdict(part) if dataclasses.is_dataclass(part) else str(part)

    return json.loads(json.dumps(value, default=other))


def delivered(pack, method, arguments):
    given = getattr(pack, method)(**arguments)
    return plain(given if method == "apply" else {n: getattr(given, n) for n in SELECTION})


def pack_contents(pack):
    names = ("fingerprint", "guidelines", "prescriptions")
    return plain({name: getattr(pack, name) for name in names})


def run_ids(cli):
    return sorted(cli("forget", "--containing", "e", "--dry-run", "--json").json["runs"])


def library_contents(cli, folder):
    def by_id(version):
        return {g["id"]: g for g in cli("list", "--all", "--at", version, "--json").json}

    log = {str(entry["version"]): entry for entry in cli("log", "--json").json}
    versions = {version: by_id(version) for version in log}
    episodes = memdose.Library(folder / ".memdose").episodes()
    why = {id: cli("why", id, "--all", "--json").json for id in versions[max(log, key=int)]}
    return {
        "log": log,
        "versions": versions,
        "why": {id: {k: told[k] for k in ("evidence", "history")} for id, told in why.items()},
        "runs": run_ids(cli),
        "episodes": json.loads(episodes.to_json(orient="records", date_format="iso")),
    }


def fields(value, path="$"):
    """The type at each path of a JSON value. A list's items share one path."""
    kinds = {dict: "object", list: "list", str: "text", bool: "boolean", type(None): "null"}
    found = {path: kinds.get(type(value), "number")}
    parts = ()
    if isinstance(value, dict):
        parts = ((f"{path}.{key}", part) for key, part in value.items())
    elif isinstance(value, list):
        parts = ((f"{path}[]", part) for part in value)
    for inner, part in parts:
        for where, kind in fields(part, inner).items():
            if found.get(where, "null") == "null":
                found[where] = kind
    return found


def parameters(function):
    """By name: what a caller may rely on, and whether a caller must give it."""
    found = {}
    for place, (name, given) in enumerate(inspect.signature(function).parameters.items()):
        found[name] = {"required": given.default is given.empty}
        if given.kind is given.POSITIONAL_OR_KEYWORD:
            found[name]["position"] = place
        if given.kind in (given.VAR_POSITIONAL, given.VAR_KEYWORD):
            found[name]["required"] = False
        elif given.default is not given.empty:
            found[name]["default"] = plain(given.default)
    return found


def members(kind):
    names = {name for name in dir(kind) if not name.startswith("_") and not hasattr(OSError, name)}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    found = {name: getattr(kind, name, None) for name in sorted(names)}
    return {name: parameters(it) if inspect.isfunction(it) else None for name, it in found.items()}


def python_names(folder):
    """The names in `memdose`, and the members of what they return. `folder` holds a library."""
    found = {}
    for name in memdose.__all__:
        thing = getattr(memdose, name)
        if not inspect.isclass(thing):
            found[name] = parameters(thing) if callable(thing) else None
            continue
        if name != "Pack" and not issubclass(thing, Exception):  # only memdose makes those
            found[name] = parameters(thing)
        found |= {f"{name}.{member}": it for member, it in members(thing).items()}

    library = memdose.Library(folder / ".memdose")
    pack = library.pack()
    tasks = [memdose.Task(str(number)) for number in range(4)]
    verdict = memdose.choose_dose(tasks, lambda task, dose: memdose.Outcome(dose == "full", 10))
    returned = {
        "Guideline": pack.guidelines[0],
        "Scope": pack.guidelines[0].scope,
        "Prescription": pack.prescriptions[0],
        "Selection": pack.select("Hold order 5.", dose="none"),
        "Verdict": verdict,
        "DoseResult": verdict.doses["full"],
        "Summary": verdict.doses["full"].own,
        "Comparison": verdict.doses["full"].versus,
        "MiningResult": memdose.mine(library=memdose.Library(folder / "empty")),
    }
    for name, value in returned.items():
        found |= {f"{name}.{member}": it for member, it in members(type(value)).items()}
    return found


def commands(command=None, name="memdose"):
    """Each command's arguments by position, and its flags by spelling."""
    command = command or get_command(app)
    found, position = {name: {}}, 0
    for given in command.params:
        facts = {"required": given.required, "many": given.multiple or given.nargs != 1}
        match given.default:  # not numbers, since limits and thresholds may be tuned
            case (str() | Path() as default) | [str() as default]:
                facts["default"] = str(default)
        if given.envvar:
            facts["variable"] = given.envvar
        if get_origin(given.type_descriptor.annotation) is Literal:
            facts["choices"] = list(get_args(given.type_descriptor.annotation))
        if given.param_type_name == "argument":
            position += 1
            found[name][f"argument {position}"] = facts
        else:
            facts["switch"] = given.is_flag
            found[name] |= dict.fromkeys((*given.opts, *given.secondary_opts), facts)
    for word, child in getattr(command, "commands", {}).items():
        found |= commands(child, f"{name} {word}")
    return found
