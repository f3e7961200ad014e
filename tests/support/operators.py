"""Stand-ins for third-party operators: each creates what the real one does, with its labels and in its steps.

An operator is a generator. It calls `create` for each object and yields an `Until` wherever the real one
waits, so that the same code runs on the lab and in memory.
"""

from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

import yaml

EXAMPLES = Path(__file__).parents[2] / "examples"
JOBSET = "jobset.sigs.k8s.io/"
LWS = "leaderworkerset.sigs.k8s.io/"
KUBEFLOW = "training.kubeflow.org/"


class Until(NamedTuple):
    """So many pods with these labels are in this phase."""

    labels: dict
    count: int
    phase: str = "Running"


class Inqueue(NamedTuple):
    """This Volcano PodGroup has left Pending."""

    name: str


def example(name):
    return list(yaml.safe_load_all((EXAMPLES / f"{name}.yaml").read_text()))


def templates(body):
    """Every pod template in a manifest."""
    if isinstance(body, dict) and "containers" in body.get("spec", ()):
        yield body
    elif isinstance(body, dict | list):
        for value in body.values() if isinstance(body, dict) else body:
            yield from templates(value)


def mark(body, field, marks):
    body.setdefault("metadata", {}).setdefault(field, {}).update(marks)


def under_podgroup(manifests, minimum):
    for template in templates(manifests):
        mark(template, "labels", {"scheduling.x-k8s.io/pod-group": "all"})
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": "all"}}
    return [group | {"spec": {"minMember": minimum}}, *manifests]


def run(manifests, create):
    for manifest in manifests:
        if manifest["kind"] == "component":
            manifest = polyaxon(manifest, create)
        made = create(manifest)
        if operator := OPERATORS.get((manifest["apiVersion"].split("/")[0], manifest["kind"])):
            yield from operator(made, create, manifests) or ()


def child(owner, api_version, kind, name, spec, labels=None, annotations=None):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")} | {"controller": True}
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    metadata["ownerReferences"] = [reference]
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": deepcopy(spec)}


def marked(template, labels=None, annotations=None):
    metadata = template.get("metadata", {})
    labels = metadata.get("labels", {}) | (labels or {})
    annotations = metadata.get("annotations", {}) | (annotations or {})
    return {"metadata": {"labels": labels, "annotations": annotations}, "spec": deepcopy(template["spec"])}


def pod(owner, name, template, labels=None, annotations=None):
    template = marked(template, labels, annotations)
    return child(owner, "v1", "Pod", name, template["spec"], **template["metadata"])


def job(owner, name, spec, labels):
    spec = spec | {"template": marked(spec["template"], labels)}
    spec["template"]["spec"].setdefault("restartPolicy", "Never")
    return child(owner, "batch/v1", "Job", name, spec, labels)


def jobset(owner, create, _manifests):
    name, sizes = owner["metadata"]["name"], {}
    in_order = owner["spec"].get("startupPolicy", {}).get("startupPolicyOrder") == "InOrder"
    for replicated in owner["spec"]["replicatedJobs"]:
        role, spec = replicated["name"], replicated["template"]["spec"]
        earlier = [{"name": other, "status": "Ready"} for other in sizes if in_order]
        for need in replicated.get("dependsOn", earlier):
            phase = "Succeeded" if need["status"] == "Complete" else "Running"
            yield Until({JOBSET + "replicatedjob-name": need["name"]}, sizes[need["name"]], phase)
        sizes[role] = replicated.get("replicas", 1) * spec.get("parallelism", 1)
        for index in range(replicated.get("replicas", 1)):
            restarts = owner.get("status", {}).get("restarts", 0)
            labels = {"jobset-name": name, "replicatedjob-name": role}
            labels |= {"job-index": str(index), "restart-attempt": str(restarts)}
            create(job(owner, f"{name}-{role}-{index}", spec, {JOBSET + k: v for k, v in labels.items()}))


def trainjob(owner, create, manifests):
    name, nodes = owner["metadata"]["name"], owner["spec"]["trainer"]["numNodes"]
    runtime = next(m for m in manifests if m["metadata"]["name"] == owner["spec"]["runtimeRef"]["name"])
    spec = deepcopy(runtime["spec"]["template"]["spec"])
    for replicated in spec["replicatedJobs"]:
        if replicated["name"] == "node":
            sizes = {"completionMode": "Indexed", "parallelism": nodes, "completions": nodes}
            replicated["template"]["spec"] |= sizes
    yield from jobset(create(child(owner, "jobset.x-k8s.io/v1alpha2", "JobSet", name, spec)), create, ())


def leaderworkerset(owner, create, _manifests):
    """The real one puts StatefulSets in between, and a webhook labels their pods."""
    name, templates = owner["metadata"]["name"], owner["spec"]["leaderWorkerTemplate"]
    size, worker = templates["size"], templates["workerTemplate"]
    for group in range(owner["spec"]["replicas"]):
        labels = {LWS + "name": name, LWS + "group-index": str(group), LWS + "template-revision-hash": "7d9"}
        annotations = {LWS + "size": str(size)}
        first = labels | {LWS + "worker-index": "0"}
        leader = create(
            pod(owner, f"{name}-{group}", templates.get("leaderTemplate", worker), first, annotations)
        )
        if owner["spec"].get("startupPolicy") == "LeaderReady":
            yield Until(first, 1)
        for index in range(1, size):
            own = labels | {LWS + "worker-index": str(index)}
            create(pod(leader, f"{name}-{group}-{index}", worker, own, annotations))


def pytorchjob(owner, create, _manifests):
    name = owner["metadata"]["name"]
    for role, replica in owner["spec"]["pytorchReplicaSpecs"].items():
        for index in range(replica["replicas"]):
            labels = {KUBEFLOW + "replica-type": role.lower(), KUBEFLOW + "replica-index": str(index)}
            create(pod(owner, f"{name}-{role.lower()}-{index}", replica["template"], labels))


def mpijob(owner, create, _manifests):
    name, replicas = owner["metadata"]["name"], owner["spec"]["mpiReplicaSpecs"]
    workers, first = replicas["Worker"]["replicas"], int(owner["spec"].get("runLauncherAsWorker", False))
    for index in range(workers):
        labels = {KUBEFLOW + "job-role": "worker", KUBEFLOW + "replica-index": str(first + index)}
        create(pod(owner, f"{name}-worker-{index}", replicas["Worker"]["template"], labels))
    if owner["spec"].get("launcherCreationPolicy") == "WaitForWorkersReady":
        yield Until({KUBEFLOW + "job-role": "worker"}, workers)
    spec = {"template": replicas["Launcher"]["template"]}
    create(job(owner, f"{name}-launcher", spec, {KUBEFLOW + "job-role": "launcher"}))


def raycluster(owner, create, _manifests):
    name, labels = owner["metadata"]["name"], {"ray.io/node-type": "head", "ray.io/group": "headgroup"}
    create(pod(owner, f"{name}-head", owner["spec"]["headGroupSpec"]["template"], labels))
    for group in owner["spec"]["workerGroupSpecs"]:
        labels = {"ray.io/node-type": "worker", "ray.io/group": group["groupName"]}
        for index in range(group["replicas"] * group.get("numOfHosts", 1)):
            create(pod(owner, f"{name}-{group['groupName']}-{index}", group["template"], labels))


def rayjob(owner, create, _manifests):
    name, spec = owner["metadata"]["name"], owner["spec"]["rayClusterSpec"]
    raycluster(create(child(owner, "ray.io/v1", "RayCluster", f"{name}-x7k2p", spec)), create, ())
    yield Until({}, 1 + sum(group["replicas"] for group in spec["workerGroupSpecs"]))
    create(job(owner, name, {"template": owner["spec"]["submitterPodTemplate"]}, {}))


def volcano_job(owner, create, _manifests):
    name, spec = owner["metadata"]["name"], owner["spec"]
    group, sizes = f"{name}-{owner['metadata']['uid']}", {t["name"]: t["replicas"] for t in spec["tasks"]}
    declared = {"queue": spec["queue"], "minMember": spec["minAvailable"], "minTaskMember": sizes}
    create(child(owner, "scheduling.volcano.sh/v1beta1", "PodGroup", group, declared))
    yield Inqueue(group)
    for task in sorted(spec["tasks"], key=lambda task: "dependsOn" in task):
        for need in task.get("dependsOn", {}).get("name", ()):
            yield Until({"volcano.sh/task-spec": need}, sizes[need])
        for index in range(task["replicas"]):
            labels = {"volcano.sh/task-spec": task["name"], "volcano.sh/task-index": str(index)}
            annotations = labels | {"scheduling.k8s.io/group-name": group}
            made = pod(owner, f"{name}-{task['name']}-{index}", task["template"], labels, annotations)
            made["spec"].setdefault("schedulerName", spec["schedulerName"])
            create(made)


def polyaxon(component, create):
    """The PyTorchJob of a run, under the Operation that Polyaxon's agent creates."""
    name, specs = "plx-operation-8aac02e3", {}
    run_names = {"operation.polyaxon.com/project": "vision", "operation.polyaxon.com/name": component["name"]}
    for role in ("master", "worker"):
        replica = component["run"][role]
        environment = replica["environment"]
        containers = [replica["container"] | {"name": "pytorch"}]
        spec = {"schedulerName": environment["schedulerName"], "containers": containers}
        template = marked({"spec": spec}, {}, environment["annotations"] | run_names)
        specs[role.title()] = {"replicas": replica["replicas"], "template": template}
    operation = create(
        {"apiVersion": "core.polyaxon.com/v1", "kind": "Operation", "metadata": {"name": name}}
    )
    return child(operation, "kubeflow.org/v1", "PyTorchJob", name, {"pytorchReplicaSpecs": specs})


OPERATORS = {
    ("jobset.x-k8s.io", "JobSet"): jobset,
    ("trainer.kubeflow.org", "TrainJob"): trainjob,
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): leaderworkerset,
    ("kubeflow.org", "PyTorchJob"): pytorchjob,
    ("kubeflow.org", "MPIJob"): mpijob,
    ("ray.io", "RayCluster"): raycluster,
    ("ray.io", "RayJob"): rayjob,
    ("batch.volcano.sh", "Job"): volcano_job,
}
