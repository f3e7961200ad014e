"""DRA as the model sees it: a node's devices and a pod's claims, counted like any other resource."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from bridge.kube.device_selectors import Conditions, attribute, attributes_of, conditions_of, meets
from bridge.kube.discovery import Discovered
from bridge.kube.kinds import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE, Json, Kind
from bridge.kube.store import Key, Store
from bridge.model.demand import NODE_NAME_FIELD, Requirement, Terms
from bridge.model.devices import Claim, Device, DeviceId, DeviceRequest
from bridge.model.errors import Refusal
from bridge.model.gang import Claims
from bridge.model.node import Node
from bridge.model.pod import Pod
from bridge.model.resources import CLASS, gres_for

Attributes = Mapping[str, object]

# A device with any of these needs more than to be named in a claim.
_NOT_PLAIN = ("taints", "consumesCounters", "allowMultipleAllocations", "bindingConditions")
_REQUEST_FIELDS = {"deviceClassName", "selectors", "allocationMode", "count", "tolerations"}


class Devices:
    """`on_freed` is called when a device is no longer held."""

    def __init__(self, objects: Discovered, nodes: Store[Node], pods: Store[Pod]) -> None:
        self.held: dict[DeviceId, Key] = {}  # by which claim
        self.on_freed: Callable[[], None] = lambda: None
        self._objects, self._nodes, self._pods = objects, nodes, pods
        self._published: dict[str, list[tuple[Device, Attributes]]] = {}  # by node
        self._slices: dict[str, set[str]] = {}  # by node
        self._node_of_slice: dict[str, str] = {}
        self._holding: dict[Key, list[DeviceId]] = {}  # by claim
        self._users: dict[Key, set[Key]] = {}  # pods, by claim
        self._matching: dict[tuple[str, Conditions], Terms] = {}
        objects.listeners.append(self._on_object)
        pods.listeners.append(self._on_pod)

    def on_node(self, node: Node) -> Node:
        devices = tuple(device for device, _ in self._published.get(node.name, ()))
        if not devices and not node.devices:
            return node
        plain = {name: amount for name, amount in node.allocatable.items() if not name.startswith(CLASS)}
        return replace(node, devices=devices, allocatable=plain | Counter(d.resource for d in devices))

    def on_pod(self, pod: Pod) -> Pod:
        if not pod.resource_claims:
            return pod
        requests = Counter(
            {name: amount for name, amount in pod.demand.requests if not name.startswith(CLASS)}
        )
        for name in pod.resource_claims:
            with suppress(Refusal):  # `claims_of` says why
                for request, _ in self._requests(
                    self._objects.get(RESOURCE_CLAIM, pod.namespace, name) or {}
                ):
                    requests[request.resource] += request.amount
        return replace(pod, demand=replace(pod.demand, requests=tuple(sorted(requests.items()))))

    def claims_of(self, pod: Pod) -> Claims:
        """What a waiting pod's ResourceClaims ask of its node."""
        claims, node_terms = [], []
        for name in pod.resource_claims:
            body = self._objects.get(RESOURCE_CLAIM, pod.namespace, name) if name else None
            if not body or body["metadata"].get("deletionTimestamp"):
                return Claims(obstacle=f"resource claim {name or 'from its template'} does not exist yet")
            try:
                self._check_unshared(body, pod)
                requests = list(self._requests(body))
            except Refusal as refusal:
                return Claims(obstacle=f"resource claim {name}: {refusal}")
            node_terms += [self._nodes_where_all_meet(r.resource, asked) for r, asked in requests if asked]
            claims.append(Claim(name, tuple(r for r, _ in requests), "allocation" in body.get("status", {})))
        return Claims(tuple(node_terms), devices=tuple(claims))

    def _check_unshared(self, claim: Json, pod: Pod) -> None:
        users = (
            self._pods.items[key] for key in self._users.get((pod.namespace, claim["metadata"]["name"]), ())
        )
        others = [user.name for user in users if user.uid != pod.uid and not user.stopped]
        others += [
            user["name"] for user in claim.get("status", {}).get("reservedFor", ()) if user["uid"] != pod.uid
        ]
        if others:
            raise Refusal(
                f"{others[0]} uses it too, and a claim cannot be shared; use a ResourceClaimTemplate"
            )

    def _requests(self, claim: Json) -> Iterator[tuple[DeviceRequest, Conditions]]:
        wanted = claim.get("spec", {}).get("devices", {})
        if wanted.get("constraints"):
            raise Refusal("constraints between devices cannot be honoured, since Slurm picks them")
        for request in wanted.get("requests", ()):
            exactly = request.get("exactly", {"firstAvailable": True})
            odd = [name for name, value in exactly.items() if value and name not in _REQUEST_FIELDS]
            if odd or exactly.get("allocationMode") == "All":
                raise Refusal(f"{odd[0] if odd else 'allocationMode All'} is not supported; ask for a count")
            name = exactly["deviceClassName"]
            if not (device_class := self._objects.get(DEVICE_CLASS, "", name)):
                raise Refusal(f"DeviceClass {name} does not exist")
            asked = conditions_of(exactly.get("selectors"))
            resource = _resource(
                name, attribute(asked | conditions_of(device_class["spec"].get("selectors")), "profile")
            )
            if resource is None:
                cure = (
                    "select one `profile`"
                    if _resource(name, "any")
                    else "an admin can add it to SBRIDGE_GRES"
                )
                raise Refusal(f"DeviceClass {name} maps to no Slurm GRES; {cure}")
            yield DeviceRequest(request["name"], resource, exactly.get("count", 1)), asked

    def _nodes_where_all_meet(self, resource: str, conditions: Conditions) -> Terms:
        """Slurm picks among a node's devices, so a selector can only pick the node."""
        if (resource, conditions) not in self._matching:
            if len(self._matching) > 1024:
                self._matching.clear()
            names = tuple(
                node
                for node, devices in self._published.items()
                if all(meets(attributes, conditions) for d, attributes in devices if d.resource == resource)
            )
            self._matching[resource, conditions] = ((Requirement(NODE_NAME_FIELD, "In", names),),)
        return self._matching[resource, conditions]

    def _all(self, kind: Kind) -> Mapping[Key, Json]:
        return store.items if (store := self._objects.stores.get(kind)) else {}

    def _on_object(self, kind: Kind, key: Key | None) -> None:
        if kind == RESOURCE_SLICE and key:
            self._on_slices([key[1]])
        elif kind == RESOURCE_CLAIM and key:
            self._on_claim(key)
        elif kind in (RESOURCE_SLICE, RESOURCE_CLAIM, DEVICE_CLASS):
            self._on_slices([*self._node_of_slice, *(name for _, name in self._all(RESOURCE_SLICE))])
            for claim in {*self._all(RESOURCE_CLAIM), *self._holding, *self._users}:
                self._on_claim(claim)

    def _on_slices(self, names: list[str]) -> None:
        slices, nodes = self._all(RESOURCE_SLICE), set()
        for name in names:
            if node := self._node_of_slice.pop(name, None):
                self._slices[node].discard(name)
                nodes.add(node)
            if node := slices.get(("", name), {}).get("spec", {}).get("nodeName"):
                self._node_of_slice[name] = node
                self._slices.setdefault(node, set()).add(name)
                nodes.add(node)
        self._matching.clear()
        classes = self._classes()
        for node in nodes:
            specs = [slices["", name]["spec"] for name in sorted(self._slices[node])]
            self._published[node] = list(_published(specs, classes))
            if not specs:
                del self._published[node], self._slices[node]
            self._nodes.amend(("", node), self.on_node)

    def _classes(self) -> dict[str, Conditions]:
        classes = {}
        for (_, name), body in sorted(self._all(DEVICE_CLASS).items()):
            with suppress(Refusal):  # a claim on such a class is told why
                classes[name] = conditions_of(body["spec"].get("selectors"))
        return classes

    def _on_claim(self, key: Key) -> None:
        before = self._holding.pop(key, [])
        for device in before:
            if self.held.get(device) == key:
                del self.held[device]
        allocation = self._all(RESOURCE_CLAIM).get(key, {}).get("status", {}).get("allocation", {})
        results = [r for r in allocation.get("devices", {}).get("results", ()) if not r.get("adminAccess")]
        if results:
            self._holding[key] = [DeviceId(r["driver"], r["pool"], r["device"]) for r in results]
            self.held.update(dict.fromkeys(self._holding[key], key))
        elif before:
            self.on_freed()
        for pod in list(self._users.get(key, ())):
            self._pods.amend(pod, self.on_pod)

    def _on_pod(self, key: Key, old: Pod | None, new: Pod | None) -> None:
        for name in set(old.resource_claims) if old else ():
            self._users[key[0], name].discard(key)
            if not self._users[key[0], name]:
                del self._users[key[0], name]
        for name in new.resource_claims if new else ():
            self._users.setdefault((key[0], name), set()).add(key)


def _resource(device_class: str, profile: object) -> str | None:
    names = [f"{CLASS}{device_class}:{profile}"] if profile else []
    return next(filter(gres_for, [*names, CLASS + device_class]), None)


def _published(specs: list[Json], classes: Mapping[str, Conditions]) -> Iterator[tuple[Device, Attributes]]:
    """A device counts once, for the first class that selects it and maps to a GRES."""
    by_age = sorted(specs, key=lambda spec: spec["pool"]["generation"])
    newest = {(spec["driver"], spec["pool"]["name"]): spec["pool"]["generation"] for spec in by_age}
    for spec in specs:
        driver, pool = spec["driver"], spec["pool"]["name"]
        for body in spec.get("devices", ()) if spec["pool"]["generation"] == newest[driver, pool] else ():
            attributes = attributes_of(driver, body)
            profile, model = (attribute(attributes.items(), name) for name in ("profile", "productName"))
            resources = (
                _resource(name, profile) for name, wanted in classes.items() if meets(attributes, wanted)
            )
            if (resource := next(filter(None, resources), None)) and not any(map(body.get, _NOT_PLAIN)):
                index = _index(body["name"], attributes)
                yield (
                    Device(DeviceId(driver, pool, body["name"]), resource, index, str(model or "") or None),
                    attributes,
                )


def _index(name: str, attributes: Attributes) -> int | None:
    """Slurm numbers GPUs in the order of their device files, which `minor` follows best."""
    for number in (attribute(attributes.items(), key) for key in ("minor", "index")):
        if isinstance(number, int):
            return number
    return int(match[0]) if (match := re.search(r"\d+$", name)) else None
