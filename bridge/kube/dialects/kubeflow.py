"""Kubeflow's MPIJob, and PyTorchJob with its siblings in the first training operator."""

from collections.abc import Mapping

from bridge.kube.dialects.base import OwnerDialect, Role, Shape, Stated, time_limit
from bridge.kube.dialects.lineage import Lineage, Owner, at, count, number
from bridge.kube.kinds import Json, Kind

REPLICA_TYPE = "training.kubeflow.org/replica-type"
REPLICA_INDEX = "training.kubeflow.org/replica-index"
JOB_ROLE = "training.kubeflow.org/job-role"
_LEADERS = ("launcher", "master", "chief")


def _replica_specs(spec: Json) -> dict[str, Json]:
    """From `pytorchReplicaSpecs`, `mpiReplicaSpecs` or the like, by the name that the pods' labels use."""
    specs: Json = next((value for key, value in spec.items() if key.endswith("ReplicaSpecs")), {})
    return {name.lower(): replica for name, replica in specs.items()}


class TrainingJob(OwnerDialect):
    def shape(self, lineage: Lineage, owner: Owner) -> Shape:
        labels, spec = lineage.pod.labels, owner.spec
        staged = spec.get("launcherCreationPolicy") == "WaitForWorkersReady"
        fewest_workers = number(at(spec, "elasticPolicy", "minReplicas"))
        roles = [
            Role(
                name,
                count(replica, "replicas", default=1),
                replica.get("template"),
                later=staged and name == "launcher",
                least=fewest_workers if name == "worker" else None,
            )
            for name, replica in _replica_specs(spec).items()
        ]
        roles.sort(key=lambda role: (role.name not in _LEADERS, role.name))
        role = (labels.get(REPLICA_TYPE) or labels.get(JOB_ROLE, "")).lower()
        index = number(labels.get(REPLICA_INDEX)) or 0
        if role == "worker" and spec.get("runLauncherAsWorker"):
            index -= 1  # the launcher took index 0
        least = count(spec, "runPolicy", "schedulingPolicy", "minAvailable") or None
        return Shape(tuple(roles), role, index, least=least)

    def done(self, lineage: Lineage, owner: Owner) -> Mapping[str, int]:
        statuses = at(owner.body, "status", "replicaStatuses") or {}
        return {name.lower(): count(status, "succeeded") for name, status in statuses.items()}

    def options(self, owner: Owner) -> Stated:
        policy = owner.spec.get("runPolicy")
        queue = at(policy, "schedulingPolicy", "queue")
        return {"queue": queue, **time_limit(at(policy, "activeDeadlineSeconds"))}


JOBS = tuple(
    TrainingJob(Kind("kubeflow.org", kind), finite=True, suspend=("spec", "runPolicy", "suspend"))
    for kind in ("MPIJob", "PyTorchJob", "TFJob", "JAXJob", "XGBoostJob", "PaddleJob")
)
