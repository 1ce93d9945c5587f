"""A model as the judge of merges. It proposes, code checks its words, consolidation decides."""

from collections.abc import Mapping, Sequence
from typing import Any

from memdose_distill.grounding.untrusted import suspicion
from memdose_distill.llm.client import LLMClient
from memdose_distill.llm.concurrency import map_unordered
from memdose_distill.llm.errors import JobStopped, ModelError
from memdose_distill.merge.judge import Advice, Merge, Ruling
from memdose_distill.merge.pooling import facts
from memdose_distill.paid import PaidWork
from memdose_distill.progress import SILENT, Progress
from memdose_dosing.digest import digest
from memdose_dosing.words import content_words

PROMPT_VERSION = 1
_REPLY_TOKENS = 1000
_FAITHFUL = 0.6
"""The share of a merged wording's words that have to come from its members."""


class ModelJudge:
    """Implements `memdose_distill.merge.judge.Judge`, with one call for each group."""

    def __init__(self, gateway: LLMClient, paid: PaidWork, progress: Progress = SILENT) -> None:
        self._gateway, self._paid, self._progress = gateway, paid, progress
        self.stopped = ""

    def judge(self, groups: Sequence[Sequence[Advice]]) -> list[Ruling]:
        self._progress.start("Judging merges", len(groups))
        rulings = dict(
            map_unordered(
                lambda number: (number, self._judge(groups[number])),
                range(len(groups)),
                self._gateway.concurrency,
            )
        )
        return [rulings[number] for number in range(len(groups))]

    def _judge(self, group: Sequence[Advice]) -> Ruling:
        texts = [(advice.text, advice.when) for advice in group]
        settings = self._gateway.settings
        key = digest("merges", PROMPT_VERSION, settings.name, texts, *settings.key_parts)
        try:
            reply = self._paid.paid(key)
            if reply is None:
                reply = self._ask(group)
                runs = sorted({run for advice in group for run in advice.runs})
                self._paid.save_paid(key, reply, runs)
        except JobStopped as stop:
            self.stopped = str(stop)
            return Ruling(failed=self.stopped)
        except ModelError as error:
            return Ruling(failed=str(error))
        finally:
            self._progress.advance()
        return Ruling(
            tuple(merge for given in reply["merges"] if (merge := _merge(given, group))),
            tuple((first, second) for first, second in reply["conflicts"]),
        )

    def _ask(self, group: Sequence[Advice]) -> dict[str, Any]:
        if self.stopped:
            raise JobStopped(self.stopped)
        from memdose_distill.llm.dspy_adapter import run_program
        from memdose_distill.merge.judge_program import MergeJudge, Opposed, Same

        advice = "\n".join(_line(number, item) for number, item in enumerate(group))
        reply = run_program(MergeJudge(), self._gateway, _REPLY_TOKENS, advice=advice)
        merges = [item.model_dump() for item in reply["merges"] if isinstance(item, Same)]
        conflicts = [[c.first, c.second] for c in reply["conflicts"] if isinstance(c, Opposed)]
        if unreadable := sum(map(len, reply.values())) - len(merges) - len(conflicts):
            self._progress.note(f"{unreadable} of the items in a judge's reply could not be read.")
        return {"merges": merges, "conflicts": conflicts}


def _line(number: int, advice: Advice) -> str:
    when = f" (applies: {advice.when})" if advice.when else ""
    return " ".join(f"[{number}] {advice.text}{when}".split())


def _merge(given: Mapping[str, Any], group: Sequence[Advice]) -> Merge | None:
    members = tuple(sorted({n for n in given["members"] if 0 <= n < len(group)}))
    if len(members) < 2:
        return None
    text, when = given["text"].strip(), given["when"].strip()
    if _is_faithful(text, when, [group[number] for number in members]):
        return Merge(members, text, when)
    return Merge(members)


def _is_faithful(text: str, when: str, members: Sequence[Advice]) -> bool:
    """The members were grounded and the new wording was not, so it may add and drop no fact."""
    new, old = f"{text}\n{when}", "\n".join(f"{m.text}\n{m.when}" for m in members)
    words, theirs = content_words(text), content_words(old)
    return (
        text.endswith((".", "!", ")", "`"))
        and (text + when).isprintable()
        and not suspicion(new)
        and facts(new) == facts(old)
        and len(words & theirs) >= _FAITHFUL * len(words)
        and 2 * len(words) >= min(len(content_words(member.text)) for member in members) > 0
    )
