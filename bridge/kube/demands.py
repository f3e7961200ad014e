"""Reading a pod spec, or a template's, into a demand."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from bridge.kube.kinds import Json
from bridge.model.demand import (
    HOSTNAME_LABEL,
    NODE_NAME_FIELD,
    Aversion,
    Demand,
    HostPort,
    Requests,
    Requirement,
    Selector,
    Terms,
    Toleration,
)
from bridge.model.errors import Refusal
from bridge.model.units import quantity

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def demand_of(spec: Json, namespace: str, status: Json | None = None) -> Demand:
    affinity = spec.get("affinity") or {}
    repelled = (affinity.get("podAntiAffinity") or {}).get(REQUIRED) or ()
    try:
        requests = _requests(spec, status or {})
    except Refusal as refusal:  # the API server takes some absurd quantities
        return Demand(unsupported=str(refusal))
    return _shared(
        Demand(
            requests=requests,
            node_terms=tuple(_node_terms(spec, affinity)),
            tolerations=tuple(
                Toleration(
                    t.get("key", ""), t.get("operator", "Equal"), t.get("value", ""), t.get("effect", "")
                )
                for t in spec.get("tolerations") or ()
            ),
            host_ports=tuple(_host_ports(spec)),
            aversions=tuple(_aversion(term, namespace) for term in repelled if "labelSelector" in term),
            unsupported=_unsupported(spec, affinity, repelled, is_template=status is None),
        )
    )


@lru_cache(maxsize=4096)
def _shared(demand: Demand) -> Demand:
    """One object for equal demands: it saves memory, and makes comparing them cheap."""
    return demand


def amounts(resources: Mapping[str, object] | None) -> Counter[str]:
    return Counter({k: quantity(str(v), 1000 if k == "cpu" else 1) for k, v in (resources or {}).items()})


def _requested(holder: Json) -> Counter[str]:
    resources = holder.get("resources") or {}
    # In a template, the API server has not yet copied limits to missing requests.
    return amounts({**(resources.get("limits") or {}), **(resources.get("requests") or {})})


def _is_sidecar(container: Json) -> bool:
    return container.get("restartPolicy") == "Always"


def _requests(spec: Json, status: Json) -> Requests:
    """The kubelet's own formula."""
    statuses = {
        s["name"]: s for k in ("containerStatuses", "initContainerStatuses") for s in status.get(k, ())
    }

    def held(container: Json) -> Counter[str]:
        requested = _requested(container)
        if seen := statuses.get(container.get("name")):  # a resize counts in full until it is done
            requested |= amounts(seen.get("allocatedResources"))
            requested |= amounts((seen.get("resources") or {}).get("requests"))
        return requested

    total: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in spec.get("initContainers") or ():
        if _is_sidecar(container):
            total.update(held(container))
        else:
            peak |= total + _requested(container)
    for container in spec.get("containers") or ():
        total.update(held(container))
    total |= peak
    for name, amount in amounts((spec.get("resources") or {}).get("requests")).items():
        total[name] = amount
    total.update(amounts(spec.get("overhead")))
    return tuple(sorted(total.items()))


def _requirements(expressions: Iterable[Json] | None, prefix: str = "") -> Selector:
    return tuple(
        Requirement(prefix + e["key"], e["operator"], tuple(e.get("values") or ())) for e in expressions or ()
    )


def _equalities(labels: Mapping[str, str] | None) -> Selector:
    return tuple(Requirement(key, "In", (value,)) for key, value in (labels or {}).items())


def label_selector(selector: Json) -> Selector:
    return _equalities(selector.get("matchLabels")) + _requirements(selector.get("matchExpressions"))


def node_selector(selector: Json) -> Terms:
    terms = (
        _requirements(term.get("matchExpressions"))
        + _requirements(term.get("matchFields"), NODE_NAME_FIELD[0])
        for term in selector.get("nodeSelectorTerms") or ()
    )
    return tuple(filter(None, terms))  # an empty term matches no node


def _node_terms(spec: Json, affinity: Json) -> Iterator[Terms]:
    if labels := spec.get("nodeSelector"):
        yield (_equalities(labels),)
    if system := spec.get("os"):
        yield (_equalities({"kubernetes.io/os": system["name"]}),)
    if required := (affinity.get("nodeAffinity") or {}).get(REQUIRED):
        yield node_selector(required)


def _host_ports(spec: Json) -> Iterator[HostPort]:
    sidecars = filter(_is_sidecar, spec.get("initContainers") or ())
    for container in (*(spec.get("containers") or ()), *sidecars):
        for port in container.get("ports") or ():
            if number := port.get("hostPort") or (spec.get("hostNetwork") and port.get("containerPort")):
                address = port.get("hostIP", "")
                yield HostPort(number, port.get("protocol", "TCP"), "" if address == "0.0.0.0" else address)


def _aversion(term: Json, namespace: str) -> Aversion:
    # Namespace labels are not watched, so a selector for them counts as every namespace.
    namespaces = None if "namespaceSelector" in term else frozenset(term.get("namespaces") or [namespace])
    return Aversion(label_selector(term["labelSelector"]), namespaces, term["topologyKey"])


def _unsupported(spec: Json, affinity: Json, repelled: Iterable[Json], *, is_template: bool) -> str | None:
    if (affinity.get("podAffinity") or {}).get(REQUIRED):
        return (
            "required pod affinity is not supported; ask Slurm with sbridge.dev/switches or a node selector"
        )
    for term in repelled:
        if term["topologyKey"] != HOSTNAME_LABEL:
            return f"required pod anti-affinity is supported for {HOSTNAME_LABEL}, not {term['topologyKey']}"
    for spread in spec.get("topologySpreadConstraints") or ():
        if spread.get("whenUnsatisfiable") == "DoNotSchedule":
            return "a topology spread constraint with DoNotSchedule is not supported; use ScheduleAnyway"
    if is_template and spec.get("resourceClaims"):
        return "resource claims are not supported on members that are created in a later stage"
    return None
