"""Which nodes a lab has."""

import os
from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv4Address
from typing import Literal

HEAD = "10.77.0.1"
NETWORK_BITS = 16
BUSYBOX = "localhost/busybox:1"
MACHINE_CPUS = os.cpu_count() or 1
MACHINE_KIB = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 1024


@dataclass(frozen=True)
class Node:
    name: str
    partition: str
    number: int
    kubelet: Literal["real", "simulated"]
    slurmd: bool
    cpus: int
    memory: int
    """In MiB."""
    gpus: int = 0
    threads_per_core: int = 1

    @property
    def is_host(self) -> bool:
        """Whether any daemon runs on it, so that it needs namespaces."""
        return self.slurmd or self.kubelet == "real"

    @property
    def address(self) -> str:
        return str(IPv4Address(HEAD) + 10 + self.number)

    @property
    def pod_subnet(self) -> str:
        return f"10.244.{self.number}.0/24"


@dataclass(frozen=True)
class Shape:
    release: str = "26.05"
    simulated: int = 4
    """How many nodes the partition `gpu` has."""
    simulate_kubelet: bool = True
    extra_slurm_conf: str = ""

    @property
    def has_external_nodes(self) -> bool:
        return self.release >= "25.05"

    @cached_property
    def nodes(self) -> list[Node]:
        nodes: list[Node] = []
        # Real nodes offer the same on any machine that has as much; their kubelets reserve the rest.
        cpus, memory = min(2, MACHINE_CPUS), min(8000, MACHINE_KIB // 1024)
        for name in ("node1", "node2"):
            nodes.append(Node(name, "cpu", len(nodes), "real", True, cpus, memory))
        for name in ("ext1", "ext2") if self.has_external_nodes else ():
            nodes.append(Node(name, "pods", len(nodes), "real", False, cpus, memory))
        for name in ("hyb1", "hyb2"):
            nodes.append(Node(name, "hybrid", len(nodes), "simulated", True, 64, 512000, 8, 2))
        slurmd = not self.has_external_nodes
        for i in range(1, self.simulated + 1):
            nodes.append(Node(f"sim{i}", "gpu", len(nodes), "simulated", slurmd, 64, 512000, 8))
        return nodes

    @property
    def hosts(self) -> list[Node]:
        return [node for node in self.nodes if node.is_host]

    @property
    def real_nodes(self) -> list[Node]:
        return [node for node in self.nodes if node.kubelet == "real"]
