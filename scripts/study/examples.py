"""A probe: do worked examples add anything to prose and checks, on BFCL's dev turns?

    python scripts/study/bfcl.py --output FOLDER --train-runs LOG --through learn
    python scripts/study/examples.py --output FOLDER --limit 16

An example is one subtask of a right answer on train: a call, and the calls of its turn that gave it
a value or nearly always come before it. Each value is replaced by where it came from. There are two
designs:

    request    Up to two examples follow a request, if most of its nearest train requests had them.
    error      The commonest example of a tool follows that tool's first error.

Both come on top of the study's dose `both`, and only in the turn that is scored. The study's own
dev episodes run in the same batch, so that the model reads each prefix once. `--dry-run` runs no
model, and only says how often the retrieval is right.
"""

import argparse
import json
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import memdose
from memdose.cli.console import ConsoleProgress
from memdose_distill.library.packing import pack_library
from memdose_distill.library.store import Store
from memdose_distill.llm.settings import ModelSettings
from memdose_distill.miners.rules.examples import right_calls
from memdose_distill.miners.rules.notes import load_indexes
from memdose_distill.miners.rules.origins import NO_TOOL
from memdose_dosing.messages import looks_failed
from memdose_dosing.retrieval.embedder import load_embedder
from memdose_dosing.selector import Advice, Selector
from memdose_eval.environments.registry import load_tasks, open_runner, sample_scenarios
from memdose_eval.episodes.jobs import OFFERED_TOOLS, TurnAdvice, make_job
from memdose_eval.episodes.protocol import EnvironmentOptions
from memdose_eval.episodes.runner import raise_for_errors
from scripts.study.bfcl import BY_TURN, FORMS, MODEL, kept_episodes
from tests.support.evidence_runs import MemoryCorpus

HEADING = "How one part of such a request was done before:"
MAX_EXAMPLES = 2
MIN_TURNS, USUAL = 3, 0.8
"""A tool prepares for another if it comes first in this many, and this share, of its turns."""
NEIGHBOURS, MIN_VOTES, MIN_COSINE = 5, 4, 0.4
"""Chosen on train, leaving out each request's own task."""


class Examples:
    """The subtasks of the right answers in a log, each known by its tools."""

    def __init__(self, runs):
        turns = {}  # a turn comes again in the history of each later turn
        for index in load_indexes(MemoryCorpus(runs)).values():
            for turn in (turn for run in index.runs for turn in run.turns):
                if calls := right_calls(turn, index):
                    turns[turn.run.scenario, turn.text] = turn, calls
        self.requests, self._texts = [], defaultdict(Counter)
        usual = usual_pairs([tools_of(calls) for _, calls in turns.values()])
        for (scenario, text), (turn, calls) in sorted(turns.items(), key=lambda item: item[0]):
            own = {tools_of(part): describe(part, turn.text) for part in subtasks(calls, usual)}
            self.requests.append((scenario, text, set(own), {call.name for call in calls}))
            for tools, example in own.items():
                self._texts[tools][example] += 1
        self._embedder = load_embedder()
        self._vectors = self._embedder.embed([text for _, text, *_ in self.requests])

    def text(self, tools):
        return self._texts[tools].most_common(1)[0][0]

    def for_request(self, request, scenario):
        cosines = self._vectors @ self._embedder.embed([request])[0]
        nearest = [i for i in cosines.argsort()[::-1] if self.requests[i][0] != scenario]
        near = [self.requests[i][2] for i in nearest[:NEIGHBOURS] if cosines[i] >= MIN_COSINE]
        votes = Counter(tools for own in near for tools in sorted(own))
        return [tools for tools, count in votes.most_common(MAX_EXAMPLES) if count >= MIN_VOTES]

    def for_tool(self, tool):
        counts = {tools: own.total() for tools, own in self._texts.items() if tools[-1] == tool}
        return max(counts, key=counts.get, default=None)


def usual_pairs(answers):
    uses = Counter(tool for tools in answers for tool in tools)
    pairs = Counter(pair for tools in answers for pair in combinations(tools, 2))
    return {pair for pair, n in pairs.items() if n >= max(MIN_TURNS, USUAL * uses[pair[1]])}


def subtasks(calls, usual):
    """Yield each call that feeds no later one, after the calls that feed it."""

    def with_sources(position):
        call = calls[position]
        sources = {*call.origins.values(), *(first for first, then in usual if then == call.name)}
        earlier = (with_sources(i) for i in range(position) if calls[i].name in sources)
        return {position}.union(*earlier)

    parts = [with_sources(position) for position in range(len(calls))]
    return ([calls[i] for i in sorted(p)] for p in parts if not any(p < other for other in parts))


def tools_of(calls):
    return tuple(dict.fromkeys(call.name for call in calls))


def describe(calls, request):
    def origin(call, name):
        if (tool := call.origins.get(name, "")) in tools_of(calls) and tool not in NO_TOOL:
            return f"<from the result of {tool}>"
        value = call.values.get(f"{name}[]", call.values[name])[0]
        asked = str(value).removesuffix(".0").lower() in request.lower()
        return "<from the request>" if asked else "<as the conversation implies>"

    def show(call):
        names = (path for path in call.values if path.isidentifier())
        return f"{call.name}({', '.join(f'{name}={origin(call, name)}' for name in names)})"

    return ", then ".join(map(show, calls))


def render(texts):
    return "\n".join([HEADING, *(f"- {text}" for text in texts)])


@dataclass(frozen=True, slots=True)
class WithExamples(TurnAdvice):
    """The advice of a dose, and examples in the turn that `request` opens."""

    request: str = ""
    after_request: str = ""
    after_error: tuple[tuple[str, str], ...] = ()

    @property
    def key(self):
        return *TurnAdvice.key.fget(self), self.after_request, self.after_error

    def start(self):
        return ExampleSelector(TurnAdvice.start(self), self)


class ExampleSelector(Selector):
    def __init__(self, real, given):
        self._real, self._given, self._unshown = real, given, {}
        self.dose, self.core, self.shown = real.dose, real.core, real.shown

    def notice(self, text):
        self._real.notice(text)

    def for_request(self, text):
        if text.strip() != self._given.request.strip():
            return self._real.for_request(text)
        self._unshown = dict(self._given.after_error)
        return joined(self._real.for_request(text), self._given.after_request)

    def after_result(self, text, tool="", arguments=None, failed=False):
        advice = self._real.after_result(text, tool, arguments, failed)
        return joined(advice, self._unshown.pop(tool, "") if looks_failed(text) else "")


def joined(advice, example):
    return Advice(advice.ids, "\n\n".join(filter(None, (advice.text, example))))


def request_of(task):
    return task.data["case"].requests[task.data["turns"].start]


def designs(examples, job):
    """Return the job under each design. With no example, it is the job itself."""
    task, offered = job.task, set(job.task.data[OFFERED_TOOLS])
    found = filter(offered.issuperset, examples.for_request(request_of(task), task.scenario))
    by_tool = ((tool, examples.for_tool(tool)) for tool in sorted(offered))
    texts = [examples.text(tools) for tools in found]
    extras = {
        "request": {"after_request": render(texts)} if texts else None,
        "error": {"after_error": tuple((t, render([examples.text(e)])) for t, e in by_tool if e)},
    }
    base = job.adviser.pack, job.adviser.model, job.adviser.dose, job.adviser.tools
    return {
        name: replace(
            job,
            selection=replace(job.selection, dose=f"examples:{name}"),
            adviser=WithExamples(*base, request=request_of(task), **extra),
        )
        if extra
        else job
        for name, extra in extras.items()
    }


def retrieval(examples, requests):
    """Count the requests that get an example, and those whose examples name only needed calls."""
    found = [(examples.for_request(text, scenario), needed) for scenario, text, needed in requests]
    right = [all(map(needed.issuperset, given)) for given, needed in found if given]
    return {"requests": len(found), "given": len(right), "right": sum(right)}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--output", type=Path, required=True, help="the folder of a BFCL study")
    parser.add_argument("--limit", type=int, help="use only this many dev tasks")
    parser.add_argument("--dry-run", action="store_true")
    options = parser.parse_args()
    setup = EnvironmentOptions(BY_TURN)
    dev = load_tasks(setup, "dev")
    with kept_episodes(options.output), Store.open(options.output / "library") as store:
        runs = memdose.Library(options.output / "library").runs()
        examples = Examples([run for run in runs if run.split == "train"])
        train = [(scenario, text, needed) for scenario, text, _, needed in examples.requests]
        asked = [(task.scenario, request_of(task), set(task.tools)) for task in dev]
        result = {"train": retrieval(examples, train), "dev": retrieval(examples, asked)}
        print(json.dumps(result))
        if options.dry_run:
            return
        pack, jobs = pack_library(store), []
        for task in sample_scenarios(dev, options.limit):
            own = {form: make_job(pack, MODEL, dose, task) for form, dose in FORMS.items()}
            jobs += (own | designs(examples, own["both"])).items()
        with open_runner(setup, ModelSettings(MODEL), store, None, ConsoleProgress(60)) as runner:
            episodes = runner.run([job for _, job in jobs], any_dose=True)
        raise_for_errors(episodes)
        result["arms"] = defaultdict(list)
        for (arm, _), episode in zip(jobs, episodes, strict=True):
            result["arms"][arm].append(episode.key)
        (options.output / "examples.json").write_text(json.dumps(result) + "\n")


if __name__ == "__main__":
    main()
