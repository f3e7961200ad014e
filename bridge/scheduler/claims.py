"""What became of a job that a running pod's stamp names, when it is not among the bridge's own."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import structlog

from bridge.model.attempt import is_stamped_for
from bridge.model.errors import Refusal, Unavailable
from bridge.model.job import Job, JobState
from bridge.model.marks import GangKey, Stamp
from bridge.model.pod import Pod
from bridge.model.room import Room
from bridge.scheduler.tracker import Tracker
from bridge.slurm.api import Slurm

log = structlog.get_logger()

# Jobs that vanish together show within this many seconds, and accounting has had time to hear of them.
_SETTLE = 5
_RECHECK_PER_CLAIM = 0.2


@dataclass(slots=True)
class _Claim:
    gang: GangKey
    job: Job
    next_check: float = field(default_factory=time.time)
    missing_since: float | None = None  # the controller denies it, and accounting has no end for it
    braked: bool = False


class Claims:
    """With more than `vanish_limit` jobs missing at once, their pods are left for an admin to judge."""

    def __init__(self, slurm: Slurm, tracker: Tracker, room: Room, vanish_limit: int | None) -> None:
        self._slurm, self._tracker, self._room, self._vanish_limit = slurm, tracker, room, vanish_limit
        self._claims: dict[GangKey, dict[tuple[str, int, int], _Claim]] = {}
        self._missing: dict[tuple[int, int], _Claim] = {}
        self._brake_until = 0.0

    @property
    def braked(self) -> int:
        """How many vanished jobs await `sbridge reconcile --apply`."""
        return sum(claim.braked for claim in self._missing.values())

    def jobs_of(self, family: GangKey, pods: Iterable[Pod]) -> list[tuple[GangKey, Job]]:
        return [(claim.gang, claim.job) for claim, _ in self._open(family, pods)]

    def next_check(self, family: GangKey) -> float | None:
        claims = self._claims.get(family, {}).values()
        return min((c.next_check for c in claims if c.job.state is JobState.UNKNOWN), default=None)

    async def refresh(self, family: GangKey, pods: Iterable[Pod]) -> None:
        for claim, pod in self._open(family, pods):
            if claim.job.state is JobState.UNKNOWN and time.time() >= claim.next_check and pod.stamp:
                claim.next_check = time.time() + max(_SETTLE, _RECHECK_PER_CLAIM * len(self._missing))
                await self._check(claim, pod, pod.stamp)

    def _open(self, family: GangKey, pods: Iterable[Pod]) -> list[tuple[_Claim, Pod]]:
        own = self._tracker.jobs_of(family)
        before = self._claims.pop(family, {})
        claims: dict[tuple[str, int, int], tuple[_Claim, Pod]] = {}
        for pod in pods:
            stamp = pod.stamp
            if not stamp or pod.stopped or (key := (stamp.gang, stamp.job_id, stamp.submitted)) in claims:
                continue
            if not any(
                is_stamped_for(stamp, job) and job.mark and job.mark.gang.name == stamp.gang for job in own
            ):
                unknown = Job(stamp.job_id, JobState.UNKNOWN, stamp.submitted)
                claims[key] = before.pop(key, _Claim(GangKey(pod.namespace, stamp.gang), unknown)), pod
        for _, job_id, submitted in before:
            self._missing.pop((job_id, submitted), None)
        if claims:
            self._claims[family] = {key: claim for key, (claim, _) in claims.items()}
        return list(claims.values())

    async def _check(self, claim: _Claim, pod: Pod, stamp: Stamp) -> None:
        def settle(state: JobState) -> None:
            claim.job = replace(claim.job, state=state)

        job = await self._tracker.read(stamp.job_id)
        if job and is_stamped_for(stamp, job):
            self._missing.pop((stamp.job_id, stamp.submitted), None)
            node = self._room.slurm_name(pod.node or "")
            if job.id in self._tracker.own:
                if job.mark and job.mark.gang != claim.gang:
                    settle(JobState.VANISHED)  # another gang's job: the stamp is forged
            elif job.state.ended:
                settle(job.state)
            elif all(allotment.node != node for allotment in job.allocation):
                settle(JobState.VANISHED)
            return  # otherwise it may be ours with its tag edited, so neither it nor the pod is touched
        try:
            history = await self._slurm.accounted(stamp.job_id)
        except Refusal:  # this site keeps no accounts
            history = []
        except Unavailable as error:
            log.warning("accounting cannot say what became of a job", job=stamp.job_id, error=str(error))
            return
        if ended := next((j for j in history if j.submitted == stamp.submitted and j.state.ended), None):
            self._missing.pop((stamp.job_id, stamp.submitted), None)
            settle(ended.state)
        elif self._is_surely_lost(claim):
            settle(JobState.VANISHED)

    def _is_surely_lost(self, claim: _Claim) -> bool:
        if self._vanish_limit is None:
            return True
        now = time.time()
        if claim.missing_since is None:
            claim.missing_since = now
            self._missing[claim.job.id, claim.job.submitted] = claim
            if now < self._brake_until:
                claim.braked, self._brake_until = True, now + _SETTLE
            elif len(recent := [c for c in self._missing.values() if not c.braked]) > self._vanish_limit:
                self._brake_until = now + _SETTLE
                for other in recent:
                    other.braked = True
                log.critical(
                    "many jobs have vanished from Slurm, and accounting cannot confirm their end. Their pods "
                    "run on without allocations: see `sbridge reconcile`, and stop them with --apply"
                )
        return not claim.braked and now >= claim.missing_since + _SETTLE - 1
