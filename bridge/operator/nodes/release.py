"""Giving the nodes back to kube-scheduler once the bridge is gone."""

from collections.abc import AsyncIterator

from bridge.kube.client import JSON_PATCH, Kube
from bridge.kube.kinds import NODES, Json
from bridge.model import names
from bridge.operator.nodes.fixes import STATE


async def release_nodes(kube: Kube) -> AsyncIterator[str]:
    """Yields each node that it has changed. The label is the admin's, and stays."""
    nodes = [node async for page in kube.pages(NODES.path()) for node in page["items"]]
    for node in nodes:
        if patch := _removals(node):
            await kube.patch(NODES.path(name=node["metadata"]["name"]), patch, JSON_PATCH)
            yield node["metadata"]["name"]


def _removals(node: Json) -> list[Json]:
    patch: list[Json] = []
    for index, taint in reversed(list(enumerate(node["spec"].get("taints", ())))):
        if taint["key"] == names.MANAGED:
            at = f"/spec/taints/{index}"
            patch += [{"op": "test", "path": at, "value": taint}, {"op": "remove", "path": at}]
    if STATE in node["metadata"].get("annotations", ()):
        patch.append({"op": "remove", "path": f"/metadata/annotations/{STATE.replace('/', '~1')}"})
    return patch
