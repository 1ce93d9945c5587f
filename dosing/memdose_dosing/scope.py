"""Which guidelines apply: to a scope, a model, a project, and the tools that an agent has."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from memdose_dosing.records import Guideline, Prescription, Scope
from memdose_dosing.repository import find_checkout
from memdose_dosing.text import without_home


def in_scope(guideline: Guideline, scope: Scope) -> bool:
    """Say whether, for each field that `scope` sets, one of its values taught the guideline."""
    taught = guideline.scope
    return (
        (not scope.agents or any(agent in taught.agents for agent in scope.agents))
        and (not scope.environments or any(e in taught.environments for e in scope.environments))
        and (not scope.models or any(same_model(a, b) for a in scope.models for b in taught.models))
        and (not scope.projects or any(holds_in(guideline, name) for name in scope.projects))
    )


def withheld(guideline: Guideline, model: str | None) -> bool:
    """Say whether the guideline is kept from this model."""
    return any(same_model(name, model or "") for name in guideline.withheld_from)


_PROVIDERS = {
    "openai-chat": "openai",
    "openai-responses": "openai",
    "google-gla": "gemini",
    "google_genai": "gemini",
}
"""Frameworks' names for a provider, with litellm's."""
_BEDROCK = re.compile(r"(?<![^/])(?:[a-z-]+\.){1,2}(?=[a-z][^/]*-v\d+:\d+$)|-v\d+:\d+$")
"""What Bedrock puts around a name, as in `us.anthropic.claude-x-v1:0`."""
_DATE = re.compile(r"[-@](20\d\d-?[01]\d-?[0-3]\d)$|[-/]latest$")


def same_model(a: str, b: str) -> bool:
    """Say whether two names mean one model, if one of them leaves out the provider or the date.

    Two different providers are two models, as `azure/chat` and `ollama/chat` need not be alike.
    So are two different dates. A list of fallbacks stands for its first model.
    """
    (name_a, date_a), (name_b, date_b) = _name_and_date(a), _name_and_date(b)
    short, long = sorted((name_a, name_b), key=len)
    same_name = bool(short) and (long == short or long.endswith("/" + short))
    return same_name and (date_a == date_b or not date_a or not date_b)


def _name_and_date(model: str) -> tuple[str, str]:
    # A local model is named by its path, which a pack holds without the home folder.
    name = without_home(model).strip().casefold()
    if name.startswith("fallback:"):  # Pydantic AI's FallbackModel
        name = name.removeprefix("fallback:").partition(",")[0]
    provider, slash, rest = _BEDROCK.sub("", name).replace(":", "/").partition("/")
    name = _PROVIDERS.get(provider, provider) + slash + rest
    date = _DATE.search(name)
    return (name[: date.start()], (date[1] or "").replace("-", "")) if date else (name, "")


def prescription_for(
    prescriptions: Sequence[Prescription], model: str | None
) -> Prescription | None:
    """Find the prescription under this very name, or else the only one that the name can mean."""
    if not model:
        return None
    date = _name_and_date(model)[1]
    matches = [p for p in prescriptions if same_model(p.model, model)]
    matches = [p for p in matches if _name_and_date(p.model)[1] == date] or matches
    matches = [p for p in matches if p.model == model] or matches
    return matches[0] if len(matches) == 1 else None


def wants_cache_marks(model: str | None) -> bool:
    """Say whether the model caches only marked prompts, as Claude does. Others may refuse."""
    provider, _, name = _name_and_date(model or "")[0].partition("/")
    if provider in ("openai", "hosted_vllm", "ollama", "ollama_chat", "local"):
        return False
    return provider == "anthropic" or "claude" in provider + name


Project = str | os.PathLike[str]

_REMOTE = re.compile(r"^\s*url\s*=\s*(\S+)", re.M)


def holds_in(guideline: Guideline, project: str | None) -> bool:
    """Say whether a guideline applies in a project. If the project is unknown, all may apply."""
    own = guideline.scope.projects
    return project is None or not own or any(_within(project, name) for name in own)


def as_shown_in(guideline: Guideline, project: str | None) -> Guideline:
    """Return the guideline as it is shown in a project, where it need not name that project."""
    if project is None or not guideline.scope.projects:
        return guideline
    return replace(guideline, scope=replace(guideline.scope, projects=()))


def named_project(project: Project | None, known: Iterable[str]) -> str | None:
    """Resolve a folder or a repository's name, by default `MEMDOSE_PROJECT`, to a project."""
    name = os.fspath(project or os.environ.get("MEMDOSE_PROJECT", ""))
    known = list(known)
    if not name or not known:
        return None
    if any(_within(name, other) for other in known):
        return name  # perhaps a folder of the machine that the runs were made on
    folder = Path(name).expanduser().resolve()
    return project_at(folder, known) or (str(folder) if folder.is_dir() else name)


def project_at(place: Path, known: Iterable[str]) -> str | None:
    """Find the project that a file or folder is in: a known one, or else any git repository."""
    place, known = place.resolve(), list(known)
    checkout = find_checkout(place)
    if checkout:  # a worktree, a renamed folder and a clone stand for the project's first folder
        renamed = str(checkout.name() / place.relative_to(checkout.root))
        if any(_within(renamed, name) for name in known):
            return renamed
    for name in known:
        folder = Path(name).expanduser() if _in_home(name) else Path(name)
        if folder.is_absolute() and place.is_relative_to(real := folder.resolve()):
            return str(name / place.relative_to(real))
    if not checkout:
        return None
    config = Path(checkout.git, "config")
    remotes = _REMOTE.findall(config.read_text(errors="replace")) if config.is_file() else []
    cloned = (
        n
        for n in known
        for url in remotes
        if name_parts(url)[-len(name_parts(n)) :] == name_parts(n)
    )
    return next(cloned, checkout.name())


def _within(place: str, project: str) -> bool:
    parts = name_parts(project)
    return name_parts(without_home(place) if _in_home(project) else place)[: len(parts)] == parts


def _in_home(project: str) -> bool:
    """A pack writes a home folder as `~`, which then stands for anybody's."""
    return name_parts(project)[:1] == ["~"]


def name_parts(name: str) -> list[str]:
    """Split a project's name, alike for either slash, either case of a drive, https and ssh."""
    name = name[0].upper() + name[1:] if name[1:2] == ":" else name
    bare = re.sub(r"^\w+://(?:[^/@]*@)?|^\w+@|\.git/?$", "", name)
    return [part for part in re.split(r"[/\\:]", bare) if part]


_SHELL = re.compile(r"(?:^|_)(?:bash|sh|shell|terminal|(?:run|exec|execute)_command)(?:_|$)", re.I)
_INTERPRETER = re.compile(r"python|interpreter|(?:run|exec|execute)_code$", re.I)
_PROGRAM = re.compile(r"[a-z][a-z0-9.+-]*")


def same_tool(a: str, b: str) -> bool:
    """Say whether two names are equal, apart from a module or an MCP server before one."""
    short, long = sorted((a, b), key=len)
    return long == short or long.endswith((f".{short}", f"__{short}"))


def subjects(guideline: Guideline) -> tuple[str, ...]:
    """Return the tools that a guideline is about, without the look-up that it points to."""
    tools = guideline.tools
    return tools[:-1] if guideline.about_arguments and len(tools) > 1 else tools


def usable_with(guideline: Guideline, tools: Collection[str] | None) -> bool:
    """Say whether an agent with these tools can follow the guideline.

    A procedure needs every one of its steps. Other advice needs one of its tools.
    """
    if tools is None or not guideline.tools:
        return True
    needed = all if guideline.is_procedure else any
    about = subjects(guideline)
    found = (_has(tools, name) for name in about)
    look_ups = filter(None, guideline.tools[len(about) :])
    return needed(found) and all(_has(tools, name) for name in look_ups)


def _has(tools: Collection[str], name: str) -> bool:
    """Programs are reached through a shell, and functions through an interpreter."""
    return any(
        same_tool(name, tool)
        or _INTERPRETER.search(tool)
        or (_SHELL.search(tool) and _PROGRAM.fullmatch(name))
        for tool in tools
    )


def was_called(name: str, tool: str, arguments: str) -> bool:
    """Say whether a call to `tool` used `name`: as that tool, or in its code or command line."""
    if tool and same_tool(name, tool):
        return True
    if tool and not (_SHELL.search(tool) or _INTERPRETER.search(tool)):
        return False
    return bool(re.search(rf"(?<![\w-]){re.escape(name.rpartition('.')[2])}(?![\w-])", arguments))
