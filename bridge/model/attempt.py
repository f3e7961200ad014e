"""One job of a gang, with the pods that were bound to it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bridge.model.gang import Gang, Member
from bridge.model.job import Job, JobState
from bridge.model.marks import Record, Stamp, Tag
from bridge.model.pod import Pod
from bridge.model.room import Room


def is_stamped_for(stamp: Stamp, job: Job) -> bool:
    # A requeue gives a job a new submit time.
    return job.id == stamp.job_id and (job.submitted == stamp.submitted or job.restarts > stamp.restarts)


@dataclass(slots=True)
class Attempt:
    job: Job
    record: Record
    members: list[Member] = field(default_factory=list)

    @property
    def pods(self) -> list[Pod]:
        return [member.pod for member in self.members]

    @property
    def live(self) -> list[Pod]:
        return [member.pod for member in self.members if member.pod.live]

    @property
    def begun(self) -> bool:
        return bool(self.members or self.record.done)

    def goes_on(self, waiting: int) -> bool:
        """It has live pods; or those bound first have all succeeded, and the waiting ones are their peers."""
        done = self.record.done.bit_count()
        peers = done > 0 and 0 < waiting <= self.record.tag.members - done
        return bool(self.live) or (peers and all(pod.succeeded for pod in self.pods))

    @property
    def requeued(self) -> bool:
        stamps = (pod.stamp for pod in self.pods if pod.stamp)
        return any(self.job.state is JobState.PENDING or self.job.restarts > s.restarts for s in stamps)

    @property
    def over(self) -> bool:
        """Slurm has taken the allocation away, or the bridge has decided to give it back."""
        job = self.job
        taken = job.state.ended or job.state is JobState.SUSPENDED or job.preempted or self.requeued
        return taken or self.record.ending is not None

    @property
    def standing(self) -> tuple[bool, int, bool, int]:
        """Of two jobs for one gang, the one with the higher standing stays."""
        return not self.over, len(self.live), self.job.state is JobState.RUNNING, -self.job.id


def attempts_of(gang: Gang, jobs: Sequence[Job], room: Room) -> tuple[list[Attempt], list[Pod]]:
    """The gang's attempts, and the bound pods that belong to none."""
    blank = Tag("", "", gang.key, 0, "", "")  # a job known only from a pod's stamp has no tag
    attempts = [Attempt(job, job.record or Record(job.tag or blank)) for job in jobs]
    strays = []
    for member in gang.members:
        pod = member.pod
        if not pod.node:
            continue
        if pod.stamp:
            mine = (attempt for attempt in attempts if is_stamped_for(pod.stamp, attempt.job))
        else:  # its stamp was removed, so the node has to tell
            node = room.slurm_name(pod.node)
            mine = (a for a in attempts if not pod.stopped and any(x.node == node for x in a.job.allocation))
        if attempt := next(mine, None):
            attempt.members.append(member)
        elif not pod.stamp and room.slurm_name(pod.node) in room.nodes:
            strays.append(pod)
    for attempt in attempts:
        seats = {pod.stamp.seat for pod in attempt.pods if pod.succeeded and pod.stamp}
        if done := sum(1 << seat for seat in seats if seat < attempt.record.tag.members):
            attempt.record = replace(attempt.record, done=attempt.record.done | done)
    return attempts, strays


def current_of(attempts: Sequence[Attempt]) -> Attempt | None:
    return max((a for a in attempts if not a.job.state.ended), key=lambda a: a.standing, default=None)
