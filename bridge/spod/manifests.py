"""The pods of a step. No I/O."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hostlist import collect_hostlist

from bridge.kube.kinds import Json
from bridge.model import names
from bridge.model.errors import Refusal
from bridge.model.job import Job
from bridge.model.marks import StepMark
from bridge.model.resources import WHOLE_GPUS
from bridge.model.room import Room
from bridge.model.spod import SpodSpec, gang_prefix
from bridge.spod.layout import Seat
from bridge.spod.request import StepRequest
from bridge.spod.template import VISIBLE_DEVICES, Template, literal

SCHEDULER = "spod"  # no scheduler has this name, so none touches these pods
ADDRESS_KEY = "address"
_MASTER_PORT = 29500
_KILL_MARGIN = 2  # seconds by which a pod should be gone before Slurm kills spod
_CONFINED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def step_name(job_id: int, step: str) -> str:
    """Also the name of the ConfigMap that tells the other tasks where rank 0 is."""
    return f"spod-{job_id}-{step}"


@dataclass(frozen=True, slots=True)
class Blueprint:
    step: str
    job: Job
    request: StepRequest
    template: Template
    allowed: SpodSpec
    seats: Sequence[Seat]
    room: Room
    possible_nodes: Sequence[str]
    kill_wait: int
    scheduler: str  # the bridge's own, for a step with an allocation of its own

    def pods(self) -> Iterator[Json]:
        job, security = self.job, self._security()
        per_node = Counter(seat.node for seat in self.seats if seat.node)
        nodes, node_ids = collect_hostlist(list(per_node)), {node: i for i, node in enumerate(per_node)}
        common, seen = self._environment(), Counter[str]()
        for rank, seat in enumerate(self.seats):
            run = (job.id, job.submitted, job.restarts)
            size = (seat.size.cpus, seat.size.memory, seat.size.gpus)
            mark = StepMark(job.user, self.step, nodes, *run, rank, len(self.seats), *size)
            facts = common | dict.fromkeys(("SLURM_PROCID", "RANK", "PET_NODE_RANK"), rank)
            facts["SLURM_CPUS_PER_TASK"] = seat.size.cpus
            if seat.node:
                facts |= {
                    "SLURMD_NODENAME": seat.node,
                    "SLURM_NODEID": node_ids[seat.node],
                    "SLURM_LOCALID": seen[seat.node],
                    "SLURM_STEP_NODELIST": nodes,
                    **dict.fromkeys(("SLURM_NNODES", "SLURM_STEP_NUM_NODES"), len(per_node)),
                }
                seen[seat.node] += 1
            spec = self._spec(seat, self._variables(facts, rank)) | {"securityContext": security}
            yield {"apiVersion": "v1", "kind": "Pod", "metadata": self._metadata(mark), "spec": spec}

    def _metadata(self, mark: StepMark) -> Json:
        request, given = self.request, self.template.metadata
        ours: dict[str, str | None] = {names.JOB_ID: str(mark.job)}
        if request.queue:
            ours = {
                names.QUEUE: request.queue,
                names.GANG: f"{gang_prefix(self.job.uid)}{mark.job}-{mark.step}",
                names.GANG_SIZE: str(mark.tasks),
                f"{names.PREFIX}job-name": step_name(mark.job, mark.step),
                f"{names.PREFIX}qos": request.qos,
                f"{names.PREFIX}time-limit": request.time,
            }
        ours[names.SPOD_STEP] = str(mark)
        return {
            "name": f"{step_name(mark.job, mark.step)}-{mark.rank}",
            "labels": given.labels | {names.SPOD_JOB: str(mark.job)},
            "annotations": given.annotations | {key: value for key, value in ours.items() if value},
        }

    def _spec(self, seat: Seat, variables: list[Json]) -> Json:
        spec = self.template.spec.model_dump(mode="json", by_alias=True, exclude_none=True)
        requests = {name: f"{n}m" if name == "cpu" else str(n) for name, n in seat.requests if n}
        limits = requests | {"cpu": str(seat.size.cpus)}
        if seat.size.memory:
            limits["memory"] = f"{seat.size.memory}Mi"
        hidden = [] if seat.size.gpus else [{"name": VISIBLE_DEVICES, "value": "void"}]
        for container in (*spec["initContainers"], *spec["containers"]):
            by_name = {variable["name"]: variable for variable in (*variables, *container["env"], *hidden)}
            container["env"] = list(by_name.values())
            container["resources"] = {"requests": requests, "limits": limits}
            container["securityContext"] = _CONFINED
        spec["tolerations"] += [{"key": key, "operator": "Exists"} for key in self._tolerated(seat)]
        grace = min(spec["terminationGracePeriodSeconds"], max(self.kill_wait - _KILL_MARGIN, 1))
        bound = {"nodeName": self.room.nodes[seat.node].name, "schedulerName": SCHEDULER} if seat.node else {}
        return spec | {
            "schedulerName": self.scheduler,
            "terminationGracePeriodSeconds": grace,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "shareProcessNamespace": True,  # as process 1, a command would ignore signals it does not trap
            **bound,
        }

    def _tolerated(self, seat: Seat) -> list[str]:
        """Sites taint GPU nodes against strays, but Slurm has given these nodes to the job."""
        return list(WHOLE_GPUS) if seat.node or seat.size.gpus else []

    def _security(self) -> Json:
        context = {
            "runAsUser": self.job.uid,
            "runAsGroup": self.job.gid,
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        nodes = self.room.nodes
        lax = next((n for n in self.possible_nodes if n in nodes and not nodes[n].strict_groups), None)
        if not lax:
            return context | {"supplementalGroupsPolicy": "Strict"}
        if self.template.spec.shares_storage and not self.allowed.trust_image_groups:
            raise Refusal(
                f"the runtime of {lax} would give the pod any group that the image's /etc/group claims, so "
                "it may mount no host path or claim; an admin can upgrade it, or set spod.trustImageGroups"
            )
        return context

    def _environment(self) -> dict[str, object]:
        job = self.job
        return {
            **dict.fromkeys(("SLURM_JOB_ID", "SLURM_JOBID"), job.id),
            **dict.fromkeys(("SLURM_NTASKS", "SLURM_NPROCS", "WORLD_SIZE", "PET_NNODES"), len(self.seats)),
            **dict.fromkeys(("SLURM_JOB_USER", "USER", "LOGNAME"), job.user),
            **dict.fromkeys(("MASTER_PORT", "PET_MASTER_PORT"), _MASTER_PORT),
            "SLURM_JOB_NAME": job.name,
            "SLURM_JOB_ACCOUNT": job.account,
            "SLURM_JOB_PARTITION": job.partition,
            "SLURM_JOB_QOS": job.qos,
            "SLURM_JOB_NODELIST": collect_hostlist([allotment.node for allotment in job.allocation]),
            "SLURM_JOB_NUM_NODES": len(job.allocation),
            "SPOD_STEP": self.step,
            "LOCAL_RANK": 0,  # a pod sees only its own GPUs
        }

    def _variables(self, facts: dict[str, object], rank: int) -> list[Json]:
        variables: list[Json] = [
            {"name": name, "value": literal(str(value))} for name, value in facts.items()
        ]
        if not self.request.rendezvous:
            return variables
        # The kubelet prepares the other pods and pulls their images, and starts them once the map exists.
        later = {"configMapKeyRef": {"name": step_name(self.job.id, self.step), "key": ADDRESS_KEY}}
        source = later if rank else {"fieldRef": {"fieldPath": "status.podIP"}}
        return variables + [
            {"name": name, "valueFrom": source} for name in ("MASTER_ADDR", "PET_MASTER_ADDR")
        ]
