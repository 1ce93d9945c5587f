"""A real Ray cluster of two nodes, on loopback."""

import json
import shlex
import sys
import threading

import psutil
import pytest

from tests.support.model_server import Scripted, ScriptedServer
from tests.support.scripted_solver import MODEL, solve

pytestmark = pytest.mark.slow

# The second keeps Ray on 127.0.0.1, where it would otherwise look for the machine's own address.
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
RUN = "run", "--env", "practice", "--split", "train", "--model", MODEL, "--json"


@pytest.fixture
def cli(cli_process):
    """Ray's client installs signal handlers, and keeps state, for the life of its process."""
    return cli_process


@pytest.fixture(scope="module")
def address():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in QUIET.items():
            patch.setenv(name, value)
        from ray.cluster_utils import Cluster

        # Even with usage reporting off, that process asks cloud metadata addresses where it runs.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 100 * 2**20}
        cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
        cluster.add_node(**node)
        yield cluster.address
        cluster.shutdown()


def actors():
    children = psutil.Process().children(recursive=True)
    return [p for p in children if p.is_running() and "ray::Node" in " ".join(p.cmdline())]


def test_episodes_run_on_both_nodes_and_a_workers_death_costs_a_retry(cli, practice, address):
    both, seen = threading.Barrier(2, lambda: (seen.extend(actors()), seen[0].kill())), []

    def reply(request):
        if not seen:
            both.wait(300)
        return solve(request)

    with ScriptedServer(reply) as server:
        reach = "--api-base", server.url, "--ray", address, "--concurrency", 2
        done = cli(*RUN, "--limit", 1, *reach)

    assert len(seen) == 2
    assert (done.json["tgc"], done.json["episodes"], done.json["errors"]) == (100, 3, 0)
    assert "trying again" in done.err
    assert len(server.requests) == 3


def test_the_budget_holds_across_nodes(cli, practice, address):
    usage = {"prompt_tokens": 900, "completion_tokens": 100, "total_tokens": 1000}
    with ScriptedServer(lambda request: Scripted(solve(request), usage=usage)) as server:
        money = "--price", "1000,1000", "--budget", 8  # a dollar a call
        done = cli(*RUN, *money, "--api-base", server.url, "--ray", address, code=1)

    assert "budget" in done.err.lower()
    assert 0 < len(server.requests) <= 8


def test_an_own_agent_runs_on_the_nodes(cli, address, tmp_path):
    (tmp_path / "agent.py").write_text(
        "import os, time\n"
        "open(f'parent-{os.getppid()}', 'w').close()\n"
        "while sum(name.startswith('parent-') for name in os.listdir()) < 2: time.sleep(0.05)\n"
        "print('{\"success\": true}')"
    )
    tasks = [json.dumps({"id": n, "instruction": "Wait."}) for n in range(4)]
    (tmp_path / "tasks.jsonl").write_text("\n".join(tasks))
    own = "--tasks", "tasks.jsonl", "--command", shlex.join([sys.executable, "agent.py"])

    done = cli("run", "--env", "command", *own, "--split", "dev", "--model", "m", "--ray", address)

    assert "100.0" in done.out
    assert len(list(tmp_path.glob("parent-*"))) == 2


def test_an_address_where_no_cluster_is_gets_one_line(cli, practice):
    with ScriptedServer() as server:
        closed = server.url.split("/")[2]
    [line] = cli(*RUN, "--ray", closed, "--api-base", server.url, code=2).err.splitlines()
    assert "ray start --head" in line
