"""Other projects' kinds on a real cluster: CRDs with no schema, and the stand-in operators behind them."""

from tests.support import operators
from tests.support.waiting import eventually

CRD = "apiextensions.k8s.io/v1/CustomResourceDefinition"
VOLCANO_GROUP = "scheduling.volcano.sh/v1beta1/PodGroup"
_LABEL = "test.sbridge.dev/foreign"
_INSTALLED = {"v1", "apps", "batch", "scheduling.x-k8s.io"}


def install(cluster, kind):
    """It stays until `uninstall`, since the bridge and the API server take a while over each new CRD."""
    group, version, name = kind.split("/")
    plural = f"{name.lower()}s"
    if cluster.get(CRD, f"{plural}.{group}"):
        return
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "schema": schema}
    if kind != VOLCANO_GROUP:  # as in Volcano's own CRD
        served["subresources"] = {"status": {}}
    names = {"kind": name, "plural": plural}
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "labels": {_LABEL: "true"}},
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [served]},
    }
    cluster.wait_until_served(cluster.apply(crd))


def uninstall(cluster):
    for crd in cluster.list(CRD, labels=_LABEL):
        cluster.delete(CRD, crd["metadata"]["name"])
    eventually(lambda: cluster.list(CRD, labels=_LABEL), [])


def run(cluster, manifests):
    """Create these objects and play their operators. Pods that must complete first are made to."""

    def create(manifest):
        if manifest["apiVersion"].split("/")[0] not in _INSTALLED:
            install(cluster, f"{manifest['apiVersion']}/{manifest['kind']}")
        return cluster.create(manifest)

    for step in operators.run(manifests, create):
        if isinstance(step, operators.Inqueue):
            wait_until_inqueue(cluster, step.name)
            continue
        pods = _wait(cluster, step, "Running")
        if step.phase == "Succeeded":
            for pod in pods:
                cluster.end_pod(pod["metadata"]["name"])
            _wait(cluster, step, "Succeeded")


def status(cluster, kind, name):
    return cluster.get(kind, name)["status"]


def wait_until_inqueue(cluster, name):
    # With no pod to ask for it, a new CRD is found only by the bridge's periodic discovery.
    eventually(lambda: status(cluster, VOLCANO_GROUP, name), {"phase": "Inqueue"}, timeout=30)


def _wait(cluster, step, phase):
    labels = ",".join(f"{key}={value}" for key, value in step.labels.items())

    def reached():
        pods = cluster.list("Pod", labels=labels, fields=f"status.phase={phase}")
        assert len(pods) == step.count, f"{len(pods)} pods are {phase}, and the operator waits for {step}"
        return pods

    return eventually(reached)
