import sys

import pytest

from memdose_eval.environments.own_agent.identity import command_digest


@pytest.mark.parametrize(
    ("flag", "name", "counts"),
    [
        ("--catalog", "items.yaml", True),
        ("--routes", "routes.json", True),
        ("--layout-prompt", "layout.txt", True),
        ("--log-file", "agent.md", False),
        ("--output", "answer.json", False),
        ("--state", "state.json", False),
    ],
)
def test_a_file_that_the_agent_reads_is_part_of_it_and_one_it_writes_is_not(
    tmp_path, flag, name, counts
):
    script, file = tmp_path / "agent.py", tmp_path / name
    script.write_text("")
    digests = set()
    for text in ("before", "after"):
        file.write_text(text)
        digests.add(command_digest([sys.executable, str(script), flag, str(file)]))
    assert len(digests) == 1 + counts
