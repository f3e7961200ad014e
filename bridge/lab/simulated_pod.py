"""The life of a pod that has no containers, as its annotations script it. No I/O."""

import math
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from bridge.model.units import quantity

Object = dict[str, Any]

SIMULATED = "lab.sbridge.dev/simulated"  # a node label; with any value but "true" the node's kubelet is dead
RUN_SECONDS = "lab.sbridge.dev/run-seconds"
EXIT_CODE = "lab.sbridge.dev/exit-code"
STOP_SECONDS = "lab.sbridge.dev/stop-seconds"

_TERMINATED, _KILLED = 143, 137
_RESTART_DELAY = 1


def amounts(resources: Object | None) -> Counter[str]:
    return Counter({k: quantity(str(v), 1000 if k == "cpu" else 1) for k, v in (resources or {}).items()})


def requests(spec: Object) -> Counter[str]:
    """Apart from the bridge's own sum on purpose: this one judges what the bridge binds."""
    running, starting = Counter[str](), Counter[str]()
    for container in spec.get("initContainers", ()):
        asked = amounts(container["resources"].get("requests"))
        if container.get("restartPolicy") == "Always":
            running += asked
        else:
            starting |= running + asked
    for container in spec["containers"]:
        running += amounts(container["resources"].get("requests"))
    whole_pod = amounts(spec.get("resources", {}).get("requests"))
    return Counter({**(running | starting), **whole_pod, "pods": 1}) + amounts(spec.get("overhead"))


def _timestamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class SimulatedPod:
    """Each method that returns an object returns a patch for the pod's status."""

    def __init__(self, pod: Object) -> None:
        self.pod = pod
        self.node: str = pod["spec"]["nodeName"]
        self.requests = requests(pod["spec"])
        status = pod["status"]
        self.phase: str = status["phase"]
        self.started = datetime.fromisoformat(status["startTime"]).timestamp() if "startTime" in status else 0
        self._run_began = self.started
        self._restarts = 0
        self._stop_began = math.inf

    @property
    def has_ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def is_deleted(self) -> bool:
        return "deletionTimestamp" in self.pod["metadata"]

    def admit(self, node: Object, used: Counter[str], now: float) -> Object:
        self.started = self._run_began = now
        if self.is_deleted:
            return self._end(_KILLED, now)
        if not self.pod["spec"].get("nodeSelector", {}).items() <= node["metadata"]["labels"].items():
            return self._reject("NodeAffinity", "Predicate NodeAffinity failed", now)
        room = amounts(node["status"].get("allocatable"))
        for name, asked in self.requests.items():
            # A real kubelet, too, ignores an extended resource that its node does not advertise.
            if name in room and used[name] + asked > room[name]:
                figures = f"requested: {asked}, used: {used[name]}, capacity: {room[name]}"
                return self._reject(
                    f"OutOf{name}", f"Node didn't have enough resource: {name}, {figures}", now
                )
        self.phase = "Running"
        return self._running(now)

    def advance(self, now: float) -> tuple[Object | None, float]:
        """What has become of a running pod, and when to look again."""
        deadline = self.started + self.pod["spec"].get("activeDeadlineSeconds", math.inf)
        if self.is_deleted or now >= deadline:
            self._stop_began = min(self._stop_began, now)
        exits = self._run_began + self._number(RUN_SECONDS, math.inf)
        grace = self.pod["metadata"].get(
            "deletionGracePeriodSeconds", self.pod["spec"]["terminationGracePeriodSeconds"]
        )
        stop_takes = self._number(STOP_SECONDS, 0)
        stops = self._stop_began + min(stop_takes, grace)
        if now < min(exits, stops):
            return None, min(exits, stops, deadline if now < deadline else math.inf)

        if exits <= stops:
            code = int(self._number(EXIT_CODE, 0))
        else:
            code = _KILLED if stop_takes > grace else int(self._number(EXIT_CODE, _TERMINATED))
        policy = self.pod["spec"]["restartPolicy"]
        if self._stop_began == math.inf and (policy == "Always" or (policy == "OnFailure" and code)):
            self._restarts += 1
            self._run_began = now + _RESTART_DELAY
            return self._running(now, lastState=self._terminated(code, now)), self._run_began
        status = self._end(code, now)
        if now >= deadline:
            self.phase = "Failed"
            message = "Pod was active on the node longer than the specified deadline"
            status |= {"phase": self.phase, "reason": "DeadlineExceeded", "message": message}
        return status, math.inf

    def _number(self, annotation: str, default: float) -> float:
        try:
            return float(self.pod["metadata"].get("annotations", {}).get(annotation, default))
        except ValueError:
            return default

    def _reject(self, reason: str, message: str, now: float) -> Object:
        self.phase = "Failed"
        message = f"Pod was rejected: {message}"
        return {"phase": self.phase, "reason": reason, "message": message, "startTime": _timestamp(now)}

    def _running(self, now: float, **container: Object) -> Object:
        return self._status({"running": {"startedAt": _timestamp(now)}}, now, container)

    def _end(self, code: int, now: float) -> Object:
        self.phase = "Failed" if code else "Succeeded"
        return self._status(self._terminated(code, now), now, {})

    def _terminated(self, code: int, now: float) -> Object:
        times = {"startedAt": _timestamp(self.started), "finishedAt": _timestamp(now)}
        return {"terminated": {"exitCode": code, "reason": "Error" if code else "Completed", **times}}

    def _status(self, state: Object, now: float, extra: Object) -> Object:
        is_running = self.phase == "Running"

        def report(container: Object, state: Object) -> Object:
            runs = "running" in state
            names = {"name": container["name"], "image": container["image"], "imageID": container["image"]}
            return names | {"state": state, "ready": runs, "started": runs, "restartCount": self._restarts}

        spec, initialised = self.pod["spec"], self._terminated(0, self.started)
        readiness = {"status": str(is_running), "lastTransitionTime": _timestamp(now)}
        return {
            "phase": self.phase,
            "startTime": _timestamp(self.started),
            "conditions": [
                {"type": "Initialized", "status": "True", "lastTransitionTime": _timestamp(self.started)},
                {"type": "ContainersReady", **readiness},
                {"type": "Ready", **readiness},
            ],
            "initContainerStatuses": [
                report(c, state if is_running and c.get("restartPolicy") == "Always" else initialised)
                for c in spec.get("initContainers", ())
            ],
            "containerStatuses": [report(c, state) | extra for c in spec["containers"]],
        }
