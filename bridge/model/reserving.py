"""What must be made ready on the chosen nodes before a gang is bound: volumes, and claimed devices."""

from bridge.model.actions import Decision, Provision, Reserve, Unreserve
from bridge.model.devices import choose
from bridge.model.gang import Gang
from bridge.model.job import Job
from bridge.model.placement import Placement
from bridge.model.report import Cause, Wait
from bridge.model.resources import names_its_devices
from bridge.model.room import Room


def await_volumes(placement: Placement, room: Room, decision: Decision) -> Wait | None:
    unready = {
        claim: (seat.member, room.nodes[node].name)
        for seat, node in reversed(placement)  # the first of several pods that share a claim decides
        if seat.member
        for claim in seat.member.claims.unready
    }
    wait = None
    for claim, (member, node) in unready.items():
        wait = Wait(Cause.VOLUME, f"waiting for volume claim {claim} on {node}")
        if claim in member.claims.unprovisioned:
            decision.actions.append(Provision(member.pod, claim, node))
    return wait


def leftovers(gang: Gang) -> list[Unreserve]:
    """Devices that a crash or a failed binding left with pods that are still waiting."""
    return [
        Unreserve(member.pod, claim.name)
        for member in gang.waiting
        for claim in member.claims.devices
        if claim.allocated
    ]


def reserve_devices(placement: Placement, job: Job, room: Room, decision: Decision) -> Wait | None:
    """For every member or for none."""
    claiming = [(seat.member, node) for seat, node in placement if seat.member and seat.member.claims.devices]
    if not claiming:
        return None
    # If so the job shares its nodes, and any device but Slurm's choice could be a batch job's.
    shares = all(names_its_devices(seat.demand.requests) for seat, _ in placement)
    taken, reservations = {*room.held_devices, *room.promised_devices}, []
    for member, name in claiming:
        node = room.nodes[name]
        allotments = [allotment for allotment in job.allocation if allotment.node == name]
        exact = shares and not room.slurm_nodes[name].external
        for claim in member.claims.devices:
            results = []
            for request in claim.requests:
                devices = choose(request, node.devices, allotments, taken, must_be_exact=exact)
                if devices is None:
                    return Wait(
                        Cause.PLACEMENT, f"{node.name} does not publish the devices of Slurm job {job.id}"
                    )
                if claim.allocated or len(devices) < request.amount:
                    return Wait(
                        Cause.OCCUPIED, f"Slurm job {job.id} waits for devices on {node.name} to be freed"
                    )
                taken.update(devices)
                results += [(request.name, device) for device in devices]
            reservations.append(Reserve(member.pod, claim.name, node.name, tuple(results)))
    decision.actions += reservations
    return None
