"""How long a gang that could not be started waits before the next try, and what its pods are told."""

import time
from collections import Counter

from bridge.backoff import backoff
from bridge.model.actions import Action, Bind, Submit
from bridge.model.errors import Refusal
from bridge.model.gang import Setback
from bridge.model.marks import GangKey
from bridge.model.report import Cause, Wait
from bridge.scheduler.executor import Failure, is_final


class Setbacks:
    """It fills `current`, which the decision reads. A restart forgets it, at the cost of one more try."""

    def __init__(self, current: dict[GangKey, Setback]) -> None:
        self._current = current
        self._failures: Counter[GangKey] = Counter()
        self._jobs: Counter[GangKey] = Counter()  # submitted since the gang was last bound

    def failed(self, gang: GangKey, failure: Failure) -> None:
        self._failures[gang] += 1
        action, error, count = failure.action, failure.error, self._failures[gang]
        doomed_job = None
        if isinstance(action, Bind) and is_final(error):
            wait = Wait(Cause.REFUSED, f"Kubernetes refused to bind a member: {error}")
            delay, doomed_job = backoff(count, first=5, longest=300), action.job.id
        elif isinstance(action, Bind):
            wait, delay = Wait(Cause.BINDING, f"cannot bind its pods yet: {error}"), backoff(count)
        elif isinstance(error, Refusal):
            wait, delay = Wait(Cause.SLURM_REFUSED, f"Slurm refused the job: {error}"), backoff(count, 2, 30)
        else:
            wait, delay = Wait(Cause.SLURM_UNAVAILABLE, f"waiting for Slurm: {error}"), backoff(count, 1)
        self._current[gang] = Setback(wait, time.time() + delay, doomed_job)

    def succeeded(self, gang: GangKey, done: list[Action]) -> None:
        if any(isinstance(action, Bind) for action in done):
            self.forget(gang)
        elif any(isinstance(action, Submit) for action in done):
            self._current.pop(gang, None)
            self._jobs[gang] += 1
            if (count := self._jobs[gang]) > 2:  # each job that comes to nothing leaves a row in sacct
                wait = Wait(Cause.PREVIOUS, f"its last {count} Slurm jobs ended before it could start")
                self._current[gang] = Setback(wait, time.time() + backoff(count - 2, first=15, longest=600))

    def forget(self, gang: GangKey) -> None:
        for memory in (self._current, self._failures, self._jobs):
            memory.pop(gang, None)

    def forgive_refusals(self) -> None:
        for gang, setback in list(self._current.items()):
            if setback.wait.cause is Cause.SLURM_REFUSED:
                self.forget(gang)
