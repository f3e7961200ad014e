"""What a pod needs from a node. Equal pods have equal, hashable demands."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

# Kubernetes resource names and amounts: millicores for cpu, bytes for memory, else a count.
Requests = tuple[tuple[str, int], ...]


class Requirement(NamedTuple):
    """One expression of a label selector or a node selector."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    def met_by(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        try:
            difference = int(value or "") - int(self.values[0])
        except (ValueError, IndexError):
            return False
        return difference > 0 if self.operator == "Gt" else difference < 0


Selector = tuple[Requirement, ...]  # all must be met
Terms = tuple[Selector, ...]  # any one must be met

# Node selectors match the node's name as if it were a label with this key.
NODE_NAME_FIELD = "/metadata.name"
HOSTNAME_LABEL = "kubernetes.io/hostname"


def selects(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(requirement.met_by(labels) for requirement in selector)


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


class Toleration(NamedTuple):
    key: str
    operator: str
    value: str
    effect: str

    def covers(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (self.operator == "Exists" or self.value == taint.value)
        )


class HostPort(NamedTuple):
    port: int
    protocol: str
    address: str  # empty for every address

    def clashes(self, other: HostPort) -> bool:
        same_address = not self.address or not other.address or self.address == other.address
        return same_address and (self.port, self.protocol) == (other.port, other.protocol)


class Aversion(NamedTuple):
    """A required pod anti-affinity term."""

    selector: Selector
    namespaces: frozenset[str] | None  # None for every namespace
    topology: str

    def repels(self, namespace: str, labels: Mapping[str, str]) -> bool:
        return (self.namespaces is None or namespace in self.namespaces) and selects(self.selector, labels)


@dataclass(frozen=True, slots=True)
class Demand:
    requests: Requests = ()
    node_terms: tuple[Terms, ...] = ()  # each must be met
    tolerations: tuple[Toleration, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    aversions: tuple[Aversion, ...] = ()
    unsupported: str | None = None  # a hard constraint that the bridge cannot honour
