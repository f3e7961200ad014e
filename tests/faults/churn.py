"""A workload that keeps coming while things go wrong, and the check that nothing was lost or doubled."""

import random
import threading
from collections import Counter, defaultdict

import urllib3

from bridge.lab.kube_api import ApiError
from tests.support import eventually, gang

MOST_AT_ONCE = 12


class Churn:
    """A steady gang on each holder, which nothing may disturb, and short gangs that must all finish."""

    def __init__(self, cluster):
        self.gangs = {}  # sizes by name
        self._cluster = cluster
        self._queues = [cluster.queue("gpu"), cluster.queue("hybrid", "bob")]
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        for number, queue in enumerate(self._queues):
            cluster.create(gang(f"steady{number}", 2, queue))
        cluster.wait_for_phase("Running", "steady", count=4)
        self._steady = self._steady_state()
        self._thread.start()

    def stop(self):
        self._stop.set()
        self._thread.join(60)

    def more_arrive(self, count=2):
        """Wait until this many more gangs have been created, or as many as may be."""
        wanted = len(self.gangs) + count
        eventually(lambda: len(self.gangs) >= wanted or self._unfinished() >= MOST_AT_ONCE, timeout=30)

    def verify(self):
        __tracebackhide__ = True
        self.more_arrive()
        self.stop()
        cluster = self._cluster
        pods = cluster.wait_for_phase("Succeeded", "short", count=sum(self.gangs.values()), timeout=45)
        assert self._steady_state() == self._steady
        steady_jobs = sorted({job for _, _, job in self._steady.values()})
        eventually(lambda: [job.id for job in cluster.active_jobs()], steady_jobs, timeout=30)

        jobs = defaultdict(set)
        for body in pods.values():
            annotations = body["metadata"]["annotations"]
            jobs[annotations["sbridge.dev/group"]].add(annotations["sbridge.dev/job-id"])
        assert {name: len(ids) for name, ids in jobs.items()} == dict.fromkeys(self.gangs, 1)

        def completed():
            rows = [row for row in cluster.sacct() if row["State"] == "COMPLETED"]
            assert all(row["User"] == {"gpu": "alice", "hybrid": "bob"}[row["Partition"]] for row in rows)
            return Counter(row["JobName"].rpartition("/")[2] for row in rows)

        eventually(completed, Counter(list(self.gangs)), timeout=45)

    def _steady_state(self):
        cluster = self._cluster
        return {
            name: (cluster.phase(name), cluster.is_stopping(name), cluster.job_id(name))
            for name in cluster.pods("steady")
        }

    def _unfinished(self):
        pods = self._cluster.list("Pod", fields="status.phase!=Succeeded")
        return len({name.partition("-")[0] for body in pods if "short" in (name := body["metadata"]["name"])})

    def _run(self):
        chance = random.Random(0)
        while not self._stop.wait(0.25):
            if self._insist(self._unfinished) < MOST_AT_ONCE:
                name, size = f"short{len(self.gangs)}", chance.randint(1, 4)
                queue = chance.choices(self._queues, [3, 1])[0]
                for body in gang(name, size, queue, cpu=8, run_seconds=chance.choice([0, 0.5, 1])):
                    self._insist(self._cluster.create, body)
                self.gangs[name] = size

    def _insist(self, call, *arguments):
        for _ in range(300):
            try:
                return call(*arguments)
            except (ApiError, urllib3.exceptions.HTTPError) as error:
                if getattr(error, "status", None) == 409:
                    return None
                threading.Event().wait(0.2)
        raise AssertionError("the API server stayed away")
