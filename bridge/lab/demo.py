"""A tour of the bridge: a gang beside a batch job, a preemption, and the ledger."""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import urllib3

from bridge.lab import lifecycle
from bridge.lab.host import LOGS, LabError, Progress, last_lines, run, wait_for
from bridge.lab.kube_api import KubeApi, Object
from bridge.lab.kube_config import KUBECONFIG
from bridge.lab.running import Lab
from bridge.lab.shape import BUSYBOX, Shape
from bridge.lab.simulated_pod import RUN_SECONDS

_LISTEN = "127.0.0.1:8080"
_LOG = LOGS / "sbridge.log"
_POD_COLUMNS = (
    r"POD:metadata.name,PHASE:status.phase,NODE:spec.nodeName,JOB:metadata.annotations.sbridge\.dev/job-id"
)
_EVENT_COLUMNS = "--output=custom-columns=POD:involvedObject.name,REASON:reason,MESSAGE:message"
_GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
# It outlasts the `kubectl exec` that tells it to end, which would otherwise be killed and report a failure.
_UNTIL_TOLD = """\
trap 'exit 143' TERM
echo hello from $(hostname)
until [ -e /tmp/done ]; do sleep 0.2; done
while pidof touch >/dev/null; do sleep 0.1; done
"""


def run_demo(release: str, progress: Progress) -> None:
    with lifecycle.interruptible():
        lab = lifecycle.up(Shape(release), progress)
        try:
            progress("Starting the bridge")
            with lab.sandbox.network(), _serving(lab):
                tour = Tour(lab)
                tour.run_gangs_beside_a_batch_job()
                tour.preempt_a_gang()
                tour.show_the_ledger()
        finally:
            lifecycle.down()
    progress("Done, and the lab is gone. To try it yourself: sbridge lab up")


@contextmanager
def _serving(lab: Lab) -> Iterator[None]:
    def is_ready() -> bool:
        if bridge.poll() is not None:
            raise LabError(f"the bridge has exited: {last_lines(_LOG.read_text())} (see {_LOG})")
        try:
            return urllib3.request("GET", f"http://{_LISTEN}/readyz", retries=False, timeout=5).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    # Settings meant for a real site must not reach this bridge.
    inherited = {
        k: v for k, v in os.environ.items() if not k.startswith(("SBRIDGE_", "SLURM_", "KUBERNETES_"))
    }
    with _LOG.open("w") as log:
        bridge = subprocess.Popen(
            ["setpriv", "--pdeathsig=KILL", sys.executable, "-m", "bridge", "serve"],
            env=inherited | lab.environment | {"SBRIDGE_LISTEN": _LISTEN},
            stdout=log,
            stderr=log,
        )
    try:
        wait_for("the bridge", is_ready)
        yield
    finally:
        bridge.kill()
        bridge.wait()


class Tour:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._api = KubeApi(KUBECONFIG)
        self._whole_node = {"cpu": lab.shape.real_nodes[0].cpus}

    def run_gangs_beside_a_batch_job(self) -> None:
        _heading(
            "1. Beside Bob's batch job, Alice runs a gang of real containers and a gang on simulated GPUs"
        )
        wait_for_go = "--wrap=until [ -e go ]; do sleep 0.2; done"
        batch = self._lab.slurm(
            "sbatch", "--parsable", "--job-name=simulation", wait_for_go, user="bob"
        ).strip()
        self._queue("physics", "alice", "phys", "cpu")
        self._queue("physics-gpu", "alice", "phys", "gpu")
        self._gang("hello", "physics", {"cpu": 1})
        self._gang("train", "physics-gpu", {"cpu": 16, "nvidia.com/gpu": 8})
        self._wait_for_phase("Running", "hello", "train")
        wait_for("the batch job", lambda: "RUNNING" in self._lab.slurm("squeue", f"--job={batch}", "-o%T"))
        self._show_both_sides()
        self._show("kubectl", "logs", "hello-0")
        self._lab.slurm("touch", "go", user="bob")
        self._run("kubectl", "annotate", "pods", "train-0", "train-1", f"{RUN_SECONDS}=0")
        self._finish("hello")

    def preempt_a_gang(self) -> None:
        _heading("2. Bob's gang fills the partition, with QoS low")
        self._queue("scavenger", "bob", "bio", "cpu", qos="low")
        self._gang("filler", "scavenger", self._whole_node)
        self._wait_for_phase("Running", "filler")
        self._show_both_sides()

        _heading("3. Alice's gang arrives with QoS high, and Slurm preempts Bob's")
        self._queue("urgent", "alice", "phys", "cpu", qos="high")
        self._gang("deadline", "urgent", self._whole_node)
        self._wait_for_phase("Running", "deadline")
        self._show_both_sides()
        self._show(
            "kubectl", "get", "events", "--field-selector=involvedObject.name=filler-0", _EVENT_COLUMNS
        )
        self._finish("deadline")

    def show_the_ledger(self) -> None:
        _heading("4. Slurm's accounting has every gang and batch job")
        sacct = ("sacct", "--allusers", "--allocations")

        def states() -> list[str]:
            return sorted(self._lab.slurm(*sacct, "--noheader", "--parsable2", "--format=State").split())

        wait_for("accounting to show the outcomes", lambda: states() == ["COMPLETED"] * 4 + ["PREEMPTED"])
        self._show(*sacct, "--format=JobID%-5,JobName%-25,User%-5,Account%-7,QOS%-6,State%-9,AllocTRES%-48")

    def _queue(self, name: str, user: str, account: str, partition: str, **more: str) -> None:
        spec = {"namespaces": ["default"], "user": user, "account": account, "partition": partition, **more}
        self._create("sbridge.dev/v1alpha1", "SlurmQueue", {"name": name}, spec)

    def _gang(self, name: str, queue: str, size: dict[str, int]) -> None:
        self._create("scheduling.x-k8s.io/v1alpha1", "PodGroup", {"name": name}, {"minMember": 2})
        container = {
            "name": "main",
            "image": BUSYBOX,
            "command": ["sh", "-c", _UNTIL_TOLD],
            "resources": {"limits": {**size, "memory": "100Mi"}},
        }
        for rank in range(2):
            metadata = {
                "name": f"{name}-{rank}",
                "labels": {_GROUP_LABEL: name},
                "annotations": {"sbridge.dev/queue": queue},
            }
            spec = {"schedulerName": "sbridge", "restartPolicy": "Never", "containers": [container]}
            self._create("v1", "Pod", metadata, spec)

    def _create(self, version: str, kind: str, metadata: Object, spec: Object) -> None:
        self._api.create({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})
        print(f"{kind.lower()}/{metadata['name']} created", flush=True)

    def _finish(self, gang: str) -> None:
        """Tell the containers that their work is done. They exit with status 0."""
        for rank in range(2):
            self._run("kubectl", "exec", f"{gang}-{rank}", "--", "touch", "/tmp/done")
        self._wait_for_phase("Succeeded", gang)

    def _wait_for_phase(self, phase: str, *gangs: str) -> None:
        def phases() -> list[str]:
            pods = self._api.list("Pod", labels=f"{_GROUP_LABEL} in ({','.join(gangs)})")
            return [pod["status"]["phase"] for pod in pods]

        wait_for(f"{' and '.join(gangs)} to be {phase}", lambda: phases() == [phase] * 2 * len(gangs))

    def _show_both_sides(self) -> None:
        self._show("kubectl", "get", "pods", f"--output=custom-columns={_POD_COLUMNS}")
        self._show("squeue", "--format=%5i %25j %6u %7a %6q %9P %10T %4C %N")

    def _show(self, *argv: str) -> None:
        typed = shlex.join(word for word in argv if not word.startswith("--"))
        print(f"\n$ {typed}\n{self._run(*argv)}", end="", flush=True)

    def _run(self, *argv: str) -> str:
        return run(*argv, env=self._lab.environment)


def _heading(text: str) -> None:
    print(f"\n{text}\n{'-' * len(text)}", flush=True)
