"""The miners that need no model. To add one, write its folder and list it here."""

from dataclasses import replace

from memdose_distill.grounding.checks import screen
from memdose_distill.miners.protocol import Findings, NotedCorpus
from memdose_distill.progress import Progress
from memdose_dosing.extensions import installed, load

_OURS = {
    "evidence": "memdose_distill.miners.rules.mine:EvidenceMiner",
    "people": "memdose_distill.miners.people.mine:PeopleMiner",
}


def mine_without_model(corpus: NotedCorpus, progress: Progress) -> list[Findings]:
    targets = (installed("miners") | _OURS).values()
    findings = (load(target)().mine(corpus, progress) for target in targets)
    return [replace(found, lessons=list(map(screen, found.lessons))) for found in findings]
