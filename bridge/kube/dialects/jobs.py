"""Kubernetes' Job and CronJob."""

from collections.abc import Mapping

from bridge.kube.dialects.base import OwnerDialect, Role, Shape, Stated, time_limit
from bridge.kube.dialects.lineage import Lineage, Owner, at, count, number
from bridge.kube.kinds import Json, Kind
from bridge.model.pod import Pod

COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"


def width(spec: Json) -> int:
    """How many pods a Job starts with."""
    parallelism = count(spec, "parallelism", default=1)
    return min(parallelism, count(spec, "completions", default=parallelism))


def index_of(pod: Pod) -> int | None:
    return number(pod.annotations.get(COMPLETION_INDEX))


def finished(job: Json) -> int:
    """By how many pods it will from now on fall short of its width."""
    spec = job["spec"]
    ended = count(job, "status", "succeeded")
    for span in filter(None, (at(job, "status", "failedIndexes") or "").split(",")):
        first, _, last = span.partition("-")
        ended += int(last or first) - int(first) + 1
    left = count(spec, "completions", default=width(spec)) - ended
    return max(width(spec) - max(left, 0), 0)


class Job(OwnerDialect):
    def shape(self, lineage: Lineage, owner: Owner) -> Shape:
        size = width(owner.spec)
        waves = count(owner.spec, "completions") > size
        gang = owner.spec.get("completionMode") == "Indexed" and size > 1 and not waves
        return Shape((Role("", size),), index=index_of(lineage.pod), gang=gang, waves=waves)

    def done(self, lineage: Lineage, owner: Owner) -> Mapping[str, int]:
        return {"": finished(owner.body)}

    def options(self, owner: Owner) -> Stated:
        return time_limit(owner.spec.get("activeDeadlineSeconds"))


JOB = Job(Kind("batch", "Job"), finite=True, suspend=("spec", "suspend"))
CRON_JOB = OwnerDialect(Kind("batch", "CronJob"), recurring=True)
