"""One seeded history: users, kubelets, Slurm and faults, and then calm."""

import asyncio
import random
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import structlog

from bridge.kube.cache import Cache
from bridge.kube.events import Events
from bridge.kube.pods import timestamp
from bridge.model import names
from bridge.model.errors import Unavailable
from bridge.model.job import JobState, Part
from bridge.model.size import Size
from bridge.scheduler.loop import Scheduler
from bridge.scheduler.reports import Reports
from bridge.scheduler.view import View
from bridge.settings import Settings
from tests.simulation.clock import run_in_virtual_time
from tests.simulation.kubernetes import Kubernetes, is_live, is_stopped, text_of
from tests.simulation.referee import REPLACEMENT_WAIT, USERS, Referee, gang_of, job_of
from tests.simulation.slurm import Slurm
from tests.simulation.wire import Wire
from tests.support import gang

TICK = 0.5
CALM = 150  # seconds: longer than every bounded wait put together
SETTINGS = Settings(slurm_url="http://simulated", cluster_id="here", vanish_limit=10**6, poll_interval=TICK)


def _fixtures(nodes):
    def named(name, **fields):
        return {
            "metadata": {"name": name, "uid": name, "resourceVersion": "1", "labels": {names.MANAGED: "true"}}
        } | fields

    status = {
        "allocatable": {"cpu": "64", "memory": "512000Mi", "nvidia.com/gpu": "8", "pods": "110"},
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    common = {"partition": "gpu", "replacementWait": f"{REPLACEMENT_WAIT}s"}
    queues = [
        named(name, spec={"namespaces": [name], "user": user, "account": account} | common)
        for name, (user, account) in USERS.items()
    ]
    return {"nodes": [named(name, status=status) for name in nodes], "slurmqueues": queues}


class History:
    def __init__(self, seed, nodes=4):
        self.random = random.Random(seed)
        random.seed(seed)  # the bridge's own jitter
        self.counts = Counter()
        self.referee = Referee()
        nodes = [f"n{n}" for n in range(nodes)]
        self.slurm = Slurm(Wire(self.random, self.counts), self.referee, nodes)
        self.kubernetes = Kubernetes(
            self.random, Wire(self.random, self.counts), self.referee, _fixtures(nodes)
        )
        self.referee.kubernetes, self.referee.slurm = self.kubernetes, self.slurm
        self._owned = {}  # the pods that a controller keeps in existence
        self._bridge = None

    def start_bridge(self, delay=0):
        async def serve():
            await asyncio.sleep(delay)
            view = None
            while view is None:
                with suppress(Unavailable):
                    view = await View.load(SETTINGS, self.kubernetes, self.slurm, Cache(self.kubernetes))
            await asyncio.gather(
                view.cache.follow(), Scheduler(view, Reports(), Events(self.kubernetes)).run()
            )

        if self._bridge and not self._bridge.cancel():
            self._bridge.result()  # it has crashed by itself
        self._bridge = asyncio.create_task(serve())

    async def play(self, seconds):
        self.start_bridge()
        self.slurm.wire.loss = self.kubernetes.wire.loss = 0.03
        events = {
            self.submit: 12, self.finish: 8, self.fail_one: 2, self.delete_one: 3, self.delete_gang: 3,
            self.scancel: 2, self.preempt: 3, self.suspend: 1, self.forge: 2, self.edit_tag: 1,
            self.crash: 5, self.outage: 2, self.stall: 1, self.compact: 1, self.reset: 0.3,
        }  # fmt: skip
        for _ in range(int(seconds / TICK)):
            moment = self.random.random() * TICK
            await asyncio.sleep(moment)
            if self.random.random() < 0.5:
                (event,) = self.random.choices(list(events), list(events.values()))
                if event() is not False:
                    self.counts[event.__name__] += 1
            await asyncio.sleep(TICK - moment)
            self.tick()
        self.slurm.wire.loss = self.kubernetes.wire.loss = 0
        for _ in range(int(CALM / TICK)):
            await asyncio.sleep(TICK)
            self.tick()
        self.referee.on_settled()
        self.start_bridge(delay=10**6)

    def tick(self):
        self.slurm.tick()
        for pod in list(self.kubernetes.pods.values()):
            deadline = pod["metadata"].get("deletionTimestamp")
            if deadline and (time.time() >= timestamp(deadline) or self.random.random() < 0.1):
                self.end(pod, 143)
                self.kubernetes.write(pod, "DELETED")
        for key, template in self._owned.items():
            if key not in self.kubernetes.pods and self.random.random() < 0.2:
                self.create(key[0], template)
        self.referee.on_tick()

    def create(self, namespace, template):
        uid = f"{self.random.getrandbits(64):016x}"
        metadata = {"namespace": namespace, "uid": uid, "creationTimestamp": text_of(time.time())}
        body = {"metadata": template["metadata"] | metadata, "spec": dict(template["spec"])}
        self.kubernetes.write(body | {"status": {"phase": "Pending"}}, "ADDED")
        self.counts["pods"] += 1

    def end(self, pod, code):
        state = {"terminated": {"exitCode": code, "finishedAt": text_of(time.time())}}
        pod["status"] = {
            "phase": "Failed" if code else "Succeeded",
            "containerStatuses": [{"name": "main", "state": state}],
        }
        self.referee.successes[job_of(pod)] += not code
        self.kubernetes.write(pod)

    def _pick(self, choices):
        return self.random.choice(choices) if (choices := list(choices)) else None

    def _running_pod(self):
        return self._pick(pod for pod in self.kubernetes.pods.values() if is_live(pod) and job_of(pod))

    def _doomed_job(self, *states):
        job = self._pick(job for job in self.slurm.known.values() if job.state in states)
        if job:
            self.referee.excused.add((job.id, job.submitted))
        return job

    # What users do.

    def submit(self):
        namespace, name = self._pick(USERS), f"g{self.random.randrange(12)}"
        taken = [*self.kubernetes.pods, *self._owned]
        if any(key[0] == namespace and key[1].startswith(f"{name}-") for key in taken):
            return False
        owned = self.random.random() < 0.5
        for body in gang(name, self.random.randint(1, 4), namespace, gpus=self._pick([1, 4, 8])):
            if owned:
                owner = {
                    "apiVersion": "example.com/v1",
                    "kind": "Run",
                    "name": name,
                    "uid": name,
                    "controller": True,
                }
                body["metadata"]["ownerReferences"] = [owner]
                self._owned[namespace, body["metadata"]["name"]] = body
            else:
                self.create(namespace, body)
        return None

    def finish(self):
        chosen = self._running_pod()
        for pod in list(self.kubernetes.pods.values()) if chosen else ():
            if is_live(pod) and job_of(pod) == job_of(chosen) and self.random.random() < 0.8:
                self.end(pod, 0)
        return bool(chosen)

    def fail_one(self):
        return bool(pod := self._running_pod()) and self.end(pod, 3)

    def delete_one(self):
        pods = (pod for pod in self.kubernetes.pods.values() if pod["status"]["phase"] != "Succeeded")
        return bool(pod := self._pick(pods)) and self.kubernetes.delete(pod)

    def delete_gang(self):
        pods = list(self.kubernetes.pods.values())
        if not (chosen := self._pick(filter(is_stopped, pods)) or self._pick(pods)):
            return False
        namespace, prefix = chosen["metadata"]["namespace"], chosen["metadata"]["name"].split("-")[0] + "-"
        self._owned = {
            k: v for k, v in self._owned.items() if k[0] != namespace or not k[1].startswith(prefix)
        }
        for pod in pods:
            if gang_of(pod) == gang_of(chosen):
                self.kubernetes.delete(pod)
        return None

    def scancel(self):
        if job := self._doomed_job(JobState.RUNNING, JobState.PENDING):
            self.referee.excused.add(job.mark and job.mark.gang)
            self.slurm.end(job.id, JobState.CANCELLED)
        return bool(job)

    def preempt(self):
        if job := self._doomed_job(JobState.RUNNING):
            self.slurm.change(job.id, preempted=True, end=int(time.time()) + self._pick([0, 10]))
            self.slurm.tick()
        return bool(job)

    def suspend(self):
        job = self._doomed_job(JobState.RUNNING)
        return bool(job) and self.slurm.change(job.id, state=JobState.SUSPENDED)

    def forge(self):
        """A stranger copies a tag onto a job of their own."""
        job = self._pick(job for job in self.slurm.known.values() if job.tag)
        return bool(job) and self.slurm.add(
            (Part(1, Size(1, 1)),), user="mallory", account=job.account, tag=job.tag
        )

    def edit_tag(self):
        job = self._pick(job for job in self.slurm.known.values() if job.record and job.tag)
        return bool(job) and self.slurm.change(
            job.id, tag=replace(job.tag, gang=job.tag.gang._replace(name="group/g0"))
        )

    # What goes wrong.

    def crash(self):
        self.start_bridge(self._pick([0, 0, 0, 1, 1, 5, 5, 80]))

    def outage(self):
        self._pick([self.slurm.wire, self.kubernetes.wire]).down_until = time.time() + self._pick([1, 5, 30])

    def stall(self):
        self.kubernetes.stalled_until = time.time() + self._pick([2, 10, 40])

    def compact(self):
        self.kubernetes.compact()

    def reset(self):
        self.referee.excused.update((job.id, job.submitted) for job in self.slurm.known.values())
        self.slurm.reset()
        self.slurm.wire.down_until = time.time() + 2


def play(seed, seconds=120, log=lambda _: None):
    """The history, played. An error inside the bridge counts as a violation too."""

    def record(_logger, level, event):
        if level in ("exception", "error") and event.get("exc_info"):
            history.referee.violations.append(
                structlog.processors.format_exc_info(None, "", event)["exception"]
            )
        log(f"{time.monotonic():.2f} {event}")
        raise structlog.DropEvent

    async def run():
        await history.play(seconds)

    history = History(seed)
    before = structlog.get_config()
    structlog.configure(processors=[record], cache_logger_on_first_use=False)
    try:
        run_in_virtual_time(run())
    finally:
        structlog.configure(**before)
    return history
