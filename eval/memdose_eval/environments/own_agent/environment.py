"""A user's own agent, as a command (`--env command`) or as a Python function.

Such an agent calls its model itself. memdose hands it a request, and checks its result.
"""

import copy
import itertools
import json
import math
import os
import shlex
import shutil
import threading
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from memdose_distill.library.store import Store
from memdose_distill.llm.budget import Budget, cost_at_price
from memdose_distill.llm.errors import JobStopped, ModelError
from memdose_distill.llm.local import serve, slots
from memdose_distill.llm.models import ModelInfo, look_up_model
from memdose_distill.llm.settings import LOCAL_CONTEXT, ModelSettings
from memdose_distill.records import Usage
from memdose_dosing.errors import InputError
from memdose_dosing.records import Outcome, Task
from memdose_dosing.storage import digest
from memdose_dosing.text import estimate_tokens
from memdose_eval.environments.own_agent.budget import EpisodeBudget
from memdose_eval.environments.own_agent.identity import (
    callable_digest,
    command_digest,
    reachable_values,
    runs_python,
)
from memdose_eval.environments.own_agent.live_dose import LiveDose, serve_functions
from memdose_eval.environments.own_agent.process import Launcher, LocalLauncher
from memdose_eval.environments.own_agent.task_file import read_split
from memdose_eval.environments.own_agent.versions import AgentVersion, ProcessWatcher, watch_command
from memdose_eval.episodes import limits
from memdose_eval.episodes.jobs import Job
from memdose_eval.episodes.protocol import (
    Attempt,
    Environment,
    EnvironmentOptions,
    EnvironmentSession,
    EpisodeError,
    OutageError,
    Request,
    task_record,
)
from memdose_eval.episodes.results import parse_result

AgentFunction = Callable[[dict[str, Any]], Mapping[str, Any] | Outcome]
"""Takes what a command reads, and returns what a command prints, or an `Outcome`."""

_SHELL_OPERATORS = frozenset({"|", "||", "&&", "&", "<", ">", ">>", "2>", "2>&1"})


class OwnAgentEnvironment(Environment):
    """What a command and a function share: the budget, the fingerprint and the result's checks."""

    has_own_tasks = False
    runs_checks: bool | None = None
    _code_hash: str
    _version: AgentVersion | None = None

    def _configure(
        self, settings: ModelSettings, budget: Budget | None, timeout: float | None
    ) -> None:
        if timeout is not None and not timeout > 0:
            raise InputError(f"An episode's time limit must be above 0 seconds, not {timeout}.")
        self._settings, self._budget = settings, EpisodeBudget(budget)
        self.timeout = None if timeout == math.inf else timeout
        self.concurrency = settings.concurrency

    @abstractmethod
    def _call_agent(self, fields: dict[str, Any]) -> tuple[object, str]:
        """Give the agent a request's fields. Return its result and its standard error."""

    def attempt(self, request: Request) -> Attempt:
        return self._budget.run(request["dose"], partial(self._attempt, request))

    def fingerprint(self, task: Task) -> str:
        settings = self._settings
        agent = self.name, self._code_hash, settings.name, settings.api_base
        # These two count only where they are set, so that the keys of saved episodes hold.
        optional = filter(None, (settings.reply_tokens, self._version and self._version.id))
        return digest(*agent, task_record(task), *settings.key_parts, *optional)

    def check(self, job: Job) -> None:
        if job.checks and job.checks.control:
            raise InputError(
                "Your own agent's checks cannot have a control. Add checks=off to the dose."
            )
        # The agent's own prompt is unknown, so this refuses only what certainly cannot fit.
        tokens = job.selection.tokens + estimate_tokens(job.task.instruction)
        window = self._settings.context or (LOCAL_CONTEXT if self._settings.is_local else None)
        if window is None and tokens > limits.TOKENS_THAT_FIT_ANY_MODEL:
            window = self._model_info.row.get("max_input_tokens")
        if window and tokens > window:
            raise InputError(
                f"The dose {job.selection.dose} and the task {job.task.id} take about {tokens:,} "
                f"tokens, and the context of {self._settings.name} is {int(window):,}. Choose a "
                "smaller dose, or correct --context."
            )

    def reprice(self, usage: Usage) -> Usage:
        # A known cost may be the agent's own figure, and a total alone cannot be priced.
        if usage.cost is not None or not usage.output or self._settings.price is None:
            return usage
        return self._price(usage.input, usage.output, usage.cached)

    def _attempt(self, request: Request) -> Attempt:
        job, settings = request.job, self._settings
        live = LiveDose(job, settings.name)
        optional = {
            "model_args": dict(settings.args),
            "reply_tokens": settings.reply_tokens,
            "recall": job.adviser and live.recall,
            "check": job.checks and self.runs_checks is not False and live.check,
        }
        result, stderr = self._call_agent({**request, **{k: v for k, v in optional.items() if v}})
        try:
            attempt = parse_result(result, job.selection, self._price)
        except EpisodeError as error:
            problem = f"gave a result that cannot be used: {error}"
            raise EpisodeError(self._describe(problem, stderr)) from error
        if not (job.adviser or job.checks):
            return attempt
        if job.adviser and not live.recalled:
            raise InputError(
                f"{self.agent} never asked for advice, so it did not get the dose "
                f"{job.selection.dose}. Have it pass its messages through the request's `recall` "
                "before each model call, or leave out recall=turn."
            )
        return replace(attempt, delivered=tuple(sorted(live.delivered)), ran_checks=live.checked)

    def _price(self, input: int, output: int, cached: int) -> Usage:
        return cost_at_price(self._settings.price or self._model_info.price, input, output, cached)

    @cached_property
    def _model_info(self) -> ModelInfo:
        try:
            return look_up_model(self._settings)
        except InputError:  # the model's name may be any label, with no known price or context
            return ModelInfo("")

    def _describe(self, problem: str, stderr: str) -> str:
        note = f" Its standard error ends: {_quote(stderr)}" if stderr else ""
        return f"{self.agent} {problem}.{note}"


class CommandEnvironment(OwnAgentEnvironment):
    """Starts the command once for each episode. Closing the session ends those still running."""

    def tasks(self, split: str) -> list[Task]:
        if not (self.options.tasks_file and self.options.command):
            raise InputError("--env command needs --tasks FILE and --command 'python agent.py'.")
        return read_split(self.options.tasks_file, split)

    def open_session(self, session: EnvironmentSession) -> None:
        settings = session.settings
        self._configure(settings, session.budget, self.options.timeout)
        self._session, self._api_base = session, settings.api_base
        self._arguments = _parse_command(self.options.command or "")
        self._code_hash = command_digest(self._arguments)
        self._reports_files = runs_python(self._arguments) and not self.options.ray
        self.agent = _agent_name(self._arguments)
        self.runs_checks = False if self.options.ray else None  # a node cannot reach loopback here
        if settings.is_local:
            self.concurrency = slots()
        self._version = self._find_version(session.store)
        # Entered first, so that the agents end before the model server that they use.
        self._model_server = session.cleanup.enter_context(ExitStack())
        self._model_server_lock = threading.Lock()
        self._launcher = self._open_launcher(session)
        self._closed = threading.Event()
        session.cleanup.callback(self._closed.set)

    def check(self, job: Job) -> None:
        if job.adviser and self.options.ray:
            raise InputError("An agent on a Ray node cannot ask for advice. Leave out recall=turn.")
        super().check(job)

    def _find_version(self, store: Store) -> AgentVersion:
        scripts = [p for p in map(Path, self._arguments) if p.name == self.agent and p.is_file()]
        folders = [script.parent for script in scripts if script.parent.name not in ("bin", "sbin")]
        ignored = filter(None, [self.options.tasks_file])
        version = AgentVersion(
            store, self.name, self.agent, self._code_hash, folders, ignored=ignored
        )
        if not self._reports_files:
            version.check_folders()
        return version

    def _open_launcher(self, session: EnvironmentSession) -> Launcher:
        if not self.options.ray:
            return session.cleanup.enter_context(LocalLauncher())
        if session.settings.is_local:
            raise InputError("An agent on a Ray node cannot reach a local/ model. Use --api-base.")
        from memdose_eval.environments.cluster import RemoteLauncher, connect

        return RemoteLauncher(
            session.cleanup.enter_context(connect(self.options.ray, self.concurrency))
        )

    def _call_agent(self, fields: dict[str, Any]) -> tuple[object, str]:
        with ExitStack() as stack:
            if functions := {name: value for name, value in fields.items() if callable(value)}:
                fields = fields | stack.enter_context(serve_functions(functions))
            variables, uses = stack.enter_context(watch_command())
            variables = (variables if self._reports_files else {}) | self._server_variables()
            stdin = json.dumps(fields) + "\n"
            ended = self._launcher.run(self._arguments, stdin, variables, self.timeout)
        if self._version and not self._closed.is_set():  # the library may be closed too
            self._version.record(uses or None)
        if ended.code is None:
            problem = f"was stopped at the time limit of {self.timeout:g} s"
        elif ended.code < 0:
            problem = f"was ended by signal {-ended.code}"
        elif ended.code == os.EX_TEMPFAIL:
            problem = f"reported an outage (status {ended.code})"
            raise OutageError(self._describe(problem, ended.stderr))
        elif ended.code:
            problem = f"exited with status {ended.code} (a task that merely failed should exit 0)"
        else:
            try:
                return json.loads(ended.last_line), ended.stderr
            except (ValueError, RecursionError):
                printed = repr(_quote(ended.last_line, 80)) if ended.last_line else "nothing"
                problem = (
                    f'printed {printed} as its last line, not JSON such as {{"success": true}}'
                )
        raise EpisodeError(self._describe(problem, ended.stderr))

    def _server_variables(self) -> dict[str, str]:
        """Tell the agent where its model is. A local model is started the first time."""
        with self._model_server_lock:
            if self._api_base is None and self._settings.is_local:
                server = serve(self._settings.name, self._settings.context, self._session.progress)
                self._api_base = self._model_server.enter_context(server).api_base
        names = "OPENAI_BASE_URL", "OPENAI_API_BASE"
        return dict.fromkeys(names, self._api_base) if self._api_base else {}


class FunctionEnvironment(OwnAgentEnvironment):
    """Calls a function once for each episode, in a thread of its own.

    Python cannot end a thread, so a call that passes the time limit is abandoned, not stopped.
    """

    def __init__(
        self,
        function: AgentFunction,
        settings: ModelSettings,
        budget: Budget | None = None,
        timeout: float | None = limits.EPISODE_TIMEOUT_SECONDS,
        version: str = "",
        *,
        store: Store | None = None,
        name: str = "callable",
        agent: str = "",
    ) -> None:
        """Wrap a function. Use the result in a `with` block.

        Args:
            function: The agent. It may be `async`.
            settings: The model that it says it uses.
            budget: The cap on what it reports to have spent.
            timeout: The seconds that one call may take.
            version: Change it to discard saved episodes after a change that memdose cannot see.
            store: The library in which to track the files and variables that it depends on.
            name: The environment's name in saved episodes.
            agent: The agent's name in saved episodes. The default is the function's.
        """
        if not callable(function):
            raise InputError(f"The agent must be a function, not {type(function).__name__}.")
        self._configure(settings, budget, timeout)
        self._function, self._watcher = function, ProcessWatcher()
        self._code_hash = digest(callable_digest(function), version)
        self.options, self.name = EnvironmentOptions(name), name
        self.agent = agent or str(getattr(function, "__name__", type(function).__name__))
        if store:
            values = reachable_values(function)
            self._version = AgentVersion(store, name, self.agent, self._code_hash, (), values)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        if self._version:
            self._version.record_values(reachable_values(self._function))

    def tasks(self, split: str) -> list[Task]:
        return []  # whoever supplies the function supplies the tasks too

    def _call_agent(self, fields: dict[str, Any]) -> tuple[object, str]:
        answer: Future[object] = Future()

        def call() -> None:
            import asyncio

            try:
                result: object = self._function(copy.deepcopy(fields))
                answer.set_result(asyncio.run(result) if asyncio.iscoroutine(result) else result)
            except BaseException as error:  # noqa: BLE001 (raised again below)
                answer.set_exception(error)

        with self._watcher.watch() as uses:
            threading.Thread(target=call, daemon=True).start()
            finished = wait([answer], self.timeout).done
        if self._version:
            self._version.record(uses)
        if not finished:
            raise EpisodeError(f"{self.agent} passed the time limit of {self.timeout:g} s.")
        error = answer.exception()
        if isinstance(error, JobStopped | KeyboardInterrupt):
            raise error
        if error is not None:
            kind = OutageError if _is_outage(error) else EpisodeError
            raise kind(
                f"{self.agent} raised {type(error).__name__}: {_quote(str(error))}"
            ) from error
        result = answer.result()
        return asdict(result) if isinstance(result, Outcome) else result, ""


def wrap_plugin(
    plugin: Any, options: EnvironmentOptions, session: EnvironmentSession
) -> Environment:
    """Run the `attempt` of an environment that has no `open_session` as a user's own function."""
    if options.ray or session.settings.is_local:
        raise InputError(
            f"--env {options.env} calls its own model, so it cannot use --ray or a local/ model."
        )
    wrapped = FunctionEnvironment(
        plugin.attempt,
        session.settings,
        session.budget,
        options.timeout,
        store=session.store,
        name=options.env,
        agent=type(plugin).__name__,
    )
    wrapped.label = getattr(type(plugin), "label", "")
    wrapped.sealed = getattr(type(plugin), "sealed", ())
    return session.cleanup.enter_context(wrapped)


def _quote(text: str, max_chars: int = limits.QUOTED_CHARS) -> str:
    """Return the end of an agent's output on one line. It is redacted, since errors are stored."""
    from memdose_distill.redaction.redact import Redactor

    return " ".join(Redactor().text(text[-limits.STDERR_BYTES :]).split())[-max_chars:]


def _is_outage(error: BaseException) -> bool:
    """Recognise a provider's outage. Clients put the status on the exception or its response."""
    holders = error, getattr(error, "response", None)
    statuses = [getattr(holder, "status_code", None) for holder in holders]
    busy = any(isinstance(status, int) and (status == 429 or status >= 500) for status in statuses)
    return busy or isinstance(error, ConnectionError | ModelError)


def _parse_command(command: str) -> list[str]:
    """Split `--command` into arguments. Raise `InputError` if it cannot be started."""
    if os.name != "posix":
        raise InputError("--env command needs process groups: use Linux, macOS or WSL.")
    try:
        arguments = shlex.split(command)
    except ValueError as error:
        raise InputError(f"--command: {error}. Check its quotes.") from error
    if not arguments:
        raise InputError("--command is empty. Give one such as 'python agent.py'.")
    if operators := _SHELL_OPERATORS.intersection(shlex.split(command, posix=False)):
        raise InputError(
            f"--command runs without a shell, so {min(operators)!r} would be a plain argument. "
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
    """Name the agent after its script or module. Another argument could be a secret key."""
    for before, argument in itertools.pairwise(arguments):
        if before == "-m":
            return argument
        if not before.startswith("--") and os.path.isfile(argument):  # noqa: PTH113
            return Path(argument).name
    return Path(arguments[0]).name
