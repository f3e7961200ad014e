"""Every dialect. A new one is a file and a line here."""

from bridge.kube.dialects import (
    annotated,
    apps,
    coscheduling,
    intree,
    jobs,
    jobset,
    kai,
    kubeflow,
    kueue,
    lws,
    polyaxon,
    ray,
    volcano,
)
from bridge.kube.dialects.base import GroupDialect, OwnerDialect
from bridge.kube.kinds import Kind

# The first that a pod names is its group.
GROUPS: tuple[GroupDialect, ...] = (
    annotated.Annotated(),
    coscheduling.Coscheduling(),
    volcano.VolcanoGroup(),
    kai.Kai(),
    intree.InTreeGroup(),
    intree.InTreeWorkload(),
    kueue.KueueGroup(),
    volcano.VolcanoMinimum(),
)

OWNERS: dict[Kind, OwnerDialect] = {
    dialect.kind: dialect
    for dialect in (
        jobs.JOB,
        jobs.CRON_JOB,
        apps.STATEFUL_SET,
        apps.REPLICA_SET,
        apps.DEPLOYMENT,
        jobset.JOB_SET,
        jobset.TRAIN_JOB,
        lws.LEADER_WORKER_SET,
        volcano.JOB,
        volcano.CRON_JOB,
        *kubeflow.JOBS,
        ray.CLUSTER,
        ray.JOB,
        ray.SERVICE,
    )
}

# Options that other systems put in labels and annotations. The last wins.
FOREIGN_OPTIONS = (polyaxon.options, kueue.options, kai.options, volcano.options)

KINDS: tuple[Kind, ...] = (
    *(dialect.kind for dialect in GROUPS if dialect.kind),
    *OWNERS,
    intree.COMPOSITE,
    kueue.SLURM_QUEUE,
)
