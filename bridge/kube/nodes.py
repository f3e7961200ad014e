"""Reading a node."""

from bridge.kube.demands import amounts
from bridge.kube.kinds import Json
from bridge.model.demand import NODE_NAME_FIELD, Taint
from bridge.model.node import Node


def read_node(body: Json, _before: Node | None = None) -> Node:
    metadata, spec, status = body["metadata"], body.get("spec", {}), body.get("status", {})
    conditions = {condition["type"]: condition["status"] for condition in status.get("conditions", ())}
    addresses = {address["type"]: address["address"] for address in status.get("addresses", ())}
    return Node(
        name=metadata["name"],
        labels={**metadata.get("labels", {}), NODE_NAME_FIELD: metadata["name"]},
        annotations=metadata.get("annotations", {}),
        taints=tuple(Taint(t["key"], t.get("value", ""), t["effect"]) for t in spec.get("taints", ())),
        allocatable=dict(amounts(status.get("allocatable"))),
        ready=conditions.get("Ready") == "True",
        cordoned=spec.get("unschedulable", False),
        address=addresses.get("InternalIP", ""),
        strict_groups=status.get("features", {}).get("supplementalGroupsPolicy", False),
    )
