"""The MCP server. Its tools have the names that altk-evolve's users know."""

import json
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from memdose.integrations.recording import record
from memdose_dosing.errors import InputError, MemdoseError
from memdose_dosing.pack import Pack, build_pack
from memdose_dosing.serving import PackFile

_INSTRUCTIONS = (
    "Call get_guidelines with the user's task before you start on it, and follow what it returns. "
    "When the task is over, call save_trajectory."
)


def serve(library: Path, pack: Path | None, model: str | None) -> None:
    current = (PackFile(pack) if pack else _LibraryPack(library)).current
    # Asked now, so that a bad pack stops the server before the agent's first call.
    if not current().guidelines:
        logging.getLogger("memdose").warning(
            "%s has no guidelines yet.", (pack or library).resolve()
        )
    build_server(current, library, model).run("stdio")


def build_server(
    current: Callable[[], Pack], library: Path, default_model: str | None = None
) -> MCPServer:
    server = MCPServer(
        "memdose", instructions=_INSTRUCTIONS, version=version("memdose"), log_level="WARNING"
    )

    @server.tool(annotations=ToolAnnotations(read_only_hint=True), structured_output=False)
    def get_guidelines(task: str, model: str | None = None) -> str:
        """Guidelines from earlier runs for a task, in the dose calibrated for the named model.

        After a tool fails, you may ask again with the error added to the task.
        """
        with _explained():
            chosen = current().select(task, model or default_model)
        return chosen.text or "No guidelines apply to this task."

    @server.tool(annotations=ToolAnnotations(read_only_hint=True), structured_output=False)
    def check_call(
        messages: list[Any], call: dict[str, Any] | None = None, model: str | None = None
    ) -> str:
        """Test a tool call for known mistakes before it is made. This is advice, not permission.

        Give the conversation so far as OpenAI or Anthropic messages, and the call as
        {"name": ..., "arguments": ...}. Leave the call out to test your final reply.
        """
        with _explained():
            return current().check(messages, call, model or default_model) or "No check fires."

    @server.tool(annotations=ToolAnnotations(destructive_hint=False), structured_output=False)
    def save_trajectory(
        trajectory_data: str | list[Any] | dict[str, Any],
        task_id: str | int | None = None,
        success: bool | None = None,
    ) -> str:
        """Record a finished run: its OpenAI or Anthropic messages, as a list or as JSON text.

        Give `success` only if you know it. No guideline changes until `memdose mine` is run.
        """
        given = {"task_id": task_id, "success": success}
        with _explained():
            run = {"model": default_model or ""} | _plain_run(trajectory_data)
            run_id = record(library, run | {k: v for k, v in given.items() if v is not None}, "mcp")
        return f"Recorded run {run_id}. `memdose mine` will learn from it."

    return server


def _plain_run(data: Any) -> dict[str, Any]:
    if isinstance(data, str):
        try:
            data = json.loads(data)
        except ValueError as error:
            raise InputError(
                f"trajectory_data is not JSON ({error}). Give a list of messages."
            ) from error
    return data if isinstance(data, dict) else {"messages": data}


@contextmanager
def _explained() -> Iterator[None]:
    """The SDK shows a client the message of a ToolError only."""
    try:
        yield
    except (MemdoseError, OSError) as error:
        raise ToolError(str(error)) from error


class _LibraryPack:
    """The library as it is now, packed again only after it has changed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._stamp: object = None
        self._pack = build_pack(())

    def current(self) -> Pack:
        from memdose_distill.library.packing import pack_library
        from memdose_distill.library.store import Store

        with self._lock, Store.open(self._folder, create=True) as store:
            stamp = store.version, store.prescriptions()
            if stamp != self._stamp:
                self._pack, self._stamp = pack_library(store), stamp
            return self._pack
