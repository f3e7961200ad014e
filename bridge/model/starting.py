"""From a whole gang to a job, and from a running job to bound pods."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from hashlib import blake2b

from bridge.model.actions import Bind, Binding, Crowded, Decision, Exclude, Stop, Submit
from bridge.model.attempt import Attempt
from bridge.model.ending import CANCELLED, close, holding
from bridge.model.errors import InvalidQueue, Refusal
from bridge.model.gang import Contract, Gang, anchor_of, patience
from bridge.model.job import Job, JobRequest, JobState, Sharing
from bridge.model.marks import Stamp, Tag
from bridge.model.placement import place, spare
from bridge.model.report import Cause, Phase, Wait
from bridge.model.reserving import await_volumes, reserve_devices
from bridge.model.resources import charge, names_its_devices
from bridge.model.seats import Seat, whole_gang
from bridge.model.shape import Offer, offers
from bridge.model.world import World

# Seconds for which a full node is put down to a preemption that the bridge has yet to hear of.
_BENEFIT_OF_DOUBT = 5
_LEAST_PATIENCE = 60  # with dying pods and volumes, however short the queue's stageWait


def start(gang: Gang, attempt: Attempt | None, world: World, decision: Decision) -> None:
    """Move on a gang of which nothing is bound."""
    decision.phase = Phase.WAITING

    def withdraw(wait: Wait) -> None:
        decision.wait, decision.phase = wait, Phase.WAITING
        if attempt:
            close(attempt, CANCELLED, Stop((), "Withdrawn", wait.message), world, decision)

    contract = contract_in_force(gang)
    if isinstance(contract, Wait):
        is_queued = attempt is not None and attempt.job.state is JobState.PENDING
        if is_queued and contract.cause is Cause.REFUSED and isinstance(gang.contract, InvalidQueue):
            decision.phase, decision.wait = Phase.QUEUED, contract
            return None
        return withdraw(contract)
    seats = whole_gang(gang, contract)
    if isinstance(seats, Wait):
        return withdraw(seats)
    if obstacle := obstacle_for(seats):
        return withdraw(obstacle)
    tag = _tag(gang, seats, contract, world)
    if attempt is None:
        return _submit(gang, tag, seats, contract, world, decision)
    job, asked = attempt.job, attempt.record.tag
    if asked.shape != tag.shape or all(anchor_of(m.pod) != asked.anchor for m in gang.waiting):
        return withdraw(Wait(Cause.PREVIOUS, f"the gang has changed since Slurm job {job.id} was submitted"))
    if job.state is JobState.PENDING or job.configuring:
        return _queued(job, seats, contract, world, decision)

    decision.phase = Phase.STARTING
    wait = bind(gang, attempt, seats, contract, world, decision)
    if wait is None:
        return None
    decision.wait = wait
    hopeless = wait.cause is Cause.PLACEMENT
    limit = _BENEFIT_OF_DOUBT if hopeless else max(patience(gang, staged=True), _LEAST_PATIENCE)
    deadline = (job.start or job.submitted) + limit
    if world.now < deadline:
        return decision.wake_at(deadline)
    decision.actions.append(Crowded(tuple(allotment.node for allotment in job.allocation)))
    return withdraw(wait)


def contract_in_force(gang: Gang) -> Contract | Wait:
    if gang.held:
        return Wait(Cause.HELD, gang.held)
    if gang.group.missing:
        return Wait(Cause.MEMBERS, gang.group.missing)
    if isinstance(gang.contract, Refusal):
        return Wait(Cause.REFUSED, str(gang.contract))
    return gang.contract


def obstacle_for(seats: Sequence[Seat]) -> Wait | None:
    for seat in seats:
        who = f"pod {seat.member.pod.name}" if seat.member else f"role {seat.role}"
        if seat.demand.unsupported:
            return Wait(Cause.REFUSED, f"{who}: {seat.demand.unsupported}")
        if seat.member and seat.member.claims.obstacle:
            return Wait(Cause.VOLUME, f"{who}: {seat.member.claims.obstacle}")
    return None


def bind(
    gang: Gang, attempt: Attempt, seats: Sequence[Seat], contract: Contract, world: World, decision: Decision
) -> Wait | None:
    """Bind every seat's pod to the attempt's running job, or say why none can be."""
    job, room = attempt.job, world.room
    if gang.setback and gang.setback.wait.cause is Cause.BINDING and world.now < gang.setback.until:
        decision.wake_at(gang.setback.until)
        return gang.setback.wait
    left = spare(job, ((room.slurm_name(p.node or ""), charge(p.demand.requests)) for p in attempt.live))
    placement = place(seats, left, room, with_dying=True)
    if not placement and not place(seats, left, room, with_dying=False):
        return Wait(Cause.PLACEMENT, f"its pods do not fit on the nodes of Slurm job {job.id}")
    if not placement or _must_be_vacated(attempt, contract, world):
        return Wait(Cause.OCCUPIED, f"Slurm job {job.id} has its nodes, and waits for pods there to stop")
    if wait := await_volumes(placement, room, decision) or reserve_devices(placement, job, room, decision):
        return wait

    taken = {pod.stamp.seat for pod in attempt.live if pod.stamp}
    # Seats whose pods succeeded come last, so that a replacement takes the seat of a pod that did not.
    numbers = sorted(
        set(range(max(attempt.record.tag.members, len(taken) + len(seats)))) - taken,
        key=lambda number: (attempt.record.done >> number & 1, number),
    )
    present = [(seat.member.pod, room.nodes[node].name) for seat, node in placement if seat.member]
    bindings = (
        Binding(pod, node, Stamp(gang.key.name, job.id, job.submitted, job.restarts, number))
        for (pod, node), number in zip(present, numbers, strict=False)
    )
    decision.actions.append(Bind(job, tuple(bindings)))
    return None


def _must_be_vacated(attempt: Attempt, contract: Contract, world: World) -> bool:
    """Even on a node with room, a dying member still fills its seat, and an exclusive job shares nothing."""
    if attempt.begun:
        return len(holding(attempt, world)) > len(attempt.live)
    nodes = attempt.job.allocation if contract.options.exclusive else ()
    return any(pod.allocated for allotment in nodes for pod in world.room.pods_on(allotment.node))


def _tag(gang: Gang, seats: Sequence[Seat], contract: Contract, world: World) -> Tag:
    granted = contract.grant
    # Later releases must find the same digest, or they would replace every queued job.
    asked = (
        (granted.queue, granted.user, granted.spec.account, granted.spec.partition),
        sorted(contract.options.model_dump(exclude_defaults=True).items()),
        sorted(Counter(seat.demand.requests for seat in seats).items()),
    )
    shape = blake2b(repr(asked).encode(), digest_size=4).hexdigest()
    first = next(seat.member.pod for seat in seats if seat.member)
    return Tag(world.cluster, granted.queue, gang.key, len(seats), shape, anchor_of(first), first.scheduler)


def _submit(
    gang: Gang, tag: Tag, seats: Sequence[Seat], contract: Contract, world: World, decision: Decision
) -> None:
    if gang.setback and world.now < gang.setback.until:
        decision.wait = gang.setback.wait
        decision.wake_at(gang.setback.until)
        return
    offered = offers(seats, contract.grant.spec.partition, world.room)
    if isinstance(offered, Wait):
        decision.wait = offered
    else:
        decision.actions.append(Submit(_request(tag, seats, offered, contract, world), offered[0].nodes))


def _request(
    tag: Tag, seats: Sequence[Seat], offered: Sequence[Offer], contract: Contract, world: World
) -> JobRequest:
    options, granted = contract.options, contract.grant
    partition = world.room.partitions[granted.spec.partition]
    sharing = Sharing.SHARED
    if options.exclusive:
        sharing = Sharing.EXCLUSIVE
    elif any(offer.part.size.gres and offer.meets_batch_jobs for offer in offered) and not all(
        names_its_devices(seat.demand.requests) for seat in seats
    ):
        sharing = Sharing.PODS_ONLY  # the kubelet picks the device, and might pick a batch job's
    return JobRequest(
        tag=tag,
        name=options.job_name or str(tag.gang),
        user=granted.user,
        account=granted.spec.account,
        partition=granted.spec.partition,
        parts=tuple(offer.part for offer in offered),
        external=world.site.external_jobs and any(node.external for node in partition),
        sharing=sharing,
        qos=granted.qos,
        time_limit=contract.time_limit,
        reservation=options.reservation,
        constraint=options.constraint,
        licenses=options.licenses,
        nice=options.nice,
        wckey=options.wckey,
        switches=options.switches,
        switch_wait=options.switch_wait,
        segment=options.segment,
    )


def _queued(job: Job, seats: Sequence[Seat], contract: Contract, world: World, decision: Decision) -> None:
    decision.phase = Phase.QUEUED
    decision.wait = Wait(Cause.QUEUED, _pending_message(job))
    if job.configuring:
        return
    offered = offers(seats, contract.grant.spec.partition, world.room)
    if isinstance(offered, Wait):  # it keeps its place, since nodes come back
        decision.wait = Wait(Cause.QUEUED, f"{decision.wait.message}; {offered.message}")
        return
    excluded = tuple(offer.part.excluded for offer in offered)
    if len(excluded) == len(job.excluded) and excluded != job.excluded:
        decision.actions.append(Exclude(job, excluded))


def _pending_message(job: Job) -> str:
    if job.configuring:
        return f"Slurm job {job.id} is configuring its nodes"
    reason = "" if job.reason in ("", "None") else f": {job.reason}"
    detail = f" ({job.detail})" if job.detail and job.detail != job.reason else ""
    start = (
        f"; expected start {datetime.fromtimestamp(job.start, UTC):%Y-%m-%d %H:%M} UTC" if job.start else ""
    )
    return f"Slurm job {job.id} is pending{reason}{detail}{start}"
