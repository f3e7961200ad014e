"""A fresh lab, with Slurm's scheduler at its defaults, and one scheduler to be timed on it."""

import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bridge.lab.certificates import self_signed
from bridge.lab.shape import Shape
from bridge.model.names import MANAGED, QUEUE
from tests.support import eventually, pod
from tests.support.bridge_process import BridgeProcess
from tests.support.cluster import Cluster
from tests.support.lab_site import LabSite

NAMESPACE = "bench"
NODES = 200


@dataclass(frozen=True)
class Contender:
    """`command` starts another Slurm bridge in the lab, and prints a line once that is ready."""

    name: str
    scheduler: str
    annotations: dict = field(default_factory=dict)
    command: str | None = None
    lifted: bool = False

    @property
    def uses_slurm(self):
        return self.scheduler not in ("default-scheduler", "nobody")


SBRIDGE = Contender("sbridge", "sbridge", {QUEUE: "bench"})
SHIPPED = Contender("kube-scheduler", "default-scheduler")
LIFTED = Contender("kube-scheduler, rate limit lifted", "default-scheduler", lifted=True)
BARE = Contender("no scheduler", "nobody")  # the load generator binds each pod that it has created


@dataclass
class Arena:
    contender: Contender
    lab: LabSite
    cluster: Cluster
    bridge: BridgeProcess | None

    def pod(self, name, *, annotations=None, **arguments):
        annotations = self.contender.annotations | (annotations or {})
        body = pod(name, annotations=annotations, schedulerName=self.contender.scheduler, **arguments)
        if not self.contender.uses_slurm:
            body["spec"]["tolerations"] = [{"key": MANAGED, "operator": "Exists"}]
        return body

    def gang(self, name, size, **arguments):
        """A coscheduling PodGroup and its pods. To kube-scheduler they are just pods."""
        group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": name}}
        labels = {"scheduling.x-k8s.io/pod-group": name}
        pods = [self.pod(f"{name}-{rank}", labels=labels, **arguments) for rank in range(size)]
        return [group | {"spec": {"minMember": size}}, *pods] if self.contender.uses_slurm else pods


@contextmanager
def arena(contender=SBRIDGE, nodes=NODES, *, slurm_conf="", simulate_kubelet=False):
    """By default the simulated nodes have no kubelet, so that only scheduling takes the machine's time."""
    with ExitStack() as stack:
        lab = LabSite(Shape.release)
        lab.shape = Shape(simulated=nodes, simulate_kubelet=simulate_kubelet, extra_slurm_conf=slurm_conf)
        stack.callback(lab.close)
        lab.replace()
        cluster = Cluster(lab)
        cluster.namespace = cluster.new_namespace(NAMESPACE)
        cluster.forget_earlier_jobs()
        bridge = None
        if contender.lifted:
            lab.lift_scheduler_rate_limit()
        if contender.scheduler != "default-scheduler":
            lab.stop("kube-scheduler")
        if contender.command:
            stack.enter_context(_other_bridge(contender.command))
        elif contender.uses_slurm:
            cluster.queue(name="bench", allowedQos=["low"])
            bridge = stack.enter_context(_bridge(lab))
            eventually(lambda: all(node["spec"].get("taints") for node in cluster.list("Node")), timeout=300)
        yield Arena(contender, lab, cluster, bridge)


@contextmanager
def _bridge(lab):
    with tempfile.TemporaryDirectory() as directory:
        certificate, key = self_signed(Path(directory, "tls"), lab.address)
        settings = {"SBRIDGE_TLS_CERT_FILE": certificate, "SBRIDGE_TLS_KEY_FILE": key}
        settings["SBRIDGE_ADMISSION_URL"] = f"https://{lab.address}:8443"
        bridge = BridgeProcess(lab, Path(directory))
        try:
            bridge.begin_test(None, settings)
            yield bridge
        except BaseException:
            print(bridge.log[-3000:], file=sys.stderr)
            raise
        finally:
            bridge.stop()


@contextmanager
def _other_bridge(command):
    with subprocess.Popen(shlex.split(command), stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            if not process.stdout.readline():
                raise SystemExit(f"{command} ended before it was ready")
            yield
        finally:
            os.killpg(process.pid, 9)
