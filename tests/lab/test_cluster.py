"""The lab's two systems work, and agree on their nodes."""

import os
import shlex
import socket
import subprocess

import pytest

from bridge.model.units import MIB, quantity
from tests.support import eventually, pod
from tests.support.bridge_process import CHECKOUT, SBRIDGE


def lab_exec(*argv, cwd=CHECKOUT):
    environment = {"PATH": os.defpath, "PYTHONPATH": str(CHECKOUT)}
    environment |= {name: value for name, value in os.environ.items() if name.startswith("SBRIDGE_LAB_")}
    command = [*SBRIDGE, "lab", "exec", *argv]
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def test_slurm_and_kubernetes_agree_on_every_node(cluster):
    nodes = {node["metadata"]["name"]: node for node in cluster.list("Node")}
    assert cluster.node_states() == dict.fromkeys(nodes, "idle")
    for name, node in nodes.items():
        room, known = node["status"]["allocatable"], cluster.show("node", name)
        assert node["metadata"]["labels"]["sbridge.dev/managed"] == "true"
        assert int(known["CPUTot"]) == quantity(room["cpu"])
        assert int(known["RealMemory"]) * MIB == quantity(room["memory"])
        assert known["Gres"] == ("gpu:8" if room.get("nvidia.com/gpu") == "8" else "(null)")
        is_external = cluster.has_external_nodes and name.startswith(("ext", "sim"))
        assert ("EXTERNAL" in known["State"]) == is_external


def test_real_containers_reach_each_other_across_nodes(cluster):
    cluster.create(pod("server", nodeName="node1", script="echo hello >/tmp/index.html; httpd -f -h /tmp"))
    address = eventually(lambda: cluster.pod("server")["status"]["podIP"])
    fetch = f"until wget -qO- {address} 2>/dev/null; do sleep 0.1; done"
    cluster.create(pod("client", nodeName="node2", script=fetch))
    cluster.wait_for_phase("Succeeded", "client")
    assert cluster.logs("client") == "hello\n"


def test_batch_jobs_run_on_their_nodes_and_are_accounted(cluster):
    job = cluster.sbatch(
        "srun sh -c 'echo $(hostname) $CUDA_VISIBLE_DEVICES'", "-phybrid", "-N2", "--gres=gpu:2"
    )
    homeless = cluster.sbatch("test ! -e $HOME", "--output=/dev/null", user="carol")
    eventually(lambda: [row["State"] for row in cluster.sacct()], ["COMPLETED", "COMPLETED"])
    assert sorted(cluster.slurm("cat", f"slurm-{job}.out", user="alice").splitlines()) == [
        "hyb1 0,1",
        "hyb2 0,1",
    ]
    assert (cluster.sacct(job)["Account"], cluster.job(job).tres["gres/gpu"]) == ("phys", "4")
    assert cluster.job(homeless).user == "carol"


def test_the_helper_python_finds_libslurm(cluster):
    python = shlex.split(cluster.environment["SBRIDGE_SLURM_HELPER_PYTHON"])
    code = "import ctypes; print(ctypes.CDLL('libslurm.so').slurm_api_version() >> 16)"
    major = subprocess.run([*python, "-c", code], capture_output=True, text=True, check=True).stdout
    assert int(major) == {"26.05": 45, "24.11": 42}[cluster.release]


@pytest.mark.one_release
def test_there_is_no_route_out(lab):
    for name in ("etcd", *(node.name for node in lab.shape.hosts)):
        network = lab.sandbox.process(name).directory / "net"
        routes = [line.split() for line in (network / "route").read_text().splitlines()[1:]]
        destinations = {socket.inet_ntoa(bytes.fromhex(route[1])[::-1]) for route in routes}
        assert destinations and all(to.startswith(("10.77.", "10.244.")) for to in destinations)
    links = subprocess.run(["ip", "-brief", "link"], capture_output=True, text=True).stdout.splitlines()
    wired = {line.split()[0].partition("@")[0] for line in links if " DOWN " not in line}
    assert wired == {"lo", "br0", *(node.name for node in lab.shape.hosts)}


@pytest.mark.one_release
def test_exec_offers_both_systems_and_passes_on_the_exit_status(cluster, tmp_path):
    (tmp_path / "job.sh").write_text("#!/bin/sh\nhostname\n")
    script = "kubectl get node sim1 -o name; sbatch --quiet -w node2 -o out job.sh; exit 7"
    done = lab_exec("--", "sh", "-c", script, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (7, "node/sim1\n", "")
    eventually(lambda: [file.read_text() for file in tmp_path.glob("out")], ["node2\n"])


@pytest.mark.one_release
def test_exec_as_a_user(cluster):
    done = lab_exec(
        "--user", "bob", "--", "sh", "-c", "id -un; kubectl get node sim1 -o name; sbatch --wrap id"
    )
    assert done.stdout.splitlines()[:2] == ["bob", "node/sim1"], done.stderr
    eventually(lambda: [(job.user, job.state) for job in cluster.jobs()], [("bob", "COMPLETED")])


@pytest.mark.one_release
@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["--user", "nobody-here", "id"], "no user nobody-here"),
        (["no-such-program"], "cannot run no-such-program"),
    ],
)
def test_exec_names_a_mistake(lab, argv, message):
    done = lab_exec(*argv)
    assert done.returncode == 1
    assert message in done.stderr and done.stderr.count("\n") == 1
