"""Small runs and lessons for tests of the library, and a scripted teacher."""

import json
import re

from memdose_distill.library.importing import import_lessons
from memdose_distill.readers.plain import run_from_record
from memdose_distill.records import Lesson
from tests.support.model_server import prompt_text

SEATS = "Error: seat must be one of: aisle, window"
LOGIN = "Error: the locker is sealed, call open_locker first"


def record(task, calls, success=False, asked=None, **fields):
    """A plain run. Each call is (tool, arguments, result)."""
    messages = [{"role": "user", "content": asked or f"Please see to job {task}."}]
    for number, (tool, arguments, result) in enumerate(calls):
        function = {"name": tool, "arguments": json.dumps(arguments)}
        call = {"id": f"c{number}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": result})
    return {"task_id": task, "success": success, "messages": messages, **fields}


def seat_record(task, **fields):
    calls = [("book_seat", {"seat": "middle"}, SEATS), ("book_seat", {"seat": "aisle"}, "Booked")]
    return record(task, calls, True, **fields)


def locker_record(task, **fields):
    calls = [("take_parcel", {}, LOGIN), ("open_locker", {}, "Open"), ("take_parcel", {}, "Taken")]
    return record(task, calls, True, **fields)


def seat_run(task, **fields):
    return run_from_record(seat_record(task, **fields))


def locker_run(task, **fields):
    return run_from_record(locker_record(task, **fields))


def quiet_run(task, tool="look_around", **fields):
    return run_from_record(record(task, [(tool, {}, "Fine")], True, **fields))


def write_runs(path, records):
    path.write_text("".join(json.dumps(each) + "\n" for each in records))
    return path


def take_in(store, *texts, file="notes.md"):
    import_lessons(store, [Lesson(text=text, origin=f"import:{file}") for text in texts])
    return store.guidelines()


def advice(store):
    """The guidelines, without the worked examples."""
    return [guideline for guideline in store.guidelines() if guideline.kind != "example"]


def about(store, words):
    (found,) = (guideline for guideline in advice(store) if words in guideline.text)
    return found


def bytes_of(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


def teacher(advise, merge=lambda texts: {"merges": [], "conflicts": []}):
    """A scripted reply. `advise` gets a task's prompt and gives texts; `merge` is the judge."""

    def reply(request):
        prompt = prompt_text(request)
        if "tidy a numbered list" in prompt:
            return json.dumps(merge(re.findall(r"\[\d+\] (.*)", prompt)))
        texts = advise(prompt)
        if not isinstance(texts, list):
            return texts
        lessons = [{"steps": [1], "kind": "strategy", "when": "", "text": text} for text in texts]
        return json.dumps({"lessons": lessons})

    return reply
