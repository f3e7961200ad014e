"""A lab leaves the machine as it found it. These start a lab of their own, with its own state directory."""

import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from bridge.lab.machines import KUBELET_SYSCTLS
from tests.support import eventually
from tests.support.bridge_process import CHECKOUT, SBRIDGE

pytestmark = pytest.mark.one_release


class OwnLab:
    def __init__(self, state):
        self.state = state
        self.environment = os.environ | {"SBRIDGE_LAB_STATE": str(state), "PYTHONPATH": str(CHECKOUT)}

    def run(self, *argv):
        return subprocess.run([*SBRIDGE, "lab", *argv], env=self.environment, capture_output=True, text=True)

    def start_until(self, message):
        command = [*SBRIDGE, "lab", "up"]
        up = subprocess.Popen(
            command, env=self.environment, stderr=subprocess.PIPE, text=True, process_group=0
        )
        assert any(message in line for line in up.stderr)
        return up

    def namespaces(self):
        pid = (self.state / "run/init.pid").read_text().split()[0]
        return {str(Path(f"/proc/{pid}/ns/{kind}").readlink()) for kind in ("pid", "net", "mnt")}


@pytest.fixture
def own_lab(tmp_path):
    own = OwnLab(tmp_path / "a lab")
    yield own
    own.run("down")


def machine_state():
    sysctls = [*KUBELET_SYSCTLS, "kernel/hostname", "net/ipv4/ip_forward"]
    return {
        "mounts": Path("/proc/self/mounts").read_text(),
        "links": [line.split(":")[0] for line in Path("/proc/self/net/dev").read_text().splitlines()],
        "cgroups": {
            top for top, _, _ in os.walk("/sys/fs/cgroup") if Path(top).name.startswith("sbridge-lab")
        },
        "sysctls": {name: Path("/proc/sys", name).read_text() for name in sysctls},
    }


def processes_in(namespaces):
    listed = subprocess.run("ls -l /proc/[0-9]*/ns/", shell=True, capture_output=True, text=True).stdout
    return [line for line in listed.splitlines() if line.endswith(tuple(namespaces))]


def assert_nothing_is_left(own_lab, namespaces, before):
    eventually(lambda: processes_in(namespaces), [], timeout=5)
    assert machine_state() == before
    assert not (own_lab.state / "run").exists()


def test_down_leaves_nothing_even_of_running_pods_and_jobs(own_lab):
    before = machine_state()
    up = own_lab.run("up", "--simulated", "0")
    assert up.returncode == 0, up.stderr
    assert "already up" in own_lab.run("up").stderr
    work = """
        sbatch --output=/dev/null --wrap 'sleep 999'
        kubectl run sleeper --image=localhost/busybox:1
        kubectl wait --for=condition=Ready pod/sleeper
    """
    started = own_lab.run("exec", "--", "sh", "-ec", work)
    assert started.returncode == 0, started.stderr
    namespaces = own_lab.namespaces()
    assert processes_in(namespaces) and machine_state()["cgroups"] > before["cgroups"]

    assert own_lab.run("down").returncode == 0

    assert_nothing_is_left(own_lab, namespaces, before)
    assert "no lab is up" in own_lab.run("exec", "true").stderr


@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name
)
def test_an_interrupted_start_leaves_nothing(own_lab, number):
    before = machine_state()
    with own_lab.start_until("nodes") as up:
        namespaces = own_lab.namespaces()
        os.killpg(up.pid, number)
        assert "Traceback" not in up.stderr.read()
    if number == signal.SIGKILL:
        own_lab.run("down")
    else:
        assert up.returncode == 130
    assert_nothing_is_left(own_lab, namespaces, before)


def test_a_bad_slurm_conf_line_is_named_and_leaves_nothing(own_lab):
    before = machine_state()
    up = own_lab.run("up", "--slurm-conf", "NoSuchKey=1")
    assert up.returncode == 1
    assert "NoSuchKey" in up.stderr.splitlines()[-1]
    assert machine_state() == before


def test_the_demo_runs_from_a_wheel_and_cleans_up(own_lab, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={tmp_path}"]
    subprocess.run(build, cwd=CHECKOUT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
    environment = own_lab.environment | {"PYTHONPATH": str(tmp_path / "installed")}
    before = machine_state()

    demo = subprocess.run([*SBRIDGE, "demo"], cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert "hello from hello-0" in demo.stdout
    ledger = [line.split() for line in demo.stdout.partition("$ sacct")[2].splitlines()[3:]]
    assert sorted((row[2], row[4], row[5]) for row in ledger) == [
        ("alice", "high", "COMPLETED"),
        ("alice", "normal", "COMPLETED"),
        ("alice", "normal", "COMPLETED"),
        ("bob", "low", "PREEMPTED"),
        ("bob", "normal", "COMPLETED"),
    ]
    assert machine_state() == before
    assert not (own_lab.state / "run").exists()


@pytest.mark.parametrize("verb", ["lab up", "lab exec true", "lab down", "demo"])
def test_without_root_it_says_what_to_do(verb):
    # It keeps the right to read, because the checkout may be closed to other users.
    nobody = ["setpriv", "--reuid=65534", "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    done = subprocess.run([*nobody, *SBRIDGE, *verb.split()], cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 1
    assert (
        done.stderr
        == "error: the lab needs root to create namespaces and cgroups: run this command with sudo\n"
    )
