"""ToolBench's answer files. `win` says that the agent gave an answer, not that it was right."""

from collections.abc import Iterator
from typing import Any

from memdose_distill.readers import plain
from memdose_distill.readers.draft import Draft, Format, Log
from memdose_distill.readers.fields import BadRecord, as_list, as_map, has
from memdose_distill.readers.shapes import text_of


def _read(record: Any, log: Log) -> Iterator[Draft]:
    answer = as_map(record["answer_generation"])
    # Each list is the conversation up to one more step, on the path that the search ended with.
    if not (paths := as_list(answer.get("train_messages"))):
        raise BadRecord("it has no `train_messages`, as when the search found no answer")
    facts = {"tools": answer.get("function"), "tokens": answer.get("total_tokens")}
    draft = plain.draft_of({"messages": paths[-1], **facts})
    draft.task, draft.environment = text_of(answer.get("query")), "toolbench"
    yield draft


TOOLBENCH = Format("toolbench", lambda record: has(record, "answer_generation"), _read)
