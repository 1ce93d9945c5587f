"""The miners that need no model: the built-in ones, and those of installed packages."""

from dataclasses import replace

from memdose_distill.grounding.ground import screen
from memdose_distill.miners.protocol import Corpus, Findings
from memdose_distill.progress import Progress
from memdose_dosing.extensions import installed, load

BUILT_IN = {
    "evidence": "memdose_distill.miners.rules.miner:RuleMiner",
    "people": "memdose_distill.miners.people.mine:PeopleMiner",
    "names": "memdose_distill.miners.wrong_names:WrongNameMiner",
}


def mine_without_model(corpus: Corpus, progress: Progress) -> list[Findings]:
    """Run every miner, and hold for review each lesson whose words may be unsafe in a prompt."""
    targets = (installed("miners") | BUILT_IN).values()
    findings = (load(target)().mine(corpus, progress) for target in targets)
    return [replace(found, lessons=list(map(screen, found.lessons))) for found in findings]
