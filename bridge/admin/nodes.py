"""Each node as both systems see it."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from bridge.admin.drift import Drift, Kind
from bridge.admin.queue import batch_jobs
from bridge.model.demand import Selector, selects
from bridge.model.node import Node
from bridge.model.resources import gres_in
from bridge.model.site import SlurmNode
from bridge.model.size import Size
from bridge.model.units import MIB
from bridge.operator.nodes import fixes
from bridge.operator.nodes.fixes import Fix
from bridge.operator.nodes.plan import plan
from bridge.operator.nodes.sync import survey
from bridge.scheduler.view import View

_NOT_STATES = {"EXTERNAL", "DYNAMIC_NORM"}
_BASE_STATES = {"IDLE", "MIXED", "ALLOCATED", "DOWN", "FUTURE", "ERROR", "UNKNOWN"}


def mismatches(view: View) -> dict[Drift, Fix | None]:
    """With no fix where the service has none either."""
    planned = plan(survey(view))
    found: dict[Drift, Fix | None] = {
        Drift(Kind.NODE, None, f"node/{fix.node}", None, _problem(fix), str(fix)): fix
        for fix in planned
        if not isinstance(fix, fixes.ShowState)
    }
    notes, registering = (
        _notes(view, planned),
        {fix.node for fix in planned if isinstance(fix, fixes.Register)},
    )
    for name, node in view.room.nodes.items():
        if name not in view.inventory.nodes and name not in registering:
            advice = notes.get(node.name) or "add it to Slurm"
            found[Drift(Kind.NODE, None, f"node/{name}", None, "Slurm does not know it", advice, False)] = (
                None
            )
    return found


def rows(view: View, selector: Selector = ()) -> list[dict[str, Any]]:
    """Every managed node, and every node of Slurm's."""
    planned = plan(survey(view))
    notes = _notes(view, planned)
    due = {
        fix.node: f"the bridge has yet to {fix}" for fix in planned if not isinstance(fix, fixes.ShowState)
    }
    unmanaged = {node.slurm_name: node for node in view.cache.nodes.values()}
    batch = Counter(allotment.node for job in batch_jobs(view) for allotment in job.allocation)
    found = []
    for name in sorted({*view.room.nodes, *view.inventory.nodes}, key=lambda name: (len(name), name)):
        node, known = view.room.nodes.get(name) or unmanaged.get(name), view.inventory.nodes.get(name)
        if selector and not (node and selects(selector, node.labels)):
            continue
        remarks = (
            due.get(name),
            notes.get(node.name) if node and node.managed else known.reason if known else None,
            shortfall(node, known) if node and known and node.managed else None,
        )
        found.append(
            {
                "name": name,
                "kubernetesName": node and node.name,
                "kubernetes": _kubernetes_state(node),
                "slurm": known and _slurm_state(known),
                "type": known and ("external" if known.external else "slurmd"),
                "partitions": sorted(known.partitions) if known else [],
                "size": known and _amounts(known.size),
                "allocated": known and _amounts(known.used),
                "pods": sum(pod.allocated for pod in view.room.pods_on(name)),
                "batchJobs": batch[name],
                "note": "; ".join(filter(None, remarks)) or None,
            }
        )
    return found


def shortfall(node: Node, known: SlurmNode) -> str | None:
    """What Slurm can hand out on a node, and its kubelet would turn away."""
    has = node.allocatable
    offered = Size(has.get("cpu", 0) // 1000, has.get("memory", 0) // MIB, gres_in(has.items()))
    if offered.count("shard"):  # the kubelet shows a shared GPU only as its shares
        offered |= Size(gres=known.size.gres)
    slurms, kubelets = _amounts(known.size), _amounts(offered)
    short = [f"{what} {slurms[what]} > {kubelets[what]}" for what in slurms if slurms[what] > kubelets[what]]
    return f"Slurm has more than the kubelet: {', '.join(short)}" if short else None


def _notes(view: View, planned: Iterable[Fix]) -> dict[str, str | None]:
    """What the service shows on each Kubernetes node, or would if it ran."""
    shown = {node.name: node.annotations.get(fixes.STATE) for node in view.room.nodes.values()}
    return shown | {fix.node: fix.state for fix in planned if isinstance(fix, fixes.ShowState)}


def _problem(fix: Fix) -> str:
    match fix:
        case fixes.SetTaint():
            return "its taint and its label disagree"
        case fixes.Drain():
            return "Slurm's drain does not match Kubernetes"
        case fixes.Undrain():
            return "it is drained for a reason that has passed"
        case fixes.Revive() | fixes.Reconfigure():
            return "Slurm has marked it NOT_RESPONDING"
        case fixes.Update() | fixes.Join():
            return "Slurm's description of it is out of date"
        case fixes.Register():
            return "Slurm does not know it"
    return "only Slurm has it"


def _kubernetes_state(node: Node | None) -> str | None:
    if node is None:
        return None
    if not node.managed:
        return "Unmanaged"
    return ("Ready" if node.ready else "NotReady") + (",Cordoned" if node.cordoned else "")


def _slurm_state(node: SlurmNode) -> str:
    states = sorted(node.states - _NOT_STATES, key=lambda state: (state not in _BASE_STATES, state))
    return "+".join(states).lower()


def _amounts(size: Size) -> dict[str, int]:
    return {"cpus": size.cpus, "memoryMiB": size.memory, "gpus": size.gpus}
