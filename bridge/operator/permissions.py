"""Every Kubernetes permission that the service needs. `make crds` writes them into the chart."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import yaml

from bridge.kube.dialects.base import GroupDialect
from bridge.kube.dialects.registry import GROUPS, KINDS, OWNERS
from bridge.kube.kinds import Json, Kind
from bridge.model.names import GROUP

_READ = ("list", "watch")
_DRA = "resource.k8s.io"
_ADMISSION = "admissionregistration.k8s.io"
# Stands for SBRIDGE_ADMISSION_NAME and SBRIDGE_ADMISSION_OWNER, which the chart sets to the same name.
OWN_NAME = "sbridge"


class Permission(NamedTuple):
    group: str  # empty for the core group
    resource: str  # or resource/subresource
    verbs: tuple[str, ...]
    reason: str
    name: str | None = None  # of the only object that it covers


def _plural(kind: Kind) -> str:
    return f"{kind.kind.lower()}s"


def _for_dialects() -> Iterator[Permission]:
    for kind in KINDS:
        if kind.group != GROUP:
            yield Permission(kind.group, _plural(kind), _READ, "find each pod's gang and options")
    for kind, owner in OWNERS.items():
        if owner.suspend:
            yield Permission(kind.group, _plural(kind), ("patch",), "suspend work that Slurm has cancelled")
    for group in GROUPS:
        if group.kind and type(group).status is not GroupDialect.status:
            resource = _plural(group.kind) + ("/status" if group.status_subresource else "")
            yield Permission(group.kind.group, resource, ("patch",), "tell a group's owner how it fares")


# In every namespace.
CLUSTER = (
    Permission("", "pods", ("get", *_READ), "see what waits and what each node holds"),
    Permission("", "pods", ("delete",), "stop pods whose Slurm job has ended"),
    Permission("", "pods/binding", ("create",), "put a pod on its node"),
    Permission("", "pods/status", ("patch",), "say why a pod waits or is stopped"),
    Permission("", "events", ("create",), "say what happened"),
    Permission("", "namespaces", ("get",), "name this cluster in job tags", "kube-system"),
    Permission("", "nodes", ("get", *_READ), "see which nodes Slurm schedules"),
    Permission("", "nodes", ("patch",), "taint those nodes and show their Slurm state"),
    Permission("", "persistentvolumes", _READ, "place pods where their volumes are"),
    Permission("", "persistentvolumeclaims", _READ, "place pods where their volumes are"),
    Permission("storage.k8s.io", "storageclasses", _READ, "place pods where their volumes are"),
    Permission("", "persistentvolumes", ("patch",), "bind volumes that wait for their first pod"),
    Permission("", "persistentvolumeclaims", ("patch",), "bind volumes that wait for their first pod"),
    Permission(GROUP, "slurmqueues", _READ, "know who may use Slurm, and as whom"),
    Permission(GROUP, "slurmqueues/status", ("patch",), "show each queue's state"),
    Permission(GROUP, "slurmholds", (*_READ, "create"), "hold work that Slurm has cancelled"),
    Permission(_DRA, "deviceclasses", _READ, "see which devices each node has"),
    Permission(_DRA, "resourceslices", _READ, "see which devices each node has"),
    Permission(_DRA, "resourceclaims", (*_READ, "patch"), "give pods the devices that Slurm chose"),
    Permission(_DRA, "resourceclaims/status", ("patch",), "give pods the devices that Slurm chose"),
    Permission(_DRA, "resourceclaims/binding", ("patch",), "the same, from Kubernetes 1.36"),
    Permission("authentication.k8s.io", "tokenreviews", ("create",), "know who looks at the page"),
    Permission("authorization.k8s.io", "subjectaccessreviews", ("create",), "know whose names they may see"),
    *_for_dialects(),
)

# In every namespace, for a bridge that has a certificate.
ADMISSION = (
    *(
        Permission(_ADMISSION, resource, ("create", "patch"), "install admission", OWN_NAME)
        for resource in (
            "mutatingwebhookconfigurations",
            "validatingadmissionpolicies",
            "validatingadmissionpolicybindings",
        )
    ),
    Permission("rbac.authorization.k8s.io", "clusterroles", ("get",), "tie admission to its owner", OWN_NAME),
)

# In the bridge's own namespace.
OWN_NAMESPACE = (
    Permission("coordination.k8s.io", "leases", ("get", "create", "update"), "choose one replica to lead"),
)

# In each namespace that a queue's `spod` names.
SPOD_NAMESPACE = (
    Permission("", "pods", ("create",), "start a batch job's pods"),
    Permission("", "pods/log", ("get",), "stream their output to the job"),
    Permission("", "pods/exec", ("get", "create"), "forward signals to them"),
    Permission("", "configmaps", ("create",), "tell them the address of rank 0"),
    Permission("", "pods", ("patch",), "have the kubelet start those that waited for it"),
    Permission("", "events", ("list",), "tell the job why a pod does not start"),
)


def rules(permissions: Iterable[Permission]) -> list[Json]:
    """The rules of a Role or a ClusterRole."""
    merged: dict[tuple[str, tuple[str, ...], str | None], list[str]] = {}
    for group, resource, verbs, _, name in permissions:
        merged.setdefault((group, verbs, name), []).append(resource)
    return [
        {"apiGroups": [group], "resources": resources, "verbs": list(verbs)}
        | ({"resourceNames": [name]} if name else {})
        for (group, verbs, name), resources in merged.items()
    ]


def chart_file() -> str:
    roles = {
        "cluster": rules((*CLUSTER, *ADMISSION)),
        "ownNamespace": rules(OWN_NAMESPACE),
        "spodNamespace": rules(SPOD_NAMESPACE),
    }
    header = "# Written by `make crds` from bridge/operator/permissions.py, which gives the reasons.\n"
    return header + yaml.safe_dump(roles, sort_keys=False, default_flow_style=None, width=110)


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(chart_file())
