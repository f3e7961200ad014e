"""The little that the bridge keeps of a Kubernetes node."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bridge.model import names
from bridge.model.demand import Taint
from bridge.model.devices import Device


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    labels: Mapping[str, str] = field(default_factory=dict)  # with its name under NODE_NAME_FIELD
    annotations: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    allocatable: Mapping[str, int] = field(default_factory=dict)
    ready: bool = True
    cordoned: bool = False
    address: str = ""
    devices: tuple[Device, ...] = ()  # published through DRA, and counted in `allocatable` too
    strict_groups: bool = False  # its runtime can ignore the groups that an image gives a user

    @property
    def managed(self) -> bool:
        return self.labels.get(names.MANAGED, "").lower() == "true"

    @property
    def slurm_name(self) -> str:
        return self.annotations.get(names.SLURM_NAME, "").strip() or self.name
