"""Both systems as one test sees them. It knows nothing of how the site is run."""

import contextlib
import copy
import secrets
import subprocess

from bridge.lab.kube_api import ApiError, KubeApi
from bridge.lab.kube_config import simulated_node
from bridge.lab.simulated_pod import EXIT_CODE, RUN_SECONDS, SIMULATED, STOP_SECONDS
from tests.support.roles import allow_spod
from tests.support.slurm_commands import SlurmCommands
from tests.support.waiting import PATIENCE, eventually

TEST_LABEL = "test.sbridge.dev/owned"
_ACCOUNTS = {"alice": "phys", "bob": "bio", "carol": "phys"}


class Cluster(KubeApi, SlurmCommands):
    """From KubeApi come get, list, patch, apply, delete and request; they default to the test's namespace."""

    def __init__(self, site):
        KubeApi.__init__(self, site.kubeconfig)
        SlurmCommands.__init__(self, site.login)
        self.release = site.release
        self.has_external_nodes = site.has_external_nodes
        self.environment = site.environment
        self.address = site.address
        self.created_kinds = set()
        self.undo = contextlib.ExitStack()
        """Callbacks put here run when the test ends."""

    def begin_test(self):
        self.namespace = self.new_namespace()
        self.forget_earlier_jobs()

    def new_namespace(self, name=None):
        name = name or f"test-{secrets.token_hex(3)}"
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        # Pods are refused until it exists, and the controller may or may not be first.
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}
        self.apply(_with_metadata(account, name))
        return name

    def create(self, objects, namespace=None):
        """Create an object or a list of them, to be removed when the test ends."""
        if isinstance(objects, list):
            return [self.create(obj, namespace) for obj in objects]
        obj = _with_metadata(objects, namespace)
        kind = f"{obj['apiVersion']}/{obj['kind']}"
        if not self.is_namespaced(kind):
            obj["metadata"].setdefault("labels", {})[TEST_LABEL] = "true"
            self.created_kinds.add(kind)
        created = super().create(obj)
        if obj["kind"] == "CustomResourceDefinition":
            self.wait_until_served(created)
        return created

    def queue(self, partition="gpu", user="alice", *, name=None, **spec):
        """Create a SlurmQueue that the test's namespace may use, and return its name."""
        name = name or f"{partition}-{user}-{secrets.token_hex(2)}".lower()
        defaults = {"namespaces": [self.namespace], "account": _ACCOUNTS.get(user, "phys")}
        spec = defaults | {"user": user, "partition": partition} | spec
        if "spod" in spec:
            allow_spod(self, spec["spod"]["namespace"])
        self.create(
            {
                "apiVersion": "sbridge.dev/v1alpha1",
                "kind": "SlurmQueue",
                "metadata": {"name": name},
                "spec": spec,
            }
        )
        return name

    def kubectl(self, *argv, stdin=""):
        command = ["kubectl", f"--namespace={self.namespace}", *map(str, argv)]
        done = subprocess.run(command, input=stdin, env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    # Pods are named by name. A look-up of a missing pod raises KeyError, which `eventually` waits out.

    def pod(self, name):
        if not (found := self.get("Pod", name)):
            raise KeyError(f"no pod {name}")
        return found

    def pods(self, prefix=""):
        """The pods whose names start with `prefix`, by name."""
        by_name = {pod["metadata"]["name"]: pod for pod in self.list("Pod")}
        return {name: pod for name, pod in by_name.items() if name.startswith(prefix)}

    def phase(self, name):
        return self.pod(name)["status"]["phase"]

    def phases(self, prefix=""):
        return [pod["status"]["phase"] for pod in self.pods(prefix).values()]

    def node_of(self, name):
        return self.pod(name)["spec"].get("nodeName")

    def condition(self, name, type="PodScheduled"):
        return {condition["type"]: condition for condition in self.pod(name)["status"]["conditions"]}[type]

    def is_stopping(self, name):
        return "deletionTimestamp" in self.pod(name)["metadata"]

    def job_id(self, name):
        return int(self.pod(name)["metadata"]["annotations"]["sbridge.dev/job-id"])

    def events(self, name=None):
        return self.list("v1/Event", fields=f"involvedObject.name={name}" if name else "")

    def logs(self, name):
        return self.request("GET", f"{self.path('Pod', name)}/log")

    def wait_for_phase(self, phase, prefix="", count=None, timeout=PATIENCE):
        """Wait until the pods with this prefix, at least one or exactly `count`, are all in `phase`."""
        __tracebackhide__ = True

        def all_in_phase():
            pods = self.pods(prefix)
            phases = {name: pod["status"]["phase"] for name, pod in pods.items()}
            assert set(phases.values()) == {phase} and count in (None, len(pods)), f"{prefix}*: {phases}"
            return pods

        return eventually(all_in_phase, timeout=timeout)

    def wait_for_message(self, name, text):
        """Wait until the pod's PodScheduled condition has `text` in it, and return the whole message."""
        __tracebackhide__ = True

        def message():
            said = self.condition(name).get("message", "")
            assert text in said, f"{name} says {said!r}"
            return said

        return eventually(message)

    # These work on simulated nodes only.

    def end_pod(self, name, exit_code=0):
        self.patch("Pod", name, {"metadata": {"annotations": {RUN_SECONDS: "0", EXIT_CODE: str(exit_code)}}})

    def let_stop(self, name):
        """End the `stop_seconds` of a pod that has been told to stop."""
        self.patch("Pod", name, {"metadata": {"annotations": {STOP_SECONDS: "0"}}})

    def add_simulated_node(self, name, **size):
        """A managed node that Slurm does not know, with `cpus`, `memory` in MiB and `gpus`."""
        return self.create(simulated_node(name, **size))

    def set_kubelet(self, node, *, alive):
        self.patch("Node", node, {"metadata": {"labels": {SIMULATED: "true" if alive else "dead"}}})

    def describe(self):
        """What a reader of a failed test wants to know."""
        lines = []
        with contextlib.suppress(ApiError):
            for name, pod in list(self.pods().items())[:40]:
                status = pod["status"]
                said = [c.get("message") for c in status.get("conditions", ())] + [status.get("message")]
                stopping = " (stopping)" if "deletionTimestamp" in pod["metadata"] else ""
                where = pod["spec"].get("nodeName", "no node")
                lines.append(f"pod {name}: {status['phase']}{stopping} on {where} {[*filter(None, said)]}")
            for event in self.events()[-30:]:
                lines.append(
                    f"event {event['involvedObject']['name']}: {event['reason']}: {event.get('message')}"
                )
        lines += [str(job) for job in self.jobs()[-40:]]
        return "\n".join([*lines, f"nodes: {self.node_states()}"])


def _with_metadata(obj, namespace):
    obj = copy.deepcopy(obj)
    if namespace:
        obj["metadata"]["namespace"] = namespace
    return obj
