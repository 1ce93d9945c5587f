"""The environment for any agent that can be started as a command. See docs/own-agent.md."""

import itertools
import json
import os
import shlex
import shutil
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from distill.gateway.budget import Budget
from distill.gateway.local import serve, slots
from distill.gateway.settings import ModelSettings
from distill.library.store import Store
from distill.progress import SILENT, Progress
from dosing.errors import InputError
from memdose_eval.environments.own_agent.base import DEFAULT_TIMEOUT, OwnAgent
from memdose_eval.environments.own_agent.identity import command_digest, runs_python
from memdose_eval.environments.own_agent.process import Launcher, Processes
from memdose_eval.environments.own_agent.protocol import quoted
from memdose_eval.environments.own_agent.recall import served
from memdose_eval.environments.own_agent.versions import AgentVersion, watch_command
from memdose_eval.episodes.environment import Job
from memdose_eval.episodes.runner import Outage

_SHELL_WORDS = frozenset({"|", "||", "&&", "&", "<", ">", ">>", "2>", "2>&1"})


class CommandEnvironment(OwnAgent):
    """Starts the command once for each episode. Leaving the context ends those still running."""

    name = "command"

    def __init__(
        self,
        command: str | Sequence[str],
        settings: ModelSettings,
        budget: Budget | None = None,
        timeout: float | None = DEFAULT_TIMEOUT,
        progress: Progress = SILENT,
        processes: Launcher | None = None,
        tasks_file: Path | None = None,
    ) -> None:
        super().__init__(settings, budget, timeout)
        self._arguments = _split(command)
        self._code = command_digest(self._arguments)
        self.agent = _agent_name(self._arguments)
        if settings.is_local:
            self.concurrency = slots()
        self._is_python = runs_python(self._arguments)
        self._ignored = [tasks_file] if tasks_file else []
        self._progress = progress
        self._processes = processes or Processes()
        self._server = ExitStack()
        self._starting = threading.Lock()
        self._api_base = settings.api_base

    def track_versions(self, store: Store) -> None:
        scripts = [a for a in self._arguments if Path(a).name == self.agent and Path(a).is_file()]
        own = [Path(s).parent for s in scripts if Path(s).parent.name not in ("bin", "sbin")]
        self._version = AgentVersion(
            store, self.name, self.agent, self._code, own, ignored=self._ignored
        )
        if not (self._is_python and isinstance(self._processes, Processes)):
            self._version.check_folders()

    def close(self) -> None:
        self._processes.close()
        self._server.close()

    def check(self, job: Job) -> None:
        if job.adviser and not isinstance(self._processes, Processes):
            raise InputError("An agent on a Ray node cannot ask for advice. Leave out recall=turn.")
        super().check(job)

    def _ask(self, asked: dict[str, Any]) -> tuple[object, str]:
        with ExitStack() as stack:
            if "recall" in asked:
                asked = asked | {"recall": stack.enter_context(served(asked["recall"]))}
            variables, uses = stack.enter_context(watch_command())
            ended = self._processes.run(
                self._arguments,
                json.dumps(asked) + "\n",
                self._address(),
                self.timeout,
                variables if self._is_python else {},
            )
        if self._version:
            self._version.record(uses or None)
        if ended.code is None:
            problem = f"was stopped at the time limit of {self.timeout:g} s"
        elif ended.code < 0:
            problem = f"was ended by signal {-ended.code}"
        elif ended.code == os.EX_TEMPFAIL:
            raise self._broken(f"reported an outage (status {ended.code})", ended.stderr, Outage)
        elif ended.code:
            problem = f"exited with status {ended.code} (a task that merely failed should exit 0)"
        else:
            try:
                return json.loads(ended.last_line), ended.stderr
            except (ValueError, RecursionError):
                printed = repr(quoted(ended.last_line, 80)) if ended.last_line else "nothing"
                problem = (
                    f'printed {printed} as its last line, not JSON such as {{"success": true}}'
                )
        raise self._broken(problem, ended.stderr)

    def _address(self) -> str | None:
        with self._starting:
            if self._api_base is None and self._settings.is_local:
                server = serve(self._settings.name, self._settings.context, self._progress)
                self._api_base = self._server.enter_context(server).api_base
            return self._api_base


def _split(command: str | Sequence[str]) -> list[str]:
    if os.name != "posix":
        raise InputError("--env command needs process groups: use Linux, macOS or WSL.")
    try:
        arguments = shlex.split(command) if isinstance(command, str) else list(command)
    except ValueError as failure:
        raise InputError(f"--command: {failure}. Check its quotes.") from failure
    if not arguments:
        raise InputError("--command is empty. Give one such as 'python agent.py'.")
    if isinstance(command, str) and (
        words := _SHELL_WORDS.intersection(shlex.split(command, posix=False))
    ):
        raise InputError(
            f"--command runs without a shell, so {min(words)!r} would be a plain argument. "
            "Put the line in a script, or quote it."
        )
    if shutil.which(arguments[0]) is None:
        raise InputError(
            f"--command: {arguments[0]!r} is not a program that can be started. Check its path, "
            "or name the interpreter too, as in 'python agent.py'."
        )
    script = arguments[1] if len(arguments) > 1 else ""
    interpreted = Path(arguments[0]).name.startswith("python") and script.endswith(".py")
    if interpreted and not script.startswith("-") and not Path(script).exists():
        raise InputError(f"--command: there is no file {script} in {Path.cwd()}. Check its path.")
    return arguments


def _agent_name(arguments: Sequence[str]) -> str:
    """The script or module, without its folder. Never another argument, which may be a key."""
    for before, argument in itertools.pairwise(arguments):
        if before == "-m":
            return argument
        if not before.startswith("--") and os.path.isfile(argument):  # noqa: PTH113
            return Path(argument).name
    return Path(arguments[0]).name
