"""The rights that the chart gives the bridge, for a bridge that runs as a process."""

import hashlib

from bridge.operator import permissions

NAMESPACE = "sbridge-system"
CHART_RULES = permissions.rules([*permissions.CLUSTER, *permissions.ADMISSION])
_RBAC = "rbac.authorization.k8s.io"


def token_for(cluster, rules):
    """Of a service account that has these rules everywhere, and may hold the Lease."""
    name = f"bridge-{hashlib.sha256(repr(rules).encode()).hexdigest()[:8]}"
    account = {"name": name, "namespace": NAMESPACE}
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})
    cluster.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})
    _grant(cluster, "ClusterRole", {"name": name}, rules, {"kind": "ServiceAccount", **account})
    _grant_in(cluster, "kube-system", permissions.OWN_NAMESPACE)
    path = f"{cluster.path('ServiceAccount', name, NAMESPACE)}/token"
    return cluster.request("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"]


def allow_spod(cluster, namespace):
    """As the chart's `spod.namespaces` does."""
    _grant_in(cluster, namespace, permissions.SPOD_NAMESPACE)


def _grant_in(cluster, namespace, needed):
    bridges = {"kind": "Group", "name": f"system:serviceaccounts:{NAMESPACE}"}
    _grant(cluster, "Role", {"name": "bridge", "namespace": namespace}, permissions.rules(needed), bridges)


def _grant(cluster, kind, metadata, rules, subject):
    common = {"apiVersion": f"{_RBAC}/v1", "metadata": metadata}
    cluster.apply(common | {"kind": kind, "rules": rules})
    role = {"apiGroup": _RBAC, "kind": kind, "name": metadata["name"]}
    cluster.apply(common | {"kind": f"{kind}Binding", "roleRef": role, "subjects": [subject]})
