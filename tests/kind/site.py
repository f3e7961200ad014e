"""What compose/up starts, as a site for tests, with the simulated GPU nodes that shared tests expect."""

import json
import os
import subprocess
import sys
import threading
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import yaml
from testcontainers.compose import DockerCompose

from bridge.lab.host import LOGS, RUN, write
from bridge.lab.kube_api import KubeApi
from bridge.lab.kube_config import simulated_node
from bridge.lab.shape import Shape
from tests.kind import downloads, engine, images
from tests.support import eventually, sweep
from tests.support.bridge_process import CHECKOUT
from tests.support.cluster import Cluster
from tests.support.roles import NAMESPACE

WORKERS = ["sbridge-worker", "sbridge-worker2"]
_SIMULATED = [node.name for node in Shape().nodes if node.partition == "gpu"]


class KindSite(ExitStack):
    kubeconfig = RUN / "token-kubeconfig"
    address = engine.ADDRESS
    release = Shape.release
    has_external_nodes = True
    generation = 0

    def open(self):
        downloads.fill(images.DATA, lambda _: None)
        self.environment = self.enter_context(engine.engine(images.DATA)) | images.BASES
        self.environment["KIND_CONFIG"] = str(RUN / "kind.json")
        self.enter_context(mock.patch.dict(os.environ, self.environment, clear=True))
        write(RUN / "kind.json", json.dumps(images.kind_config()))
        images.assemble()
        self.run("compose/up", "images")
        self.callback(self.run, "compose/down")
        self.callback(self._keep_logs)
        slurm = DockerCompose(CHECKOUT / "compose")
        slurm.start()
        self._slurmctld = slurm.get_container("slurmctld").Name
        self.run("compose/up")
        self._write_kubeconfig()
        self._add_simulated_nodes()

    def run(self, *argv, seconds=400):
        """`timeout` ends a script's children too."""
        done = subprocess.run(["timeout", str(seconds), *argv], cwd=CHECKOUT, capture_output=True, text=True)
        assert done.returncode == 0, f"{argv} failed:\n{done.stdout[-3000:]}\n{done.stderr[-6000:]}"
        return done.stdout

    def helm(self, *argv):
        return self.run("helm", f"--namespace={NAMESPACE}", *argv)

    def login(self, user="root", node=None):
        return ["docker", "exec", "--interactive", f"--user={user}", self._slurmctld]

    def tidy(self, cluster):
        for namespace in cluster.list("Namespace", labels=sweep.TEST_LABEL, fields="status.phase=Active"):
            cluster.delete("Namespace", namespace["metadata"]["name"])
            cluster.delete("Pod", None, namespace["metadata"]["name"], grace=0)
        for queue in cluster.list("SlurmQueue", labels=sweep.TEST_LABEL):
            cluster.delete("SlurmQueue", queue["metadata"]["name"])
        sweep.end_jobs(cluster)

    def _write_kubeconfig(self):
        """The tests' client takes a token."""
        self.run("kubectl", "create", "serviceaccount", "tests")
        admin = ("--clusterrole=cluster-admin", "--serviceaccount=default:tests")
        self.run("kubectl", "create", "clusterrolebinding", "tests", *admin)
        config = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
        config["users"][0]["user"] = {"token": self.run("kubectl", "create", "token", "tests").strip()}
        write(self.kubeconfig, json.dumps(config), 0o600)

    def _add_simulated_nodes(self):
        cluster, api = Cluster(self), KubeApi(self.kubeconfig, "kube-node-lease")
        cluster.slurm("scontrol", "create", "PartitionName=gpu")
        for name in _SIMULATED:
            node = simulated_node(name)
            node["metadata"]["labels"]["sbridge.dev/partition"] = "gpu"
            api.create(node)
        kubelet = self.enter_context(
            subprocess.Popen([sys.executable, "-m", "bridge.lab.kubelet", self.kubeconfig], cwd=CHECKOUT)
        )
        self.callback(kubelet.kill)
        stop = threading.Event()
        heart = threading.Thread(target=_send_heartbeats, args=(api, stop))
        heart.start()
        self.callback(heart.join)
        self.callback(stop.set)
        eventually(cluster.node_states, dict.fromkeys(WORKERS + _SIMULATED, "idle"), timeout=60)

    def _keep_logs(self):
        script = f"""
            docker compose --file compose/compose.yaml logs >{LOGS}/compose.log
            kubectl --context kind-sbridge get pods,events --all-namespaces --output wide >{LOGS}/kind.log
            kubectl --context kind-sbridge logs -n {NAMESPACE} -l app.kubernetes.io/name=sbridge \\
                --prefix --tail=-1 >{LOGS}/chart.log
        """
        subprocess.run(["sh", "-c", script], cwd=CHECKOUT, capture_output=True, timeout=60)


def _send_heartbeats(api, stop):
    """Without them, the node controller would take simulated nodes for dead."""
    while not stop.wait(5):
        for name in _SIMULATED:
            spec = {"renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"}
            lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}}
            api.apply(lease | {"spec": spec})
