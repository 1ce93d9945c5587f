"""What a teacher's lessons are worth on tau-bench's airline runs, and what they cost.

    python scripts/bench/teacher.py prompts LOG FOLDER
    python scripts/bench/teacher.py score LOG FOLDER
    python scripts/bench/teacher.py planted LOG LESSONS
    python scripts/bench/teacher.py tokens LOG LESSONS

`prompts` writes what memdose would send about each even task to FOLDER/NN.txt. Have a model answer
each in FOLDER/NN.reply.txt. `score` mines the even tasks with those replies, and replays the
delivered checks over the odd tasks. It writes more questions, and uses the replies that it finds
beside them, so run it again after each round:

    FOLDER/compare/      memdose's own prompts for merging. Without a reply, a group stays apart.
    FOLDER/grade-DOSE/   for a second model: was the lesson before a mistake the right one?

`planted` mines with saved lessons, some of them marked false, and lists what is delivered.
`tokens` counts the prompt tokens for the whole log. All replies come from a scripted server, and
no agent is run again: this shows whether advice arrives in time, not whether it is followed.
"""

import argparse
import json
import re
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from memdose_distill.library.mining import estimate, mine
from memdose_distill.library.packing import pack_library
from memdose_distill.library.store import Store
from memdose_distill.llm.messages import extract_json
from memdose_distill.merge.support import support_by_id
from memdose_distill.miners.llm.prompt import write_transcript
from memdose_distill.readers.read import ReadOptions, ReadReport, read_runs
from memdose_distill.replay import first_firings
from memdose_dosing.checks import CheckIndex
from memdose_dosing.storage import digest
from tests.support.model_server import prompt_text, prompt_tokens
from tests.support.teaching import scripted

CONTEXT = 128_000
PEER_TOKENS = 1_020_000
"""What altk-evolve sends for the same 200 runs."""
NO_LESSONS, NO_MERGES = '{"diagnoses": [], "lessons": []}', '{"merges": [], "conflicts": []}'
GRADING = """You grade advice for an airline agent. Below are its policy and some runs that failed.
After each run is a list of advice. For each run:

1. Find the step with the first mistake that made the run fail. If the agent left something out,
   that is the step at which it gave up, moved on, or ended its last turn.
2. List the advice that is right for that mistake: it is about this very mistake, and an agent that
   followed it would have avoided it. Advice that is only true, or only about the same tool, is not.
   If the agent made no mistake, list none.

Reply with JSON only:
{"runs": [{"run": "A", "mistake_step": 12, "mistake": "one sentence", "right": ["advice ids"]}]}"""


class Teacher:
    """Tells the scripted server's requests apart. With one call at a time, tasks come in order."""

    def __init__(self, runs, about_task, about_group):
        self.tasks = sorted({run.task_id for run in runs})
        self.prompts = {}
        self._about_task, self._about_group = about_task, about_group

    def __call__(self, request):
        prompt = prompt_text(request)
        if "tidy a numbered list" in prompt:
            return self._about_group(prompt)
        if prompt not in self.prompts:
            self.prompts[prompt] = self.tasks[len(self.prompts)]
        return self._about_task(self.prompts[prompt], prompt)


@contextmanager
def mined(runs, about_task, about_group):
    """Mine into a new library, and give its store, the requests and the estimate of their cost."""
    teacher = Teacher(runs, about_task, about_group)
    with (
        tempfile.TemporaryDirectory() as folder,
        Store.open(Path(folder), create=True) as store,
        scripted(teacher, context=CONTEXT, concurrency=1) as (llm, server),
    ):
        mine(store, runs)
        expected = estimate(store, llm)
        for where, why in mine(store, [], llm, server.progress).failed:
            print(f"Failed: {where}: {why}")
        print(*server.notes, sep="\n", end="\n" * bool(server.notes))
        if len(teacher.prompts) != len(teacher.tasks):
            sys.exit(f"{len(teacher.prompts)} prompts for {len(teacher.tasks)} tasks.")
        yield store, server.requests, expected


def half(runs, parity):
    return [run for run in runs if int(run.task_id) % 2 == parity]


def ask(path, question):
    """Write a question, and return the reply that lies beside it, or None."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(question, encoding="utf-8")
    reply = path.with_suffix(".reply.txt")
    return reply.read_text(encoding="utf-8") if reply.exists() else None


def prompts(runs, folder):
    def about_task(task, prompt):
        ask(folder / f"{int(task):02}.txt", prompt)
        return NO_LESSONS

    with mined(half(runs, 0), about_task, lambda _: NO_MERGES) as (_, requests, _):
        print(f"{len(requests)} prompts, {sum(map(prompt_tokens, requests)):,} tokens, in {folder}")


def score(runs, folder, dose):
    waiting = []

    def about_task(task, prompt):
        path = folder / f"{int(task):02}.txt"
        if line_starts(path.read_text(encoding="utf-8")) != line_starts(prompt):
            print(f"Warning: the steps in {path} are numbered differently now.")
        return path.with_suffix(".reply.txt").read_text(encoding="utf-8")

    def about_group(prompt):
        path = folder / "compare" / f"{digest(prompt, length=8)}.txt"
        if (reply := ask(path, prompt)) is None:
            waiting.append(path)
        return reply or NO_MERGES

    if missing := [p for p in folder.glob("??.txt") if not p.with_suffix(".reply.txt").exists()]:
        sys.exit(f"No reply yet to {', '.join(sorted(path.name for path in missing))}.")
    with mined(half(runs, 0), about_task, about_group) as (store, _, _):
        print_guidelines(store)
        print(f"Merge prompts with no reply: {len(waiting)}", *waiting, sep="\n  ")
        grade(half(runs, 1), pack_library(store), dose, folder / f"grade-{dose}")


def line_starts(prompt):
    return re.findall(r"^\[\d+\] \w+", prompt, re.MULTILINE)


def print_guidelines(store):
    snapshot = store.snapshot()
    for id, found in sorted(support_by_id(snapshot).items()):
        guideline = snapshot.entries[id].guideline
        replay = f"{found.replay.verdict} {found.replay.replay.counts()}" if found.replay else ""
        print(
            f"{id} {guideline.status} {','.join(guideline.origins)} support {guideline.support}"
            f"{' with a check' * bool(guideline.check)} {replay} {found.held}\n    {guideline.text}"
        )


def grade(runs, pack, dose, folder):
    """Count the false alarms, and the failed runs in which the right advice came in time."""
    checks = CheckIndex(g.check for g in pack.guidelines if g.check)
    warned, failed_by_task, fired = {}, defaultdict(list), Counter()
    for run in runs:
        firings = first_firings(checks, run)
        warned[run.id] = {
            g.id: firings[g.check].step for g in pack.guidelines if g.check in firings
        }
        fired[run.success] += bool(firings)
        failed_by_task[run.task_id] += [] if run.success else [run]
    outcomes = Counter(run.success for run in runs)
    print(f"A check fires in {share(fired[True], outcomes[True])} passing runs.")
    print(f"A check fires in {share(fired[False], outcomes[False])} failed runs.")

    texts = {g.id: f"{g.text} (applies: {g.when or 'always'})" for g in pack.guidelines}
    by_check = at_all = ungraded = 0
    for task, failed in ((task, failed) for task, failed in failed_by_task.items() if failed):
        parts, labelled = [GRADING, f"# The policy\n{failed[0].instructions}"], {}
        for label, run in zip("ABCDEFGH", failed, strict=False):
            selection = pack.select(run.task, dose=dose)
            at_start = {*selection.core, *selection.retrieved}
            # The grader is not told when or how each came. Code compares the steps.
            advice = "\n".join(f"{id}: {texts[id]}" for id in sorted({*at_start, *warned[run.id]}))
            transcript = write_transcript([run], 60_000, 20_000).text
            parts.append(f"# Run {label}\n{transcript}\n\n## Advice for run {label}\n{advice}")
            labelled[label] = at_start, warned[run.id]
        reply = ask(folder / f"{int(task):02}.txt", "\n\n".join(parts))
        for answer in extract_json(reply, ["runs"])["runs"] if reply else ():
            at_start, steps = labelled.pop(answer["run"])
            right, mistake = set(answer["right"]), answer["mistake_step"] or 0
            in_time = any(step <= mistake for id, step in steps.items() if id in right)
            by_check += in_time
            at_all += in_time or not right.isdisjoint(at_start)
        ungraded += len(labelled)
    if ungraded:
        print(f"{ungraded} failed runs are not graded yet. Answer the prompts in {folder}.")
        return
    print(f"The right lesson came before the mistake in {share(at_all, outcomes[False])} failures")
    print(f"(model-labelled), and as a check's warning in {share(by_check, outcomes[False])}.")


def share(part, whole):
    return f"{part} of {whole} ({part / whole:.0%})"


def saved_teacher(lessons):
    """Reply with a task's saved lessons, and merge those that the file puts in one group."""

    def about_task(task, prompt):
        calls = re.findall(r"^\[(\d+)\] (\w+)\(", prompt, re.MULTILINE)
        own = [lesson for lesson in lessons if lesson["task"] == f"airline-{task}"]
        named = ([number for number, tool in calls if tool in x["text"]] for x in own)
        cited = [x | {"steps": steps[:1] or [1]} for x, steps in zip(own, named, strict=True)]
        return json.dumps({"lessons": cited})

    def about_group(prompt):
        groups = defaultdict(list)
        for number, line in re.findall(r"^\[(\d+)\] (.*)", prompt, re.MULTILINE):
            for group in {x["group"] for x in lessons if line.startswith(x["text"])}:
                groups[group].append(int(number))
        return json.dumps({"merges": [{"members": m} for m in groups.values()], "conflicts": []})

    return about_task, about_group


def planted(runs, path):
    lessons = json.loads(path.read_text(encoding="utf-8"))
    wrong = 0
    for name, log in (("The even tasks", half(runs, 0)), ("All tasks", runs)):
        with mined(log, *saved_teacher(lessons)) as (store, _, _):
            snapshot = store.snapshot()
        support = support_by_id(snapshot)
        homes = {x.text: r for r in snapshot.entries.values() for x in snapshot.lessons_of(r)}
        counts = defaultdict(list)
        print(f"\n{name}")
        for lesson in sorted(lessons, key=lambda lesson: lesson["group"]):
            guideline = homes[lesson["text"]].guideline
            found = support[guideline.id]
            verdict = found.replay.verdict if found.replay else "no check"
            counts["false" if lesson["false"] else f"true, {verdict}"].append(guideline.deliverable)
            print(
                f"  {lesson['group']:17} {guideline.id} {guideline.status:9} {verdict:12} "
                f"{'check' * bool(guideline.check):5} support {guideline.support:2} {found.held}"
            )
        for kind, delivered in sorted(counts.items()):
            print(f"{kind}: {sum(delivered)} of {len(delivered)} delivered")
        wrong += sum(counts["false"])
    return bool(wrong)


def tokens(runs, path):
    lessons = json.loads(path.read_text(encoding="utf-8"))
    with mined(runs, *saved_teacher(lessons)) as (_, requests, expected):
        texts = [prompt_text(request) for request in requests]
    from litellm import encode  # Only now: the client has set litellm to stay offline.

    sent = sum(map(prompt_tokens, requests))
    whole = (
        text + json.dumps(r["response_format"]) for text, r in zip(texts, requests, strict=True)
    )
    exact = sum(len(encode(model="gpt-4", text=text)) for text in whole)
    shown = sum(len(re.findall(r"^Run \d+: FAILED", text, re.MULTILINE)) for text in texts)
    failed = sum(run.success is False for run in runs)
    gaps = sum(bool(re.search(r"FAILED(?:(?!\nRun ).)*steps left out", t, re.S)) for t in texts)
    print(f"{len(requests)} calls, of which {expected.calls} read a task.")
    print(f"Prompt tokens, as characters / 4: {sent:,} ({sent / PEER_TOKENS:.2f} of altk-evolve's)")
    print(f"By the cl100k tokenizer: {exact:,}. The dry run's estimate: {expected.input:,}.")
    print(f"{shown} of {failed} failed runs are shown. {gaps} prompts leave out a step of one.")
    return 3 * sent > PEER_TOKENS or shown < failed


def main():
    commands = {command.__name__: command for command in (prompts, score, planted, tokens)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=commands)
    parser.add_argument("log", type=Path)
    parser.add_argument("path", type=Path, metavar="FOLDER|LESSONS")
    parser.add_argument("--dose", choices=["curated", "full"], default="curated", help="for score")
    options = parser.parse_args()
    runs = list(read_runs([options.log], ReadOptions(), ReadReport()))
    if options.command == "score":
        return score(runs, options.path, options.dose)
    return commands[options.command](runs, options.path)


if __name__ == "__main__":
    sys.exit(main())
