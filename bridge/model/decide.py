"""The one decision. The service, `sbridge reconcile` and `sbridge explain` all ask here."""

from collections.abc import Sequence

from bridge.model.actions import Decision, Stop
from bridge.model.attempt import Attempt, attempts_of, current_of
from bridge.model.ending import CANCELLED, close, drain_for_stuck_pods, holding, wind_up
from bridge.model.gang import Gang
from bridge.model.job import Job, JobState
from bridge.model.report import Cause, Phase, Report, Wait
from bridge.model.reserving import leftovers
from bridge.model.running import tend
from bridge.model.starting import start
from bridge.model.world import World


def decide(gang: Gang, jobs: Sequence[Job], world: World) -> Decision:
    """`jobs` are the gang's own, and one for each job that a running pod's stamp names."""
    attempts, strays = attempts_of(gang, jobs, world.room)
    current = current_of(attempts)
    decision = Decision(
        job=current.job if current else max(jobs, key=lambda job: job.submitted, default=None)
    )
    if world.slurm_error or any(job.state is JobState.UNKNOWN for job in jobs):
        return _leave_alone(gang, decision, world)

    if strays := [pod for pod in strays if pod.live]:
        decision.actions.append(Stop(tuple(strays), "NoAllocation", "it has no Slurm job", disruption=True))
    decision.actions += leftovers(gang)
    for attempt in attempts:
        drain_for_stuck_pods(attempt, world, decision)
        if attempt.over:
            wind_up(gang, attempt, world, decision)
        elif why := _must_go(gang, attempt, current):
            close(attempt, CANCELLED, Stop((), "RolledBack", why, disruption=True), world, decision)
    if any(holding(attempt, world) for attempt in attempts):
        decision.phase = Phase.STOPPING

    told_to_stop = {pod.uid for action in decision.actions if isinstance(action, Stop) for pod in action.pods}
    waiting = [member for member in gang.waiting if member.pod.uid not in told_to_stop]
    if current and (current.over or _must_go(gang, current, current)):
        decision.phase = Phase.STOPPING
        decision.wait = (
            Wait(Cause.PREVIOUS, f"Slurm job {current.job.id} is still ending") if waiting else None
        )
    elif current and current.begun:
        tend(gang, current, world, decision)
    elif current and not waiting:
        decision.phase = Phase.STOPPING
        close(current, CANCELLED, Stop((), "", "it has no pods"), world, decision)
    elif waiting:
        start(gang, current, world, decision)
    elif gated := next((m.pod for m in gang.members if m.pod.gates and m.pod.live), None):
        decision.phase = Phase.WAITING
        decision.wait = Wait(Cause.GATED, f"held by the scheduling gate {', '.join(gated.gates)}")
    return decision


def report_on(gang: Gang, decision: Decision) -> Report | None:
    pods = tuple(member.pod for member in gang.members if not member.pod.gone)
    job = decision.job
    if job and job.state.ended and decision.phase is Phase.WAITING:
        job = None
    if not pods and not (job and job.state.alive):
        return None
    mark = job.mark if job else None
    queue = mark.queue if mark else gang.queue
    return Report(gang.key, decision.phase, pods, gang.group.minimum, queue, job, decision.wait)


def _must_go(gang: Gang, attempt: Attempt, current: Attempt | None) -> str | None:
    if current and attempt is not current:
        return f"Slurm job {attempt.job.id} duplicates job {current.job.id}"
    if gang.setback and gang.setback.doomed_job == attempt.job.id:
        return gang.setback.wait.message
    return None


def _leave_alone(gang: Gang, decision: Decision, world: World) -> Decision:
    """Unknown is not gone: with no sure word from Slurm, nothing is started and nothing is stopped."""
    if any(member.pod.node and not member.pod.stopped for member in gang.members):
        decision.phase = Phase.RUNNING
    elif gang.waiting:
        decision.phase = Phase.QUEUED if decision.job and decision.job.state.alive else Phase.WAITING
    if decision.phase is not Phase.ENDED:
        why = world.slurm_error or "neither the controller nor accounting can say what became of its job"
        decision.wait = Wait(Cause.SLURM_UNAVAILABLE, f"waiting for Slurm: {why}")
    return decision
