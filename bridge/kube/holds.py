"""Keeping a workload from starting new pods after Slurm has ended its job on purpose."""

import structlog

from bridge.kube import dialects
from bridge.kube.cache import Cache
from bridge.kube.client import ApiError, Kube
from bridge.kube.kinds import HOLDS, Kind
from bridge.model.group import Workload
from bridge.model.pod import Ref

log = structlog.get_logger()


def why_held(cache: Cache, namespace: str, workload: Workload) -> str | None:
    ref = workload.ref
    if held := cache.holds.get(namespace, ref.uid):
        cure = f"sbridge resume -n {namespace} {ref.kind.lower()}/{ref.name}"
        why = held["spec"].get("reason") or "it has a SlurmHold"
        return f"{ref.kind} {ref.name} is held, because {why}; to go on, run: {cure}"
    return f"{ref.kind} {ref.name} is suspended" if workload.suspended else None


async def hold(
    kube: Kube, cache: Cache, namespace: str, workload: Workload, job_id: int | None, why: str
) -> None:
    """Suspend the workload where it can be, else create a SlurmHold that goes when the workload does."""
    ref = workload.ref
    if workload.suspendable:
        try:
            return await set_suspended(kube, cache, namespace, ref, suspended=True)
        except ApiError as error:
            log.warning("cannot suspend; holding instead", kind=ref.kind, name=ref.name, error=str(error))
    owner = {"apiVersion": ref.api_version, "kind": ref.kind, "name": ref.name, "uid": ref.uid}
    body = {
        "apiVersion": HOLDS.api_version,
        "kind": "SlurmHold",
        "metadata": {"name": ref.uid, "ownerReferences": [owner]},
        "spec": {"workload": {"kind": ref.kind, "name": ref.name}, "jobId": job_id, "reason": why},
    }
    try:
        cache.holds.put(await kube.create(HOLDS.path(namespace), body))
    except ApiError as error:
        # The pods must stop all the same, as when their namespace is being deleted.
        if error.status != 409:
            log.warning("cannot hold", kind=ref.kind, name=ref.name, error=str(error))
    return None


async def set_suspended(kube: Kube, cache: Cache, namespace: str, ref: Ref, *, suspended: bool) -> None:
    kind = Kind.of(ref)
    store = cache.objects.stores[kind]
    patch = {**dialects.suspension(kind, suspended), "metadata": {"uid": ref.uid}}
    store.put(await kube.patch(store.endpoint.path(namespace, ref.name), patch))
