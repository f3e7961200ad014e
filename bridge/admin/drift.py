"""Which of the service's next steps show that the two systems disagree, and which are routine. No I/O."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from bridge.admin.snapshot import Standing
from bridge.model import actions
from bridge.model.actions import Action
from bridge.model.attempt import is_stamped_for
from bridge.model.job import Job, JobState
from bridge.model.pod import Pod
from bridge.model.report import Cause
from bridge.model.world import World


class Kind(StrEnum):
    ORPHAN = "OrphanJob"
    UNUSABLE = "UnusableJob"
    NO_JOB = "PodWithoutJob"
    DUPLICATE = "DuplicateJob"
    UNBOUND = "UnboundGang"
    HALF_BOUND = "HalfBoundGang"
    WRONG_NODE = "WrongNode"
    OVERSIZED = "BeyondAllocation"
    STUCK = "StuckPod"
    UNCONFIRMED = "UnconfirmedJob"
    NODE = "NodeMismatch"


@dataclass(frozen=True, slots=True)
class Drift:
    kind: Kind
    namespace: str | None  # None for a node
    name: str
    job: int | None
    problem: str
    fix: str
    mendable: bool = True  # otherwise `fix` is advice
    pods: tuple[Pod, ...] = ()

    @property
    def needs_one_writer(self) -> bool:
        """Two at once could place a gang's members differently, or undo each other's work on a node."""
        binds = self.kind in (Kind.UNBOUND, Kind.HALF_BOUND) and any(not pod.node for pod in self.pods)
        return binds or self.kind is Kind.NODE

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal in two looks only if nothing has moved in between."""
        what = self.fix if self.kind is Kind.NODE else frozenset(pod.uid for pod in self.pods)
        return self.kind, self.namespace, self.name, self.job, what


def mending(standing: Standing) -> list[Action]:
    """The steps that anyone may take. Only the service submits, or a gang could get two jobs."""
    left_to_service = actions.Submit | actions.Exclude | actions.Provision | actions.Crowded
    return [action for action in standing.decision.actions if not isinstance(action, left_to_service)]


def drift_of(standing: Standing, world: World) -> list[Drift]:
    found: dict[tuple[Kind, int | None], Drift] = {}
    for drift in _Reading(standing, world).drift():
        if earlier := found.get((drift.kind, drift.job)):
            fix, pods = f"{earlier.fix}; {drift.fix}", earlier.pods + drift.pods
            drift = Drift(drift.kind, drift.namespace, drift.name, drift.job, earlier.problem, fix, pods=pods)
        found[drift.kind, drift.job] = drift
    return list(found.values())


class _Reading:
    def __init__(self, standing: Standing, world: World) -> None:
        self.standing, self.world, self.job = standing, world, standing.decision.job
        self.bound = [pod for pod in standing.report.pods if pod.node and not pod.stopped]

    def drift(self) -> Iterator[Drift]:
        found = [drift for action in mending(self.standing) if (drift := self._behind(action))]
        yield from found
        wait = self.standing.decision.wait
        if wait and wait.cause is Cause.SLURM_UNAVAILABLE:
            advice = "check slurmdbd and the job's comment; its pods are left running"
            problem = "Slurm does not confirm that the job is the gang's, nor that it has ended"
            yield self._drift(Kind.UNCONFIRMED, self.job, problem, advice, mendable=False)
        elif not found and self.job and (self.job.state.alive or self.job.completing):
            yield from self._stuck_for_now()

    def _behind(self, action: Action) -> Drift | None:
        fix = str(action).partition(": ")[0]
        match action:
            case actions.Stop():
                return self._stop(action, fix)
            case actions.Hold():
                return self._drift(Kind.NO_JOB, action.job, action.why, fix)
            case actions.Release():
                return self._release(action, fix)
            case actions.Drain():
                return self._drift(Kind.STUCK, self.job, self._overdue_text(), fix)
            case actions.Bind():
                pods = tuple(binding.pod for binding in action.bindings)
                problem = (
                    f"{len(self.bound)} of {len(self.bound) + len(pods)} pods are bound to a running job"
                )
                return self._drift(
                    Kind.HALF_BOUND if self.bound else Kind.UNBOUND, action.job, problem, fix, pods
                )
            case actions.WriteRecord(job, record) if record.vacant_since and not record.ending:
                if not (job.record and job.record.vacant_since):
                    problem = f"{len(self.bound)} of {record.tag.members} pods run, and a seat is empty"
                    return self._drift(Kind.HALF_BOUND, job, problem, "start the wait for a replacement")
        return None

    def _stop(self, stop: actions.Stop, fix: str) -> Drift:
        pod, job = stop.pods[0], self.job
        kind, problem = Kind.NO_JOB, stop.why
        if stop.reason == "RolledBack":
            kind = Kind.DUPLICATE
        elif stop.reason == "GangBroken":
            kind = Kind.HALF_BOUND
        elif stop.reason == "NoAllocation" and job and job.state is JobState.RUNNING:
            node = self.world.room.slurm_name(pod.node or "")
            if any(allotment.node == node for allotment in job.allocation):
                kind, problem = Kind.OVERSIZED, f"pod {pod.name} takes more than job {job.id} has on {node}"
            else:
                kind, problem = (
                    Kind.WRONG_NODE,
                    f"pod {pod.name} is on {node}, which job {job.id} does not have",
                )
        elif stop.reason == "NoAllocation":
            job, problem = None, f"pod {pod.name} is on {pod.node} with no Slurm job"
        return self._drift(kind, pod.stamp.job_id if pod.stamp else job, problem, fix, stop.pods)

    def _release(self, release: actions.Release, fix: str) -> Drift:
        job = release.job
        if any(pod.stamp and is_stamped_for(pod.stamp, job) for pod in self.bound):
            return self._drift(Kind.STUCK, job, self._overdue_text(), fix)
        if self.job and self.job.id != job.id and job.state.alive:
            return self._drift(Kind.DUPLICATE, job, release.why, fix)
        wait = self.standing.decision.wait
        is_withdrawn = wait and wait.message == release.why
        return self._drift(Kind.UNUSABLE if is_withdrawn else Kind.ORPHAN, job, release.why, fix)

    def _stuck_for_now(self) -> Iterator[Drift]:
        """The decision waits out `dead_node_wait`, and an admin should not have to."""
        room = self.world.room
        for pod in self._overdue():
            node = room.nodes.get(room.slurm_name(pod.node or ""))
            if not node or not node.ready:
                advice = (
                    f"revive {pod.node}, or if it is surely off: kubectl delete pod -n {pod.namespace} "
                    f"{pod.name} --force; the bridge waits {self.world.dead_node_wait} s for it"
                )
                yield self._drift(Kind.STUCK, self.job, self._overdue_text(), advice, mendable=False)
                return

    def _overdue(self) -> list[Pod]:
        return [pod for pod in self.bound if pod.deadline is not None and pod.deadline <= self.world.now]

    def _overdue_text(self) -> str:
        return ", ".join(f"pod {pod.name} does not stop on {pod.node}" for pod in self._overdue()[:3])

    def _drift(
        self,
        kind: Kind,
        job: Job | int | None,
        problem: str,
        fix: str,
        pods: tuple[Pod, ...] = (),
        *,
        mendable: bool = True,
    ) -> Drift:
        namespace, name = self.standing.gang.key
        return Drift(
            kind, namespace, name, job.id if isinstance(job, Job) else job, problem, fix, mendable, pods
        )
