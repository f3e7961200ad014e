"""The scheduler's writes to pods. Each names the pod's uid, so that it never hits a namesake."""

from datetime import UTC, datetime

from bridge.kube.client import STRATEGIC, ApiError, Kube
from bridge.kube.kinds import PODS, Json
from bridge.model import names
from bridge.model.marks import Stamp
from bridge.model.pod import Pod


def now_text() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def is_overtaken(error: BaseException) -> bool:
    """The object is gone, or is no longer what the write assumed."""
    return isinstance(error, ApiError) and error.status in (404, 409)


def binding_annotations(stamp: Stamp) -> dict[str, str]:
    return {names.JOB_ID: str(stamp.job_id), names.STAMP: str(stamp)}


async def bind(kube: Kube, pod: Pod, node: str, stamp: Stamp) -> None:
    # The API server copies the annotations to the pod, so one write both binds it and records its job.
    metadata = {"name": pod.name, "uid": pod.uid, "annotations": binding_annotations(stamp)}
    body = {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"name": node}}
    await kube.create(PODS.path(pod.namespace, pod.name, "binding"), body)


async def mark_waiting(kube: Kube, pod: Pod, message: str, job_id: int | None) -> Json:
    # The version keeps this from undoing the condition that a binding has just set.
    metadata = {"resourceVersion": pod.version, "annotations": {names.JOB_ID: job_id and str(job_id)}}
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    if pod.unscheduled_message is None:
        condition["lastTransitionTime"] = now_text()
    return await _set_condition(kube, pod, metadata, condition)


async def mark_disrupted(kube: Kube, pod: Pod, reason: str, message: str) -> Json:
    condition = {"type": "DisruptionTarget", "status": "True", "reason": reason, "message": message}
    return await _set_condition(kube, pod, {"uid": pod.uid}, condition | {"lastTransitionTime": now_text()})


async def mark_idle(kube: Kube, pod: Pod, reason: str | None, message: str) -> Json:
    """With no reason, the warning is withdrawn."""
    condition = {"type": names.IDLE, "status": str(bool(reason)), "reason": reason or "Withdrawn"}
    condition |= {"message": message, "lastTransitionTime": now_text()}
    return await _set_condition(kube, pod, {"uid": pod.uid}, condition)


async def delete(kube: Kube, pod: Pod, grace: int | None) -> Json:
    options = {"preconditions": {"uid": pod.uid}, "gracePeriodSeconds": grace}
    return await kube.call("DELETE", PODS.path(pod.namespace, pod.name), options)


async def _set_condition(kube: Kube, pod: Pod, metadata: Json, condition: dict[str, str]) -> Json:
    patch = {"metadata": metadata, "status": {"conditions": [condition]}}
    return await kube.patch(PODS.path(pod.namespace, pod.name, "status"), patch, STRATEGIC)
