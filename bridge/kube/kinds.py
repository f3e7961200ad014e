"""Kinds of object, and read access to the cached ones."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from bridge.model import names
from bridge.model.pod import Ref

Json = dict[str, Any]


class Kind(NamedTuple):
    group: str  # empty for the core group
    kind: str

    @classmethod
    def of(cls, ref: Ref) -> "Kind":
        return cls(ref.api_version.rpartition("/")[0], ref.kind)


@dataclass(frozen=True, slots=True)
class Endpoint:
    """Where a cluster serves a kind."""

    api_version: str
    plural: str

    def path(
        self, namespace: str | None = None, name: str | None = None, subresource: str | None = None
    ) -> str:
        root = "/apis" if "/" in self.api_version else "/api"
        scope = f"namespaces/{namespace}" if namespace else None
        return "/".join(filter(None, (root, self.api_version, scope, self.plural, name, subresource)))


PODS = Endpoint("v1", "pods")
NODES = Endpoint("v1", "nodes")
CONFIG_MAPS = Endpoint("v1", "configmaps")
EVENTS = Endpoint("v1", "events")
NAMESPACES = Endpoint("v1", "namespaces")
VOLUMES = Endpoint("v1", "persistentvolumes")
VOLUME_CLAIMS = Endpoint("v1", "persistentvolumeclaims")
STORAGE_CLASSES = Endpoint("storage.k8s.io/v1", "storageclasses")
QUEUES = Endpoint(f"{names.GROUP}/v1alpha1", "slurmqueues")
HOLDS = Endpoint(f"{names.GROUP}/v1alpha1", "slurmholds")


RESOURCE_CLAIM = Kind("resource.k8s.io", "ResourceClaim")
RESOURCE_SLICE = Kind("resource.k8s.io", "ResourceSlice")
DEVICE_CLASS = Kind("resource.k8s.io", "DeviceClass")
DRA_KINDS = (RESOURCE_CLAIM, RESOURCE_SLICE, DEVICE_CLASS)


class Objects(Protocol):
    """The groups and owners in the watch cache, as the API server sent them."""

    def readable(self, kind: Kind) -> bool:
        """Whether an object of this kind is worth waiting for: a dialect knows it, and RBAC allows it."""

    def get(self, kind: Kind, namespace: str, name: str) -> Json | None:
        """None if it does not exist, or the watch has yet to bring it."""


def controller_of(metadata: Json) -> Ref | None:
    for owner in metadata.get("ownerReferences", ()):
        if owner.get("controller"):
            return Ref(owner["apiVersion"], owner["kind"], owner["name"], owner["uid"])
    return None
