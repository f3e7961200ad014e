"""Reading a pod."""

from datetime import datetime

from bridge.kube.demands import demand_of
from bridge.kube.kinds import Json, controller_of
from bridge.model import names
from bridge.model.marks import Stamp
from bridge.model.pod import Pod

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def timestamp(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def read_pod(body: Json, before: Pod | None = None) -> Pod:
    """`before` is the version seen last, which knows what the object itself no longer shows."""
    metadata, spec, status = body["metadata"], body["spec"], body.get("status") or {}
    namespace, uid = metadata.get("namespace", ""), metadata.get("uid", "")
    if before and before.uid != uid:
        before = None
    annotations = metadata.get("annotations") or {}
    annotations.pop(_LAST_APPLIED, None)
    conditions = {condition["type"]: condition for condition in status.get("conditions", ())}
    scheduled = conditions.get("PodScheduled", {})
    deleted = metadata.get("deletionTimestamp")
    phase = status.get("phase", "Pending")
    exit_code, finished = _failure(status) if phase == "Failed" else (0, 0)
    node = spec.get("nodeName")
    # Users can edit annotations, so the first stamp seen on a bound pod stays.
    stamp = before.stamp if before else None
    if node and not stamp:
        stamp = Stamp.parse(annotations.get(names.STAMP, ""))
    return Pod(
        namespace=namespace,
        name=metadata.get("name", ""),
        uid=uid,
        version=metadata.get("resourceVersion", ""),
        created=timestamp(created) if (created := metadata.get("creationTimestamp")) else 0,
        labels=metadata.get("labels") or {},
        annotations=annotations,
        owner=controller_of(metadata),
        scheduler=spec.get("schedulerName", ""),
        service_account=spec.get("serviceAccountName", "default"),
        group_ref=spec.get("schedulingGroup") or spec.get("workloadRef"),
        demand=demand_of(spec, namespace, status),
        volume_claims=_volume_claims(spec, metadata.get("name", "")),
        resource_claims=_resource_claims(spec, status),
        gates=tuple(gate["name"] for gate in spec.get("schedulingGates", ())),
        grace=spec.get("terminationGracePeriodSeconds", 30),
        active_deadline=spec.get("activeDeadlineSeconds"),
        node=node,
        stamp=stamp,
        phase=phase,
        exit_code=exit_code,
        finished=finished,
        deadline=timestamp(deleted) if deleted else None,
        interrupted=bool(deleted) and not (before and before.stopped and not before.interrupted),
        disrupted=conditions.get("DisruptionTarget", {}).get("status") == "True",
        idle_warning=_warning(conditions.get(names.IDLE)),
        unscheduled_message=scheduled.get("message") if scheduled.get("status") == "False" else None,
    )


def _warning(condition: Json | None) -> tuple[str, float] | None:
    if condition and condition.get("status") == "True" and (since := condition.get("lastTransitionTime")):
        return condition.get("reason", ""), timestamp(since)
    return None


def _volume_claims(spec: Json, pod: str) -> tuple[str, ...]:
    return tuple(
        f"{pod}-{volume['name']}" if "ephemeral" in volume else volume["persistentVolumeClaim"]["claimName"]
        for volume in spec.get("volumes") or ()
        if "ephemeral" in volume or "persistentVolumeClaim" in volume
    )


def _resource_claims(spec: Json, status: Json) -> tuple[str, ...]:
    if "resourceClaims" not in spec:
        return ()
    made = {
        entry["name"]: entry.get("resourceClaimName") for entry in status.get("resourceClaimStatuses", ())
    }
    claims = (
        entry.get("resourceClaimName") or made.get(entry["name"], "") for entry in spec["resourceClaims"]
    )
    return tuple(dict.fromkeys(name for name in claims if name is not None))  # None: it needed none


def _failure(status: Json) -> tuple[int, float]:
    """A failed pod's exit code, and when it failed."""
    # Main containers first: a sidecar is killed when they end, and its code says nothing.
    for container in (*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ())):
        ended = container.get("state", {}).get("terminated", {})
        if code := ended.get("exitCode"):
            return code if 0 < code < 256 else 1, timestamp(at) if (at := ended.get("finishedAt")) else 0
    return 1, 0
