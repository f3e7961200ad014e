"""Allocating a ResourceClaim for a pod. Kubernetes' own controller frees it when the pod has ended."""

from collections.abc import Iterator, Sequence

from bridge.kube.cache import Cache
from bridge.kube.client import Kube
from bridge.kube.kinds import DEVICE_CLASS, RESOURCE_CLAIM, Json
from bridge.model.devices import DeviceId
from bridge.model.errors import Unavailable
from bridge.model.pod import Pod

_FINALIZER = "resource.kubernetes.io/delete-protection"


async def reserve(
    kube: Kube, cache: Cache, pod: Pod, name: str, node: str, devices: Sequence[tuple[str, DeviceId]]
) -> None:
    claim = _cached(cache, pod, name)
    if _FINALIZER not in (finalizers := claim["metadata"].get("finalizers", [])):
        claim = await _patch(kube, cache, claim, None, metadata={"finalizers": [*finalizers, _FINALIZER]})
    results = [
        {"request": request, "driver": d.driver, "pool": d.pool, "device": d.name} for request, d in devices
    ]
    on_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    allocation = {
        "devices": {"results": results, "config": list(_configuration(claim, cache))},
        "nodeSelector": {"nodeSelectorTerms": [on_node]},
    }
    user = {"resource": "pods", "name": pod.name, "uid": pod.uid}
    await _patch(kube, cache, claim, "status", status={"allocation": allocation, "reservedFor": [user]})


async def unreserve(kube: Kube, cache: Cache, pod: Pod, name: str) -> None:
    cleared = dict.fromkeys(["allocation", "reservedFor", "devices"])
    await _patch(kube, cache, _cached(cache, pod, name), "status", status=cleared)


def _cached(cache: Cache, pod: Pod, name: str) -> Json:
    if claim := cache.objects.get(RESOURCE_CLAIM, pod.namespace, name):
        return claim
    raise Unavailable(f"resource claim {name} has gone")


async def _patch(kube: Kube, cache: Cache, claim: Json, subresource: str | None, **patch: Json) -> Json:
    """Only if the claim is still as it was read."""
    store, metadata = cache.objects.stores[RESOURCE_CLAIM], claim["metadata"]
    patch["metadata"] = {**patch.get("metadata", {}), "resourceVersion": metadata["resourceVersion"]}
    reply = await kube.patch(store.endpoint.path(metadata["namespace"], metadata["name"], subresource), patch)
    store.put(reply)
    return reply


def _configuration(claim: Json, cache: Cache) -> Iterator[Json]:
    """The driver reads its settings from the allocation alone."""
    wanted = claim["spec"]["devices"]
    for request in wanted.get("requests", ()):
        device_class = cache.objects.get(DEVICE_CLASS, "", request["exactly"]["deviceClassName"]) or {}
        for config in device_class.get("spec", {}).get("config", ()):
            yield {"source": "FromClass", "requests": [request["name"]], **config}
    for config in wanted.get("config", ()):
        yield {"source": "FromClaim", **config}
