"""The checks of what Slurm has: each queue's identity and partition, the nodes, and how jobs end."""

from collections.abc import AsyncIterator, Iterator, Sequence

from bridge.admin.doctor.check import Check, Verdict, expect
from bridge.admin.doctor.kubernetes import Facts
from bridge.admin.nodes import shortfall
from bridge.admin.queue import hostlist
from bridge.model import names
from bridge.model.access import charges_callers
from bridge.model.errors import BridgeError, Refusal
from bridge.model.queue import QueueSpec
from bridge.model.site import Association, Site
from bridge.operator.queues import readiness
from bridge.scheduler.inventory import Inventory
from bridge.settings import Settings
from bridge.slurm.api import Slurm

_START_ACCOUNTING = "start slurmdbd, and give it the same AuthAltTypes and AuthAltParameters as slurmctld"


async def examine(
    slurm: Slurm, site: Site, inventory: Inventory, settings: Settings, facts: Facts
) -> AsyncIterator[Check]:
    users = {user for spec in facts.queues.values() if isinstance(spec, QueueSpec) for user in spec.users}
    associations: dict[str, Sequence[Association] | BridgeError]
    try:
        await slurm.graceful_qos()
        associations = {user: await slurm.associations(user) for user in users}
        yield Check("accounting", Verdict.OK, "slurmdbd answers")
    except BridgeError as error:
        associations = dict.fromkeys(users, error)
        yield Check("accounting", Verdict.FAILED, str(error), _START_ACCOUNTING)
    for name, spec in sorted(facts.queues.items()):
        ready = readiness(spec, inventory.partitions, associations, settings.slurm_user)
        if ready.status == "True" and isinstance(spec, QueueSpec):
            good = f"user {spec.user}, account {spec.account}, partition {spec.partition}"
            fix = f"list some: kubectl edit slurmqueue {name}"
            usable = spec.namespaces or spec.spod
            yield expect(f"queue {name}", usable, good, "no namespace may use it", fix, Verdict.WARNING)
        else:
            detail, _, command = ready.message.partition("; run: ")
            yield Check(
                f"queue {name}", Verdict.FAILED, detail, _queue_fix(name, spec, ready.reason, command)
            )
        if (
            isinstance(spec, QueueSpec)
            and spec.spod
            and not charges_callers(spec, spec.spod.namespace, facts.queues)
        ):
            detail = f"tenants may use {spec.spod.namespace}, so `spod --queue` cannot charge callers"
            yield Check(f"spod of queue {name}", Verdict.WARNING, detail, "give spod a namespace of its own")
    for partition in sorted({s.partition for s in facts.queues.values() if isinstance(s, QueueSpec)}):
        if partition in inventory.partitions:
            yield _partition(partition, inventory, facts)
    for check in _nodes(inventory, facts):
        yield check
    if site.external_jobs and any(node.external for node in inventory.nodes.values()):
        problem = await slurm.outcome_problem()
        yield expect(
            "outcomes",
            not problem,
            "jobs on external nodes end COMPLETED or FAILED, as their pods did",
            f"jobs on external nodes end CANCELLED, with the code only in DerivedExitCode: {problem}",
            f"install libslurm {site.release} beside the bridge, or set SBRIDGE_SLURM_HELPER_PYTHON",
            Verdict.WARNING,
        )


def _queue_fix(name: str, spec: QueueSpec | Refusal, reason: str, command: str) -> str:
    edit = f"kubectl edit slurmqueue {name}"
    if reason == "SlurmUnavailable":
        return _START_ACCOUNTING
    if reason == "QosNotAllowed" and isinstance(spec, QueueSpec):
        qos = ",".join(filter(None, (spec.qos, *spec.allowed_qos)))
        users = ",".join(sorted(spec.users))
        return f"run: sacctmgr modify user {users} where account={spec.account} set qos+={qos}; or: {edit}"
    return f"run: {command or edit}"


def _partition(name: str, inventory: Inventory, facts: Facts) -> Check:
    label = f"partition {name}"
    nodes = [node for node in inventory.nodes.values() if name in node.partitions]
    managed = [node for node in nodes if node.name in facts.managed]
    if not managed:
        fix = f"label its Kubernetes nodes {names.MANAGED}=true; if names differ, annotate {names.SLURM_NAME}"
        return Check(
            label, Verdict.FAILED, f"none of its {len(nodes)} nodes is a managed Kubernetes node", fix
        )
    if not inventory.partitions[name].up:
        return Check(
            label, Verdict.WARNING, "it is not up", f"run: scontrol update partition={name} state=up"
        )
    serving = sum(node.takes_jobs or "COMPLETING" in node.states for node in managed)
    detail = f"{len(managed)} of its {len(nodes)} nodes are managed, and {serving} of those are in service"
    return expect(label, serving, detail, detail, "see why: sbridge nodes", Verdict.WARNING)


def _nodes(inventory: Inventory, facts: Facts) -> Iterator[Check]:
    if unknown := facts.managed.keys() - inventory.nodes.keys():
        detail = f"Slurm does not know the managed nodes {hostlist(unknown)}"
        yield Check("node names", Verdict.WARNING, detail, "see why: sbridge reconcile")
    known = ((node, inventory.nodes[name]) for name, node in facts.managed.items() if name in inventory.nodes)
    if short := {slurms.name: why for node, slurms in known if (why := shortfall(node, slurms))}:
        yield Check(
            "node sizes",
            Verdict.WARNING,
            f"on {hostlist(short)}, pods may not fit what they get; {next(iter(short.values()))}",
            "set CoreSpecCount and MemSpecLimit to what Kubernetes reserves, and check the GPU device plugin",
        )
