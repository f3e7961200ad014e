"""Looking after a gang that is bound to a running job."""

from collections import Counter
from dataclasses import replace

from bridge.model.actions import Decision, Recount, Stop, WriteRecord
from bridge.model.attempt import Attempt
from bridge.model.ending import CANCELLED, close, holding
from bridge.model.gang import Gang, patience
from bridge.model.marks import Ending, Outcome
from bridge.model.pod import Pod
from bridge.model.report import Cause, Phase, Wait
from bridge.model.resources import charge
from bridge.model.seats import awaited, seat_for
from bridge.model.starting import bind, contract_in_force, obstacle_for
from bridge.model.world import World

# An immediate allocation starts with only its tag, which users can edit. Short jobs never need more.
_SEAL_AFTER = 30
# Nothing replaces a failed pod that has no owner, so the others get only a moment to end by themselves.
_AFTER_LAST_FAILURE = 10


def tend(gang: Gang, attempt: Attempt, world: World, decision: Decision) -> None:
    job = attempt.job
    goes_on = attempt.goes_on(len(gang.waiting))
    if not goes_on and not holding(attempt, world):
        decision.phase = Phase.STOPPING
        return close(attempt, _outcome(gang, attempt), Stop((), "", "its pods have ended"), world, decision)

    decision.phase = Phase.RUNNING if goes_on else Phase.STOPPING
    if intruders := _beyond_allocation(attempt, world):
        why = f"Slurm job {job.id} does not cover it"
        decision.actions.append(Stop(intruders, "NoAllocation", why, disruption=True))
        return None
    binds = Decision()
    if gang.waiting and goes_on:
        decision.wait = _seat_newcomers(gang, attempt, world, binds)
    elif gang.waiting:
        decision.wait = Wait(Cause.PREVIOUS, f"the pods of Slurm job {job.id} are still stopping")

    about_to_bind = gang.waiting and not decision.wait and not gang.setback
    if about_to_bind or not goes_on or not _lacks_members(gang, attempt, world):
        attempt.record = replace(attempt.record, vacant_since=None)
    else:
        since = attempt.record.vacant_since or int(world.now)
        attempt.record = replace(attempt.record, vacant_since=since)
        failed = _unreplaced_failures(attempt)
        wait = patience(gang, staged=bool(awaited(gang)) and not failed)
        if any(pod.owner is None for pod in failed):
            wait = min(wait, _AFTER_LAST_FAILURE)
        if world.now >= since + wait:
            what = f"pod {failed[0].name} failed" if failed else f"a member was missing for {wait} s"
            stop = Stop((), "GangBroken", f"Slurm job {job.id} is released: {what}", disruption=True)
            decision.phase = Phase.STOPPING
            decision.actions.append(Recount(gang.key.namespace))
            return close(attempt, _outcome(gang, attempt), stop, world, decision)
        decision.wake_at(since + wait)

    _keep_record(attempt, world, decision)
    decision.actions += binds.actions
    if binds.wake:
        decision.wake_at(binds.wake)
    return None


def _seat_newcomers(gang: Gang, attempt: Attempt, world: World, decision: Decision) -> Wait | None:
    contract = contract_in_force(gang)
    if isinstance(contract, Wait):
        return contract
    seats = [seat_for(member, contract) for member in gang.waiting]
    return obstacle_for(seats) or bind(gang, attempt, seats, contract, world, decision)


def _keep_record(attempt: Attempt, world: World, decision: Decision) -> None:
    job, record = attempt.job, attempt.record
    if job.record is None and not record.done and not record.vacant_since:
        due = job.submitted + _SEAL_AFTER
        if world.now < due:
            return decision.wake_at(due)
    if record != job.record:
        decision.actions.append(WriteRecord(job, record))
    return None


def _beyond_allocation(attempt: Attempt, world: World) -> tuple[Pod, ...]:
    """Pods on a node that the job does not have, or past its size: forged, resized, or the job shrank."""
    cpus: Counter[str] = Counter()
    for allotment in attempt.job.allocation:
        cpus[allotment.node] += allotment.size.cpus
    if not cpus:
        return ()
    intruders, seats = [], attempt.record.tag.members
    for pod in sorted(attempt.live, key=lambda pod: (pod.stamp is None, pod.created)):
        node, wanted = world.room.slurm_name(pod.node or ""), charge(pod.demand.requests).cpus
        if node not in cpus and not world.room.knows(pod.node or ""):
            continue  # with its Node object gone, its Slurm name is unknown
        if seats and cpus[node] >= wanted:
            cpus[node] -= wanted
            seats -= 1
        else:
            intruders.append(pod)
    return tuple(intruders)


def _lacks_members(gang: Gang, attempt: Attempt, world: World) -> bool:
    held = holding(attempt, world)
    present = len(held) + sum(1 for member in gang.elastic if not member.pod.stopped or member.pod.succeeded)
    done = attempt.record.done & ~sum({1 << pod.stamp.seat for pod in held if pod.stamp})
    seats = attempt.record.tag.members
    if gang.group.missing:
        return present + done.bit_count() < seats
    minimum = gang.group.minimum
    return present + done.bit_count() < min(seats, minimum) and present + gang.group.done < minimum


def _unreplaced_failures(attempt: Attempt) -> list[Pod]:
    latest = {pod.stamp.seat: pod for pod in sorted(attempt.pods, key=_recency) if pod.stamp}
    return [pod for pod in latest.values() if pod.failed]


def _recency(pod: Pod) -> tuple[float, bool]:
    return pod.created, not pod.failed


def _outcome(gang: Gang, attempt: Attempt) -> Ending:
    successes = Counter(member.role for member in gang.members if member.pod.succeeded)
    if gang.group.succeeded or any(successes[role] >= n for role, n in gang.group.deciding.items()):
        return Ending(Outcome.COMPLETED)
    if failed := _unreplaced_failures(attempt):
        # The pod that failed first is the cause; the others often fail because it did.
        return Ending(Outcome.FAILED, min(failed, key=lambda pod: pod.finished).exit_code)
    seats = attempt.record.tag.members - awaited(gang).total()  # a stage that never came has not failed
    enough = seats if gang.group.missing else min(seats, gang.group.minimum)
    return Ending(Outcome.COMPLETED) if attempt.record.done.bit_count() >= max(enough, 1) else CANCELLED
