"""Ending an attempt: stop its pods first, and give the allocation back once they have stopped."""

from dataclasses import replace
from itertools import groupby

from bridge.model.actions import Decision, Drain, Hold, Release, Stop, WriteRecord
from bridge.model.attempt import Attempt
from bridge.model.gang import Gang, anchor_of
from bridge.model.job import Job, JobState
from bridge.model.marks import Ending, Outcome
from bridge.model.pod import Pod
from bridge.model.world import World

CANCELLED = Ending(Outcome.CANCELLED)
DRAIN_PREFIX = "sbridge: pod "

_KILL_MARGIN = 2  # seconds by which a pod should be gone before Slurm kills the placeholder
_RELEASE_AGAIN = 2
_BY_INTENT = {
    JobState.CANCELLED: ("SlurmCancelled", "was cancelled"),
    JobState.TIMEOUT: ("SlurmTimeLimit", "reached its time limit"),
    JobState.DEADLINE: ("SlurmTimeLimit", "reached its deadline"),
}
_BY_MISHAP = {
    JobState.SUSPENDED: ("SlurmSuspended", "was suspended"),
    JobState.NODE_FAIL: ("SlurmNodeFailure", "lost a node"),
    JobState.VANISHED: ("SlurmJobLost", "no longer exists"),
}


def holding(attempt: Attempt, world: World) -> list[Pod]:
    """The pods whose containers may still run, less those that the bridge has given up on."""
    return [pod for pod in attempt.pods if not pod.stopped and not _given_up(pod, world)]


def drain_for_stuck_pods(attempt: Attempt, world: World, decision: Decision) -> None:
    """A pod that will not stop keeps its resources, so its node must take no more jobs."""
    drains = {}
    for pod in attempt.pods:
        if pod.stopped or pod.deadline is None:
            continue
        if not _given_up(pod, world):
            decision.wake_at(pod.deadline + world.dead_node_wait)
            continue
        node = world.room.slurm_nodes.get(world.room.slurm_name(pod.node or ""))
        if node and "DRAIN" not in node.states:
            drains[node.name] = Drain(node.name, f"{DRAIN_PREFIX}{pod.namespace}/{pod.name} did not stop")
    decision.actions += drains.values()


def close(attempt: Attempt, ending: Ending, stop: Stop, world: World, decision: Decision) -> None:
    """`stop` gives the words and the kind of stop; the pods are the attempt's."""
    job, record = attempt.job, replace(attempt.record, ending=attempt.record.ending or ending)
    if not (pods := holding(attempt, world)):
        waits_for_word = job.completing and not job.external and not record.released
        if job.mark and (job.state.alive or waits_for_word):
            decision.actions.append(Release(job, replace(record, released=True), stop.why))
            decision.wake_at(world.now + _RELEASE_AGAIN)
        return
    if job.state.alive and record != attempt.record and not job.preempted:
        decision.actions.append(WriteRecord(job, record))  # so that a crash cannot leave half a gang
    due = [(grace, pod) for pod in pods if _must_be_told(pod, grace := _grace(pod, attempt, world), world)]
    for grace, same in groupby(due, key=lambda pair: pair[0]):
        decision.actions.append(replace(stop, pods=tuple(pod for _, pod in same), grace=grace))


def wind_up(gang: Gang, attempt: Attempt, world: World, decision: Decision) -> None:
    """Follow through on an attempt that is over."""
    job = attempt.job
    stop = _verdict(attempt)
    if not stop.disruption:
        # A cancelled job that was still queued speaks for the pods it was made for, not for their successors.
        anchored = any(anchor_of(member.pod) == attempt.record.tag.anchor for member in gang.waiting)
        queued = gang.waiting if anchored and job.state is JobState.CANCELLED else []
        workload = gang.group.workload
        others = queued
        if workload and workload.whole and (attempt.live or queued):
            others = [m for m in (*gang.waiting, *gang.elastic) if m.pod.live]
            if not gang.held:
                decision.actions.append(Hold(gang.key.namespace, workload, job, stop.why))
        if others:
            decision.actions.append(replace(stop, pods=tuple(member.pod for member in others)))
    close(attempt, CANCELLED, stop, world, decision)


def _verdict(attempt: Attempt) -> Stop:
    job = attempt.job
    disruption = True
    if job.preempted or job.state is JobState.PREEMPTED:
        reason, what = "PreemptionByScheduler", "was preempted"
    elif attempt.requeued:
        reason, what = "SlurmRequeued", "was requeued"
    elif attempt.record.ending:
        reason, what = "GangReleased", "is being released"
    elif job.state in _BY_INTENT:
        (reason, what), disruption = _BY_INTENT[job.state], False
    else:
        reason, what = _BY_MISHAP.get(job.state, ("SlurmJobEnded", f"ended as {job.state}"))
    return Stop((), reason, f"Slurm job {job.id} {what}", disruption=disruption)


def _grace(pod: Pod, attempt: Attempt, world: World) -> int | None:
    """A pod's own grace period counts while the allocation lasts; after that, Slurm's."""
    job = attempt.job
    if job.state is JobState.RUNNING and not job.preempted and not attempt.requeued:
        return None
    return max(min(pod.grace, world.site.kill_wait - _KILL_MARGIN), _grace_time_left(job, world), 1)


def _grace_time_left(job: Job, world: World) -> int:
    return int((job.end or 0) - world.now) if job.preempted and job.state is JobState.RUNNING else 0


def _must_be_told(pod: Pod, grace: int | None, world: World) -> bool:
    return pod.deadline is None or (grace is not None and pod.deadline > world.now + grace + _KILL_MARGIN)


def _given_up(pod: Pod, world: World) -> bool:
    return pod.deadline is not None and world.now >= pod.deadline + world.dead_node_wait
