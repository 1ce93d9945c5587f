"""One of each extension, for a made-up parcel depot. docs/reference/python.md quotes this file."""

from memdose.extend import Citation, Files, Findings, Lesson, Task


class DepotReader:
    def matches(self, record):
        return isinstance(record, dict) and "depot_job" in record

    def read(self, record):
        messages = [{"role": "user", "content": record["order"]}]
        for number, action in enumerate(record["actions"]):
            call = {"id": str(number), "function": {"name": action, "arguments": "{}"}}
            messages.append({"role": "assistant", "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": str(number), "content": "ok"})
        yield {"task_id": record["depot_job"], "success": record["sent"], "messages": messages}


class WeighingMiner:
    def mine(self, corpus, progress):
        cited = tuple(
            Citation(run.id, (place,))
            for run in corpus.runs()
            for place, step in enumerate(run.steps)
            if run.success and step.tool == "weigh"
        )
        text = "Weigh a parcel before you send it."
        lesson = Lesson(text=text, origin="weighing", rule="weigh", citations=cited)
        return Findings([lesson] if cited else [])


class Depot:
    label = "The depot's agent is simulated."

    def tasks(self, split):
        count = {"dev": 12, "test": 6}.get(split, 0)
        return [Task(f"{split}-{n}", instruction=f"Send parcel {n}.") for n in range(count)]

    def attempt(self, request):
        return {"success": "Weigh" in request["guidelines"], "tokens": 100}


def checklist(material, output):
    guidelines = [*material.always, *material.on_demand]
    text = "".join(f"[ ] {guideline.text}\n" for guideline in guidelines)
    return Files({output: text.encode()}, always=guidelines)
