"""The tool calls inside Python code, read from its syntax tree. Nothing is executed."""

import ast
import builtins
import re
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from memdose_distill.tool_calls.records import POSITIONAL, Computed, Status, ToolCall

_DATA_METHODS = frozenset(name for kind in (str, list, dict, set, float) for name in dir(kind)) | {
    "strftime",
    "isoformat",
    "date",
    "time",
    "weekday",
    "group",
    "read",
    "write",
    "json",
}
_PRELOADED = frozenset({"json", "re", "math", "datetime", "timedelta", "os", "sys", "random"})
_MAY_NOT_RUN = (ast.If, ast.IfExp, ast.Try, ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_FRAME = re.compile(r'File "<[^"\n]*", line (\d+)|Cell In ?\[\d+\], line (\d+)')
_CARETS = re.compile(r"^(.*)\n( *)[~^]+ *$", re.M)
_OWN_FAULT = re.compile(
    r"^(?:Key|Index|ZeroDivision|Assertion|UnboundLocal)Error\b|indices must be"
    r"|not (?:subscriptable|iterable)|unsupported operand|can only concatenate"
    r"|'(?:str|list|dict|int|NoneType)' object",
    re.M,
)
_FORBIDDEN = re.compile(
    r"(?i)\b(?:module|function|import)s?\b.{0,40}(?:not allowed|not permitted|forbidden)"
)
"""A sandbox's refusal of the code as a whole."""
_UNDEFINED = re.compile(r"name '(\w+)' is not defined")


@dataclass(slots=True)
class Namespace:
    """What the earlier steps of a run have defined."""

    values: dict[str, Any] = field(default_factory=dict)
    plumbing: set[str] = field(default_factory=set)
    """The agent's own functions and its imports from the standard library."""


@dataclass(frozen=True, slots=True)
class _Site:
    name: str
    arguments: dict[str, Any]
    node: ast.Call
    certain: bool


def python_calls(
    code: str, step: int, output: str, error: bool, names: Namespace
) -> list[ToolCall]:
    """The calls in the order they run. Code that does not parse made none."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(code)
        sites = list(_walk(tree, names, True))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    said = output
    if error and not any(isinstance(node, ast.Subscript) for node in ast.walk(tree)):
        said = output.replace("KeyError", "")  # the code looks nothing up, so a tool did
    statuses = _after_error(sites, said) if error else [_ran(site) for site in sites]
    return [
        ToolCall(site.name, site.name, site.arguments, step, status, output, "python")
        for site, status in zip(sites, statuses, strict=True)
    ]


def _ran(site: _Site) -> Status:
    return "worked" if site.certain else "unsure"


def _after_error(sites: list[_Site], output: str) -> list[Status]:
    lines = [int(a or b) for a, b in _FRAME.findall(output)]
    culprit = _culprit(sites, lines, output)
    if culprit is not None:
        skipped: list[Status] = ["skipped"] * (len(sites) - culprit - 1)
        return [*map(_ran, sites[:culprit]), "failed", *skipped]
    if not lines:
        return ["unsure" for _ in sites]
    return [
        _ran(site) if _end(site) < lines[0] else "unsure" if _spans(site, lines[0]) else "skipped"
        for site in sites
    ]


def _culprit(sites: list[_Site], lines: list[int], output: str) -> int | None:
    """Which call raised, if a call did and the traceback tells which."""
    if _OWN_FAULT.search(output) or (not lines and _FORBIDDEN.search(output)):
        return None
    suspects = list(range(len(sites)))
    if lines:
        on_line = ([i for i in suspects if _spans(sites[i], line)] for line in reversed(lines))
        suspects = next(filter(None, on_line), [])
    if undefined := _UNDEFINED.search(output):
        suspects = [i for i in suspects if sites[i].name.split(".")[0] == undefined[1]]
    if len(suspects) > 1:
        marked = [line[len(indent) :] for line, indent in _CARETS.findall(output)]
        pointed = [i for i in suspects if any(m.startswith(sites[i].name) for m in marked)]
        named = [i for i in suspects if sites[i].name.rpartition(".")[2] in output]
        suspects = pointed or named or suspects
    return suspects[0] if len(suspects) == 1 else None


def _end(site: _Site) -> int:
    return site.node.end_lineno or site.node.lineno


def _spans(site: _Site, line: int) -> bool:
    return site.node.lineno <= line <= _end(site)


def _walk(node: ast.AST, names: Namespace, certain: bool) -> Iterator[_Site]:
    if isinstance(node, ast.Constant | ast.Name):
        return
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        names.plumbing.add(node.name)
    elif isinstance(node, ast.Import | ast.ImportFrom):
        for alias in node.names:
            module = getattr(node, "module", None) or alias.name
            if module.split(".")[0] in sys.stdlib_module_names:
                names.plumbing.add((alias.asname or alias.name).split(".")[0])
    elif isinstance(node, ast.For):
        _bind(node.target, Computed(_source(node.iter, names)), names)
    elif isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
        for loop in node.generators:
            _bind(loop.target, Computed(_source(loop.iter, names)), names)
    elif isinstance(node, ast.arg):
        names.values[node.arg] = Computed()
    for child in ast.iter_child_nodes(node):
        yield from _walk(child, names, certain and _always_runs(child, node))
    if isinstance(node, ast.Assign):
        value = _value(node.value, names) if certain else Computed(_source(node.value, names))
        for target in node.targets:
            _bind(target, value, names)
    elif isinstance(node, ast.AugAssign | ast.AnnAssign):
        _bind(node.target, Computed(), names)
    elif isinstance(node, ast.Call):
        if name := _tool(node, names):
            yield _Site(name, _arguments(node, names), node, certain)
        elif isinstance(node.func, ast.Attribute) and node.func.attr in ("append", "update"):
            _bind(node.func.value, Computed(), names)


def _always_runs(child: ast.AST, parent: ast.AST) -> bool:
    """A loop's body may not run at all, unless the code itself shows that it does."""
    match parent:
        case ast.For(iter=ast.List(elts=[_, *_]) | ast.Tuple(elts=[_, *_])):
            return True
        case ast.For(iter=head) | ast.AsyncFor(iter=head):
            return child is head
        case ast.While(test=head):
            return child is head or (isinstance(head, ast.Constant) and bool(head.value))
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            return child is parent.generators[0]
        case ast.comprehension(iter=head) | ast.BoolOp(values=[head, *_]):
            return child is head
    return not isinstance(parent, _MAY_NOT_RUN)


def _bind(target: ast.expr, value: Any, names: Namespace) -> None:
    if isinstance(target, ast.Name):
        names.values[target.id] = value
    elif isinstance(target, ast.Subscript):
        _bind(target.value, Computed(), names)
    elif isinstance(target, ast.Tuple | ast.List):
        for part in target.elts:
            _bind(part, value if isinstance(value, Computed) else Computed(), names)


def _tool(node: ast.Call, names: Namespace) -> str:
    """The dotted callee, or nothing where it is plain Python rather than a tool."""
    parts: list[str] = []
    callee = node.func
    while isinstance(callee, ast.Attribute):
        parts.insert(0, callee.attr)
        callee = callee.value
    if not isinstance(callee, ast.Name):
        return ""
    root = callee.id
    if root in names.plumbing or root in _PRELOADED or hasattr(builtins, root):
        return ""
    if root in names.values and (not parts or parts[-1] in _DATA_METHODS):
        return ""
    return ".".join([root, *parts])


def _arguments(node: ast.Call, names: Namespace) -> dict[str, Any]:
    found = {f"{POSITIONAL}{i}": _value(part, names) for i, part in enumerate(node.args, 1)}
    for keyword in node.keywords:
        value = _value(keyword.value, names)
        if keyword.arg:
            found[keyword.arg] = value
        else:
            found.update(value if isinstance(value, dict) else {"**": Computed()})
    return found


def _value(node: ast.expr, names: Namespace) -> Any:
    match node:
        case ast.Constant(value=str() | int() | float() | None):
            return node.value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.Name(id=name):
            return names.values.get(name, Computed())
        case ast.List(elts=parts) | ast.Tuple(elts=parts):
            return [_value(part, names) for part in parts]
        case ast.Dict(keys=keys, values=values) if all(isinstance(k, ast.Constant) for k in keys):
            pairs = zip(keys, values, strict=True)
            return {str(_value(key, names)): _value(part, names) for key, part in pairs if key}
    return Computed(_source(node, names))


def _source(node: ast.expr, names: Namespace) -> str:
    for part in ast.walk(node):
        if isinstance(part, ast.Call) and (tool := _tool(part, names)):
            return tool
        if isinstance(part, ast.Name):
            value = names.values.get(part.id)
            if isinstance(value, Computed) and value.source:
                return value.source
    return ""
