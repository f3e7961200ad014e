"""Who holds a workload, and what frees it, for each cause of the bridge's and each reason of Slurm's."""

import re
from enum import StrEnum

from bridge.model.job import Job
from bridge.model.report import Cause


class Holder(StrEnum):
    MEMBERS = "members"
    GATE = "gate"
    HOLD = "hold"
    RULES = "rules"
    LIMIT = "limit"
    PRIORITY = "priority"
    RESOURCES = "resources"
    SLURM = "slurm"
    PLACEMENT = "placement"
    VOLUME = "volume"
    KUBERNETES = "kubernetes"
    KUBELET = "kubelet"
    BRIDGE = "bridge"
    NOBODY = "nobody"


BY_CAUSE = {
    Cause.MEMBERS: (Holder.MEMBERS, "create the missing pods or their group, or lower the gang's size"),
    Cause.GATED: (Holder.GATE, "whoever set the gate must remove it from spec.schedulingGates"),
    Cause.HELD: (Holder.HOLD, "run: sbridge resume -n {namespace} {workload}"),
    Cause.REFUSED: (Holder.RULES, "change the pod or its SlurmQueue as the message says"),
    Cause.SLURM_REFUSED: (
        Holder.SLURM,
        "ask for what the account, QoS and partition allow, or check the queue with `sbridge doctor`",
    ),
    Cause.SLURM_UNAVAILABLE: (
        Holder.SLURM,
        "bring back slurmctld, slurmrestd and slurmdbd: `sbridge doctor`",
    ),
    Cause.PLACEMENT: (
        Holder.PLACEMENT,
        "ask for less, relax the constraints, or mend nodes: `sbridge nodes`",
    ),
    Cause.VOLUME: (
        Holder.VOLUME,
        "create or bind the claim: kubectl describe pvc,resourceclaims -n {namespace}",
    ),
    Cause.OCCUPIED: (
        Holder.KUBELET,
        "wait for the pods on its nodes to stop; if they do not: `sbridge reconcile`",
    ),
    Cause.BINDING: (Holder.KUBERNETES, "check the API server and any webhook on pods/binding"),
    Cause.PREVIOUS: (Holder.KUBELET, "wait for the last attempt to end; if it does not: `sbridge reconcile`"),
}

_SHRINK = "ask for less, or raise the limit"
_WAIT_OR_RAISE = "wait for the jobs that fill the limit to end, or raise it"
_QOS = "sacctmgr show qos {job.qos}"
_ASSOCIATION = "sacctmgr show assoc tree account={job.account}"
# The first pattern that matches the start of the reason wins.
_BY_REASON = (
    (r"QOSMin", Holder.LIMIT, f"ask for more, or use another QoS: {_QOS}"),
    (r"QOS.*Per(Job|Node)", Holder.LIMIT, f"{_SHRINK}: {_QOS}"),
    (r"Assoc.*Per(Job|Node)", Holder.LIMIT, f"{_SHRINK}: {_ASSOCIATION}"),
    (r"Invalid(QOS|Account)|(QOS|Account)NotAllowed", Holder.SLURM, "mend its queue: `sbridge doctor`"),
    (r"QOS|Max.*PerAccount", Holder.LIMIT, f"{_WAIT_OR_RAISE}: {_QOS}"),
    (r"Assoc|AccountingPolicy", Holder.LIMIT, f"{_WAIT_OR_RAISE}: {_ASSOCIATION}"),
    (
        r"Priority",
        Holder.PRIORITY,
        "wait, state a shorter time limit for backfill, or: scontrol top {job.id}",
    ),
    (r"Resources", Holder.RESOURCES, "wait for running jobs to end, or use a QoS that preempts them"),
    (r"ReqNodeNotAvail|NodeDown|Nodes.required", Holder.RESOURCES, "bring its nodes back: `sbridge nodes`"),
    (r"Licenses", Holder.RESOURCES, "wait for a license: scontrol show licenses"),
    (r"Reservation", Holder.RESOURCES, "wait for its reservation: scontrol show reservation"),
    (r"JobHeld|JobHold|launch.failed", Holder.SLURM, "run: scontrol release {job.id}"),
    (r"Partition(Down|Inactive)", Holder.SLURM, "run: scontrol update partition={job.partition} state=up"),
    (r"Partition|MaxMemPerLimit", Holder.LIMIT, f"{_SHRINK}: scontrol show partition {{job.partition}}"),
    (r"BadConstraints", Holder.PLACEMENT, "ask for features and sizes that exist: `sbridge nodes -o wide`"),
    (r"(None)?$", Holder.SLURM, "wait a moment: Slurm has yet to consider it"),
)


def by_reason(job: Job) -> tuple[Holder, str]:
    if job.configuring:
        return Holder.SLURM, "wait for its nodes to boot and for Slurm's prologs to end"
    for pattern, holder, remedy in _BY_REASON:
        if re.match(pattern, job.reason):
            return holder, remedy.format(job=job)
    return Holder.SLURM, f"see: scontrol show job {job.id}"
