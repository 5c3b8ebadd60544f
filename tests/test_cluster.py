"""Sweeps on real Ray clusters, all on loopback."""

import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from time import sleep

import psutil
import pytest
from commands import COMMAND
from test_sweep import project

import effprobe
from effprobe.sweep.parts import Parts

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sets CPU affinities")

os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """A head with no CPUs, to which a test adds nodes. Each has a timing lock of its own."""
    import ray
    from ray.cluster_utils import Cluster

    small = {"object_store_memory": 80e6, "node_ip_address": "127.0.0.1"}
    made = Cluster(True, head_node_args={"num_cpus": 0, "include_dashboard": False, **small})

    def add_node():
        monkeypatch.setenv("EFFPROBE_LOCK", str(tmp_path / f"node{len(made.worker_nodes)}"))
        return made.add_node(num_cpus=2, **small)

    yield made, add_node
    ray.shutdown()
    made.shutdown()


def test_a_lost_nodes_work_is_done_again_and_no_timings_overlap_on_a_node(cluster, tmp_path):
    made, add_node = cluster
    doomed, _ = add_node(), add_node()
    sweep, out = project(tmp_path, 6), tmp_path / "out"
    sweep.write_text(sweep.read_text().replace("together = 2", "together = 1"))

    def parts():
        return [Parts.read(path) for path in out.glob("parts/*.json")]

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(effprobe.run, sweep, out=out, ray=made.address)
        while not running.done() and doomed.node_id not in {part.node for part in parts()}:
            sleep(0.1)
        sleep(1)  # it is now in the middle of its next unit
        made.remove_node(doomed, allow_graceful=False)
        result = running.result()
    assert result.verdict == "pass" and result.frame().latency_ms.notna().sum() == 7
    assert len(parts()) == 6 and len({part.node for part in parts()}) == 2
    ordered = sorted(parts(), key=lambda part: (part.node, part.result.started))
    for one, other in itertools.pairwise(ordered):
        ended = one.result.started + timedelta(seconds=one.result.wall_s)
        assert one.node != other.node or ended <= other.result.started


@pytest.mark.skipif(psutil.cpu_count() < 2, reason="needs two kinds of node")
def test_each_kind_of_hardware_runs_everything_for_a_report_across_machines(cluster, tmp_path):
    made, add_node = cluster
    add_node()
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        add_node()
    finally:
        os.sched_setaffinity(0, cores)
    result = effprobe.run(
        project(tmp_path, 1, "each-hardware = true"), out=tmp_path / "out", ray=made.address
    )
    both, *each = result.outcomes
    assert [run.machine.cpu_count for run in both.result.runs] == [1, len(cores)]
    assert [outcome.folder for outcome in each] == ["all/machine-1", "all/machine-2"]
    assert (tmp_path / "out/all/report.html").exists() and len(result.frame()) == 4


def test_a_local_cluster_listens_on_loopback_alone_and_gets_the_users_code(tmp_path):
    (tmp_path / "width.py").write_text("WIDTH = 24\n")
    (tmp_path / "net.py").write_text(
        "import torch\nfrom width import WIDTH\n"
        "def make():\n    return torch.nn.Linear(WIDTH, 1), torch.ones(1, WIDTH)\n"
    )
    (tmp_path / "a.toml").write_text('models = ["net.py:make"]\nbackend = "torch"\n')
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    words, addresses = (
        ["run", tmp_path / "a.toml", "--ray", "local", "--out", tmp_path / "out"],
        set(),
    )
    with psutil.Popen([*COMMAND, *words], env=environment, stderr=subprocess.PIPE) as process:
        while process.poll() is None:
            own = {each.pid for each in (process, *process.children(recursive=True))}
            sockets = psutil.net_connections()
            addresses |= {x.laddr.ip for x in sockets if x.pid in own and x.status == "LISTEN"}
            sleep(0.5)
        assert process.returncode == 0, process.stderr.read()
    assert effprobe.load(tmp_path / "out/compare").rows[0].cost.params == 25
    assert addresses and addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
