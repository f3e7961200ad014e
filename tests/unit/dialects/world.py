"""Objects in memory, with just enough of Kubernetes' own controllers to turn owners into pods."""

import uuid
from collections import defaultdict
from copy import deepcopy

from bridge.kube import dialects
from bridge.kube.kinds import Kind
from bridge.kube.pods import read_pod
from tests.support import operators


def kind_of(body):
    return Kind(body["apiVersion"].rpartition("/")[0], body["kind"])


class World:
    def __init__(self, *manifests):
        self.bodies = {(Kind("sbridge.dev", "SlurmQueue"), "physics"): {"spec": {}}}
        self.pods = {}
        self.forbidden = set()
        self.apply(*manifests)

    def readable(self, kind):
        return kind in dialects.KINDS and kind.kind not in self.forbidden

    def get(self, kind, namespace, name):
        return self.bodies.get((kind, name)) if self.readable(kind) else None

    def apply(self, *manifests):
        """At every step of an operator, the pods so far must be able to start, or it would wait for ever."""
        for step in operators.run(manifests, self.create):
            if isinstance(step, operators.Until):
                for gang, pods in self.gangs().items():
                    group = self.group(pods[0])
                    assert len(pods) >= group.minimum - sum(s.count for s in group.stages), gang

    def create(self, manifest):
        body = deepcopy(manifest)
        body["metadata"] |= {"uid": str(uuid.uuid4()), "namespace": "team"}
        name, kind = body["metadata"]["name"], kind_of(body)
        self.bodies[kind, name] = body
        if kind.kind == "Pod":
            self.pods[name] = read_pod(body)
        elif kind == ("batch", "Job"):
            for index in range(body["spec"].get("parallelism", 1)):
                indexed = body["spec"].get("completionMode") == "Indexed"
                annotations = {"batch.kubernetes.io/job-completion-index": str(index)} if indexed else {}
                self.create(operators.pod(body, f"{name}-{index}", body["spec"]["template"], {}, annotations))
        elif kind.kind in ("StatefulSet", "ReplicaSet"):
            for index in range(body["spec"]["replicas"]):
                labels = {"apps.kubernetes.io/pod-index": str(index)}
                self.create(operators.pod(body, f"{name}-{index}", body["spec"]["template"], labels))
        return body

    def find(self, kind):
        return next(body for (k, _), body in self.bodies.items() if k.kind == kind)

    def delete(self, kind):
        self.bodies = {key: body for key, body in self.bodies.items() if key[0].kind != kind}

    def membership(self, pod):
        return dialects.membership(self.pods[pod], self)

    def group(self, pod=None):
        return dialects.group(self.pods[pod or next(iter(self.pods))], self)

    def gangs(self):
        """The pods of each gang, in the order in which they are laid on nodes."""
        gangs = defaultdict(list)
        for pod in sorted(self.pods, key=lambda pod: (self.membership(pod).rank or 0, pod)):
            gangs[self.membership(pod).gang].append(pod)
        return dict(gangs)

    def sizes(self):
        """Each gang's minimum, with its stages if it has any. All its pods must say the same."""
        sizes = []
        for _, pods in sorted(self.gangs().items()):
            group, *others = map(self.group, pods)
            assert all(other == group for other in others)
            stages = {stage.role: stage.count for stage in group.stages}
            assert stages.keys() <= {self.membership(pod).role for pod in pods}
            sizes.append((group.minimum, stages) if stages else group.minimum)
        return sizes
