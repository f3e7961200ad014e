"""Builders of Kubernetes objects, as plain dicts."""

from bridge.lab.shape import BUSYBOX
from bridge.lab.simulated_pod import EXIT_CODE, RUN_SECONDS, STOP_SECONDS

POD_GROUP = "scheduling.x-k8s.io/v1alpha1/PodGroup"


def pod(
    name,
    queue=None,
    *,
    cpu=1,
    memory="100Mi",
    gpus=0,
    run_seconds=None,
    exit_code=None,
    stop_seconds=None,
    script=None,
    options=None,
    annotations=None,
    labels=None,
    **spec,
):
    """A pod that behaves the same on real and simulated nodes, unless it has a `script` of its own.

    It runs until stopped, or for `run_seconds` and then exits with `exit_code`. Told to stop, it takes
    `stop_seconds` and exits with `exit_code`, by default 143. `options={"qos": "high"}` are the bridge's
    annotations. Other keywords, such as `nodeName`, go into the spec. `cpu=None` requests none.
    """
    options = ({"queue": queue} if queue else {}) | (options or {})
    behaviour = {RUN_SECONDS: run_seconds, EXIT_CODE: exit_code, STOP_SECONDS: stop_seconds}
    annotations = (
        {f"sbridge.dev/{key}": value for key, value in options.items()} | behaviour | (annotations or {})
    )
    script = script or (
        f"trap 'sleep {stop_seconds or 0}; exit {143 if exit_code is None else exit_code}' TERM; "
        f"sleep {1_000_000 if run_seconds is None else run_seconds} & wait; exit {exit_code or 0}"
    )
    container = {
        "name": "main",
        "image": BUSYBOX,
        "command": ["sh", "-c", script],
        "resources": {
            "requests": _texts({"cpu": cpu, "memory": memory}),
            "limits": _texts({"nvidia.com/gpu": gpus or None}),
        },
    }
    defaults = {"restartPolicy": "Never", "automountServiceAccountToken": False, "containers": [container]}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "annotations": _texts(annotations), "labels": labels or {}},
        "spec": defaults | ({"schedulerName": "sbridge"} if queue else {}) | spec,
    }


def gang(name, size, queue=None, *, options=None, **pod_arguments):
    """Pods NAME-0, NAME-1, ... joined by the group annotations."""
    options = {"group": name, "group-size": size} | (options or {})
    return [pod(f"{name}-{rank}", queue, options=options, **pod_arguments) for rank in range(size)]


def pod_group(name, size, queue=None, *, labels=None, **pod_arguments):
    """A coscheduling PodGroup, followed by its pods NAME-0, NAME-1, ..."""
    version, _, kind = POD_GROUP.rpartition("/")
    group = {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": {"minMember": size}}
    labels = {"scheduling.x-k8s.io/pod-group": name} | (labels or {})
    return [group, *(pod(f"{name}-{rank}", queue, labels=labels, **pod_arguments) for rank in range(size))]


def batch_job(name, template, **spec):
    """A Kubernetes Job whose pods are like the pod `template`."""
    metadata = {key: value for key, value in template["metadata"].items() if key != "name"}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {"template": {"metadata": metadata, "spec": template["spec"]}, **spec},
    }


def on_nodes(*names):
    """An `affinity` that requires one of these nodes."""
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": list(names)}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}


def _texts(values):
    return {key: str(value) for key, value in values.items() if value is not None}
