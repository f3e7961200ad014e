"""Which gangs a command is about."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bridge.model.demand import Requirement, Selector, selects
from bridge.model.errors import Refusal
from bridge.model.pod import Pod

_IN_CLUSTER = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_KEY = r"\s*([A-Za-z0-9][\w./-]*)\s*"
_PRESENCE = re.compile(rf"\s*(!?){_KEY}")
_EQUALITY = re.compile(rf"{_KEY}(==?|!=)\s*([\w.-]*)\s*")
_MEMBERSHIP = re.compile(rf"{_KEY}\s(in|notin)\s*\(([\w\s.,-]*)\)\s*")
_OUTER_COMMA = re.compile(r",(?![^(]*\))")


@dataclass(frozen=True, slots=True)
class Scope:
    namespace: str | None = None  # None for all
    selector: Selector = ()

    def covers(self, namespace: str, pods: Iterable[Pod]) -> bool:
        """One member with the labels is enough."""
        if self.namespace not in (None, namespace):
            return False
        return not self.selector or any(selects(self.selector, pod.labels) for pod in pods)

    def __str__(self) -> str:
        return f"namespace {self.namespace}" if self.namespace else "any namespace"


EVERYTHING = Scope()


def own_namespace(context: str | None) -> str:
    """That of the kubeconfig's context or, inside a pod, of its service account."""
    from kubernetes.aio import config

    try:
        contexts, current = config.list_kube_config_contexts()
    except config.ConfigException:
        return _IN_CLUSTER.read_text().strip() if _IN_CLUSTER.exists() else "default"
    chosen = next((other for other in contexts if other["name"] == context), current)
    return str(chosen["context"].get("namespace") or "default")


def parse_selector(text: str | None) -> Selector:
    """kubectl's `-l`."""
    return tuple(map(_requirement, _OUTER_COMMA.split(text))) if text and text.strip() else ()


def _requirement(text: str) -> Requirement:
    if found := _PRESENCE.fullmatch(text):
        return Requirement(found[2], "DoesNotExist" if found[1] else "Exists")
    if found := _EQUALITY.fullmatch(text) or _MEMBERSHIP.fullmatch(text):
        values = tuple(value.strip() for value in found[3].split(","))
        return Requirement(found[1], "NotIn" if found[2] in ("!=", "notin") else "In", values)
    raise Refusal(f"{text!r:.80} is not a label selector; write app=a, app!=a, app, !app or 'app in (a,b)'")
