"""The four promises, checked against what is really so in the two fakes."""

import time
from collections import Counter, defaultdict

from bridge.model import names
from bridge.model.job import JobState
from bridge.model.marks import GangKey, Stamp
from tests.simulation.kubernetes import is_live, is_stopped
from tests.simulation.slurm import NODE

USERS = {"physics": ("alice", "phys"), "biology": ("bob", "bio")}  # by namespace, and queue of that name
REPLACEMENT_WAIT = 20
_SHORTEST_WAIT = 8  # for a failed pod that has no owner, less rounding


def stamp_of(pod):
    text = pod["metadata"]["annotations"].get(names.STAMP, "")
    return Stamp.parse(text) if pod["spec"].get("nodeName") else None


def job_of(pod):
    return (stamp.job_id, stamp.submitted) if (stamp := stamp_of(pod)) else None


def gang_of(pod):
    return GangKey(pod["metadata"]["namespace"], "group/" + pod["metadata"]["annotations"][names.GANG])


def size_of(pod):
    return int(pod["metadata"]["annotations"][names.GANG_SIZE])


def gpus_of(pod):
    return int(pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"])


class Referee:
    def __init__(self):
        self.violations = []
        self.kubernetes = self.slurm = None
        self.excused = set()  # jobs whose pods may rightly be stopped, and gangs cancelled while queued
        self.successes = Counter()  # by job
        self._short_since = {}

    def _check(self, holds, rule, what):
        if not holds:
            self.violations.append(f"rule {rule} at {time.monotonic():.2f} s: {what}")

    def _running(self):
        return [pod for pod in self.kubernetes.pods.values() if stamp_of(pod) and not is_stopped(pod)]

    def on_stop(self, pod):
        excused = (job_of(pod) or gang_of(pod)) in self.excused
        self._check(excused or not is_live(pod), 1, f"healthy pod {pod['metadata']['name']} was stopped")

    def on_bind(self, pod):
        node, name = pod["spec"]["nodeName"], pod["metadata"]["name"]
        used = sum(gpus_of(other) for other in self._running() if other["spec"]["nodeName"] == node)
        self._check(used <= NODE.gpus, 3, f"{name} got GPUs on {node} that another pod holds")
        job = self.slurm.known.get(stamp_of(pod).job_id)
        if job_of(pod) not in self.excused:  # Slurm may have ended it an instant ago
            covered = job and any(allotment.node == node for allotment in job.allocation)
            self._check(covered, 3, f"{name} was bound with no allocation")
            self._check(
                not job or job.user == USERS[gang_of(pod).namespace][0], 4, f"{name} took a stranger's job"
            )

    def on_submit(self, request):
        expected = USERS[request.tag.gang.namespace]
        self._check(
            (request.user, request.account) == expected, 4, f"{request.tag.gang} ran as {request.user}"
        )

    def on_write(self, job):
        self._check(job.user != "mallory", 4, f"job {job.id}, a stranger's, was touched")

    def on_release(self, job):
        held = any(job_of(pod) == (job.id, job.submitted) for pod in self._running())
        self._check(not held, 3, f"job {job.id} was released under a running container")

    def on_tick(self):
        waiting = Counter(gang_of(p) for p in self.kubernetes.pods.values() if is_live(p) and not stamp_of(p))
        members, jobs = defaultdict(list), defaultdict(set)
        for pod in filter(is_live, self._running()):
            members[job_of(pod)].append(pod)
            if job_of(pod) not in self.excused:
                jobs[gang_of(pod)].add(job_of(pod))
        for gang, its_jobs in jobs.items():
            self._check(len(its_jobs) == 1, 2, f"{gang} runs in two jobs")
        short = [
            job
            for job, pods in members.items()
            if len(pods) + waiting[gang_of(pods[0])] + self.successes[job] < size_of(pods[0])
        ]
        self._short_since = {job: self._short_since.get(job, time.time()) for job in short}
        self.excused.update(
            job for job, since in self._short_since.items() if time.time() - since >= _SHORTEST_WAIT
        )

    def on_settled(self):
        """Once both systems have answered for long enough."""
        jobs = [job for job in self.slurm.known.values() if job.state.alive and job.user != "mallory"]
        running = Counter(job_of(pod) for pod in self._running())
        waiting = defaultdict(list)
        for pod in self.kubernetes.pods.values():
            if is_live(pod) and not stamp_of(pod):
                waiting[gang_of(pod)].append(pod)
        for gang, count in Counter(job.mark.gang for job in jobs).items():
            self._check(count == 1, 2, f"{gang} has {count} jobs")
        for job in jobs:
            key = job.id, job.submitted
            if job.state is JobState.PENDING:
                self._check(
                    len(waiting[job.mark.gang]) >= job.mark.members, 3, f"job {job.id} waits for nothing"
                )
            else:
                self._check(running[key], 3, f"job {job.id} outlives its pods")
                self._check(
                    running[key] + self.successes[key] >= job.mark.members, 2, f"job {job.id} is half-bound"
                )
        for key in running.keys() - {(job.id, job.submitted) for job in jobs}:
            self._check(False, 3, f"pods run on without job {key}")
        for gang, pods in waiting.items():
            if pods and len(pods) >= size_of(pods[0]):
                self._check(any(job.mark.gang == gang for job in jobs), 2, f"{gang} is whole and has no job")
