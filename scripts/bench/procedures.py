"""Does retrieved advice name the calls that a request needs? BFCL's reference solutions.

The train references are mined as passing runs. Needs `memdose bfcl setup`.
"""

import argparse
import tempfile
from dataclasses import replace

from distill.actions.mine import mine
from distill.actions.pack import pack_library
from distill.library.store import Store
from distill.run import Run, Step
from memdose_eval.environments.bfcl import engine
from memdose_eval.environments.bfcl.dataset import cases


def reference_run(case) -> Run:
    steps = []
    with engine.worker(case.entry, [tool.name for tool in case.tools]) as worker:
        for request, calls in zip(case.requests, case.reference, strict=True):
            steps.append(Step("user", request))
            steps += (replace(case.step(c), text=worker.execute(c, "reference")) for c in calls)
    id = case.entry["id"]
    return Run(id=id, task_id=id, scenario=id, task=steps[0].text, steps=(*steps,), success=True)


def main(dose: str) -> None:
    with tempfile.TemporaryDirectory() as folder, Store.open(folder, create=True) as store:
        mine(store, map(reference_run, cases("train")))
        pack = pack_library(store)
        tools = {g.id: {tool for tool in g.tools if tool in g.text} for g in pack.guidelines}
        several, single = [], []
        for case in cases("dev"):
            for request, calls in zip(case.requests, case.reference, strict=True):
                needed = {case.step(call).tool for call in calls}
                named = set().union(
                    *(tools[id] for id in pack.select(request, dose=dose).retrieved)
                )
                (several if len(needed) > 1 else single).append((needed, named))
    whole = sum(needed <= named for needed, named in several)
    right, said = sum(len(a & b) for a, b in several), sum(len(named) for _, named in several)
    print(f"{len(tools)} guidelines; {len(several)} dev requests need several tools.")
    print(f"All of them are named for {whole} ({whole / len(several):.0%}).")
    print(f"Of {said} tools named, {right} are needed ({right / max(said, 1):.0%}).")
    astray = sum(not named <= needed for needed, named in single)
    print(f"Of {len(single)} other requests, {astray} are told of a tool that they do not need.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dose", default="curated:core=0")
    main(parser.parse_args().dose)
