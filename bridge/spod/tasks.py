"""Reading one of spod's pods, and what spod is told about it."""

from dataclasses import dataclass

from bridge.kube.kinds import Json
from bridge.kube.pods import read_pod
from bridge.model.marks import StepMark
from bridge.model.pod import Pod
from bridge.spod.manifests import step_name

_HOPELESS = frozenset(
    {"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError"}
    | {"CreateContainerConfigError", "CreateContainerError", "RunContainerError", "StartError"}
)
_THROTTLED = "pull QPS exceeded"
_LOST_AFTER = 30  # seconds past its grace period
_STOPPED = 143  # what a shell says of a command that SIGTERM ended


@dataclass(frozen=True, slots=True)
class Task:
    pod: Pod
    mark: StepMark
    container: str
    address: str = ""
    awaits_address: bool = False  # of rank 0
    started: bool = False  # its container has a log
    exit_code: int | None = None
    failure: str = ""  # why it will never start
    remark: str = ""  # why it ended, if not by itself

    def status(self, now: float) -> Json:
        pod = self.pod
        told: Json = {"pod": pod.name, "node": pod.node, "started": self.started}
        if self.failure:
            return told | {"failure": self.failure}
        # spod deletes a pod once it has its code, and a gang's job must first see that the pod has ended.
        if self.exit_code is not None and (pod.stopped or self.mark.nodes):
            return told | {"code": self.exit_code, "remark": self.remark}
        if pod.stopped:
            remark = self.remark or "its pod was deleted"
            return told | ({"code": _STOPPED, "remark": remark} if pod.deadline else {"failure": remark})
        if pod.deadline and now > pod.deadline + _LOST_AFTER:
            return told | {"code": 1, "remark": "its node does not say that it has stopped"}
        return told | {"waiting": None if pod.node else pod.unscheduled_message}


def read_task(body: Json, before: Task | None = None) -> Task | None:
    """None for a pod that has spod's label but not its mark."""
    pod, status = read_pod(body), body.get("status", {})
    if not (mark := StepMark.among(pod.annotations)):
        return None
    main = body["spec"]["containers"][0]
    mains = status.get("containerStatuses", ())
    state = mains[0].get("state", {}) if mains else {}
    ended = state.get("terminated", {})
    if ended.get("reason") == "ContainerStatusUnknown":  # the kubelet's word for one that it cannot find
        ended = {}
    conditions = {condition["type"]: condition for condition in status.get("conditions", ())}
    remark = conditions.get("DisruptionTarget", {}).get("message") or status.get("message", "")
    exit_code = ended.get("exitCode", before.exit_code if before else None)
    return Task(
        pod,
        mark,
        container=main["name"],
        awaits_address=any(
            variable.get("valueFrom", {}).get("configMapKeyRef", {}).get("name")
            == step_name(mark.job, mark.step)
            for variable in main.get("env", ())
        ),
        address=status.get("podIP") or (before.address if before else ""),
        started=bool("running" in state or ended or (before and before.started)),
        exit_code=exit_code,
        failure=_failure(status, mark),
        remark="out of memory" if ended.get("reason") == "OOMKilled" else remark,
    )


def _failure(status: Json, mark: StepMark) -> str:
    inits = status.get("initContainerStatuses", [])
    for container in (*inits, *status.get("containerStatuses", ())):
        state = container.get("state", {})
        detail = state.get("waiting") or state.get("terminated") or {}
        reason, message = detail.get("reason"), detail.get("message", "")
        if reason in _HOPELESS:
            awaits_rank_0 = "configmap" in message and (
                f'"{step_name(mark.job, mark.step)}"' in message or "failed to sync" in message
            )
            if not awaits_rank_0 and _THROTTLED not in message:
                return f"{reason}: {message}"
        elif container in inits and reason in ("Error", "OOMKilled"):
            return f"init container {container['name']} exited with code {detail.get('exitCode')}"
    return ""
