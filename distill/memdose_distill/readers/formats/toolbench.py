"""ToolBench's answer files. `win` says that the agent gave an answer, not that it was right."""

from collections.abc import Iterator
from typing import Any

from memdose_distill.readers.plain import read_plain
from memdose_distill.readers.protocol import Reader, RunDraft
from memdose_dosing.dialects.blocks import text_of
from memdose_dosing.dialects.fields import BadRecord, as_dict, as_list, has


class ToolBenchReader(Reader):
    def matches(self, record: Any) -> bool:
        return has(record, "answer_generation")

    def read(self, record: Any) -> Iterator[RunDraft]:
        answer = as_dict(record["answer_generation"])
        # Each list is the conversation up to one more step, on the path that the search ended with.
        if not (paths := as_list(answer.get("train_messages"))):
            raise BadRecord("it has no `train_messages`, as when the search found no answer")
        facts = {"tools": answer.get("function"), "tokens": answer.get("total_tokens")}
        draft = read_plain({"messages": paths[-1], **facts})
        draft.task, draft.environment = text_of(answer.get("query")), "toolbench"
        yield draft
