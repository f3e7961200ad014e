"""Letting a workload go on after its job was cancelled or ran out of time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bridge.admin.snapshot import Standing
from bridge.admin.targets import Target, find, owner_in
from bridge.kube import holds
from bridge.kube.cache import Cache
from bridge.kube.client import ApiError
from bridge.kube.dialects import kueue
from bridge.kube.dialects.lineage import Lineage, at
from bridge.kube.dialects.registry import OWNERS
from bridge.kube.kinds import HOLDS
from bridge.kube.pod_writes import is_overtaken
from bridge.model.errors import Refusal
from bridge.model.pod import Pod, Ref
from bridge.scheduler.view import View


@dataclass(frozen=True, slots=True)
class Held:
    """A workload that starts no pods, or whose pods the bridge keeps waiting."""

    namespace: str
    ref: Ref
    suspended: bool  # otherwise it has a SlurmHold

    def __str__(self) -> str:
        return f"{self.namespace}/{self.ref.kind.lower()}/{self.ref.name}"


def held_workloads(cache: Cache, target: Target) -> Iterator[Held]:
    """Those that `target` names directly: a suspended workload has no pods to be found by."""
    target = Target(owner_in(target.text), target.scope)
    for (namespace, uid), body in cache.holds.items.items():
        spec = body["spec"]
        kind, name = spec["workload"]["kind"], spec["workload"]["name"]
        if target.names(namespace, kind, name) or (target.job_id and target.job_id == spec.get("jobId")):
            yield Held(namespace, Ref("", kind, name, uid), suspended=False)
    for kind, store in cache.objects.stores.items():
        field = OWNERS[kind].suspend if kind in OWNERS else ()
        for (namespace, name), body in store.items.items() if field else ():
            if target.names(namespace, kind.kind, name) and at(body, *field):
                ref = Ref(store.endpoint.api_version, kind.kind, name, body["metadata"]["uid"])
                yield Held(namespace, ref, suspended=True)


def workloads_to_resume(view: View, standings: Sequence[Standing], target: Target) -> list[Held]:
    held = list(held_workloads(view.cache, target))
    if len({str(one) for one in held}) > 1:
        raise target.ambiguous([str(one) for one in held])
    if held:
        return held
    found = find(view, standings, target)
    owners = {(s.gang.key.namespace, w.ref.kind, w.ref.name) for s in found if (w := s.gang.group.workload)}
    names = ["/".join(owner) for owner in owners]
    if (job := view.tracker.own.get(target.job_id or 0)) and job.mark:
        names.append(str(job.mark.gang))
    elif not found:
        raise Refusal(
            f"nothing named {target.text:.300} is held or suspended in {target.scope}; see -n and -A"
        )
    return list(
        {one: None for name in names for one in held_workloads(view.cache, Target(name, target.scope))}
    )


async def resume(view: View, held: Held) -> None:
    if held.suspended:
        lineage = Lineage.trace(Pod(held.namespace, "", ""), view.cache.objects, held.ref)
        if kueue.manages(lineage):
            raise Refusal(f"Kueue has suspended {held}, and resumes it when it is admitted")
        await holds.set_suspended(view.kube, view.cache, held.namespace, held.ref, suspended=False)
        return
    try:
        await view.kube.call("DELETE", HOLDS.path(held.namespace, held.ref.uid))
    except ApiError as error:
        if not is_overtaken(error):
            raise
