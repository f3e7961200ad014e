"""What a pod's volume claims ask of its node, and getting a volume once the node is known."""

from collections.abc import Iterator

from bridge.kube import kinds
from bridge.kube.cache import Cache
from bridge.kube.client import Kube
from bridge.kube.demands import amounts, label_selector, node_selector
from bridge.kube.kinds import Json
from bridge.model.demand import NODE_NAME_FIELD, Requirement, Terms, selects
from bridge.model.gang import Claims
from bridge.model.pod import Pod

SELECTED_NODE = "volume.kubernetes.io/selected-node"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_ANYWHERE: Terms = ((),)


def storage_of(pod: Pod, cache: Cache) -> Claims:
    node_terms, unready, unprovisioned = [], [], []
    for name in pod.volume_claims:
        claim = cache.volume_claims.get(pod.namespace, name)
        where = _where(claim, pod, cache) if claim else "does not exist"
        if not claim or isinstance(where, str):
            return Claims(obstacle=f"volume claim {name} {where}")
        if where != _ANYWHERE:
            node_terms.append(where)
        if not (_is_bound(claim) and _volume_of(claim, cache)):
            unready.append(name)
            if not _is_under_way(claim, cache):
                unprovisioned.append(name)
    return Claims(tuple(node_terms), tuple(unready), tuple(unprovisioned))


async def provision(kube: Kube, cache: Cache, namespace: str, name: str, node_name: str) -> None:
    """Tell the provisioner which node was chosen, or reserve an existing volume there."""
    claim, node = cache.volume_claims.get(namespace, name), cache.nodes.get("", node_name)
    if not claim or not node or _is_under_way(claim, cache):
        return
    reachable = (v for v in _free_volumes(claim, cache) if any(selects(t, node.labels) for t in _affinity(v)))
    if volume := min(reachable, key=_capacity, default=None):
        metadata = {
            "resourceVersion": volume["metadata"]["resourceVersion"],
            "annotations": {"pv.kubernetes.io/bound-by-controller": "yes"},
        }
        owner = {"namespace": namespace, "name": name, "uid": claim["metadata"]["uid"]}
        path = kinds.VOLUMES.path(name=volume["metadata"]["name"])
        cache.volumes.put(await kube.patch(path, {"metadata": metadata, "spec": {"claimRef": owner}}))
    elif _storage_class(claim, cache).get("provisioner") != _NO_PROVISIONER:
        patch = {"metadata": {"annotations": {SELECTED_NODE: node_name}}}
        cache.volume_claims.put(await kube.patch(kinds.VOLUME_CLAIMS.path(namespace, name), patch))


def _where(claim: Json, pod: Pod, cache: Cache) -> Terms | str:
    """The nodes from which the claim can be used, or why there are none."""
    if claim["metadata"].get("deletionTimestamp"):
        return "is being deleted"
    if "ReadWriteOncePod" in claim["spec"].get("accessModes", ()) and (
        user := _other_user(claim, pod, cache)
    ):
        return f"is ReadWriteOncePod, and pod {user.name} has it"
    storage_class = _storage_class(claim, cache)
    if not _is_bound(claim) and storage_class.get("volumeBindingMode") != "WaitForFirstConsumer":
        return "is not bound yet"
    if volume := _volume_of(claim, cache):
        return _affinity(volume)
    if node := _selected_node(claim):
        return ((Requirement(NODE_NAME_FIELD, "In", (node,)),),)
    if claim["spec"].get("volumeName"):
        return "names a volume that does not exist"
    if storage_class["provisioner"] == _NO_PROVISIONER:
        terms = {term for volume in _free_volumes(claim, cache) for term in _affinity(volume)}
        return tuple(sorted(terms)) or "matches no free volume"
    topologies = tuple(
        tuple(Requirement(e["key"], "In", tuple(e["values"])) for e in term["matchLabelExpressions"])
        for term in storage_class.get("allowedTopologies", ())
    )
    return topologies or _ANYWHERE


def _other_user(claim: Json, pod: Pod, cache: Cache) -> Pod | None:
    name = claim["metadata"]["name"]
    users = (p for p in cache.pods.values() if name in p.volume_claims and p.namespace == pod.namespace)
    return next((user for user in users if user.node and not user.stopped), None)


def _is_bound(claim: Json) -> bool:
    return bool(claim.get("status", {}).get("phase") == "Bound")


def _selected_node(claim: Json) -> str:
    return str(claim["metadata"].get("annotations", {}).get(SELECTED_NODE, ""))


def _storage_class(claim: Json, cache: Cache) -> Json:
    return cache.storage_classes.get("", claim["spec"].get("storageClassName", "")) or {}


def _affinity(volume: Json) -> Terms:
    required = volume["spec"].get("nodeAffinity", {}).get("required")
    return node_selector(required) if required else _ANYWHERE


def _capacity(volume: Json) -> int:
    return amounts(volume["spec"]["capacity"])["storage"]


def _volume_of(claim: Json, cache: Cache) -> Json | None:
    """The volume that the claim is bound to, or that is reserved for it."""
    if name := claim["spec"].get("volumeName"):
        return cache.volumes.get("", name)
    uid = claim["metadata"]["uid"]
    return next((v for v in cache.volumes.values() if v["spec"].get("claimRef", {}).get("uid") == uid), None)


def _is_under_way(claim: Json, cache: Cache) -> bool:
    return bool(_selected_node(claim) or _volume_of(claim, cache))


def _free_volumes(claim: Json, cache: Cache) -> Iterator[Json]:
    wanted = claim["spec"]
    size = amounts(wanted["resources"].get("requests"))["storage"]
    selector = label_selector(wanted.get("selector", {}))
    for volume in cache.volumes.values():
        offered = volume["spec"]
        if (
            "claimRef" not in offered
            and not volume["metadata"].get("deletionTimestamp")
            and all(offered.get(key) == wanted.get(key) for key in ("storageClassName", "volumeMode"))
            and set(wanted["accessModes"]) <= set(offered["accessModes"])
            and _capacity(volume) >= size
            and selects(selector, volume["metadata"].get("labels", {}))
        ):
            yield volume
