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

_OPENINGS = {
    Cause.REFUSED: "Kubernetes refused to bind a member: ",
    Cause.BINDING: "cannot bind its pods yet: ",
    Cause.SLURM_REFUSED: "Slurm refused the job: ",
    Cause.SLURM_UNAVAILABLE: "waiting for Slurm: ",
    Cause.PREVIOUS: "its last Slurm jobs ended before it could start: ",
}


def setback_in(message: str) -> Wait | None:
    return next(
        (Wait(cause, message) for cause, words in _OPENINGS.items() if message.startswith(words)), None
    )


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
            cause, delay, doomed_job = Cause.REFUSED, backoff(count, first=5, longest=300), action.job.id
        elif isinstance(action, Bind):
            cause, delay = Cause.BINDING, backoff(count)
        elif isinstance(error, Refusal):
            cause, delay = Cause.SLURM_REFUSED, backoff(count, first=2, longest=30)
        else:
            cause, delay = Cause.SLURM_UNAVAILABLE, backoff(count, first=1)
        self._set(gang, cause, str(error), delay, doomed_job)

    def succeeded(self, gang: GangKey, done: list[Action]) -> None:
        if any(isinstance(action, Bind) for action in done):
            self.forget(gang)
        elif any(isinstance(action, Submit) for action in done):
            self._current.pop(gang, None)
            self._jobs[gang] += 1
            if (count := self._jobs[gang]) > 2:  # each job that comes to nothing leaves a row in sacct
                self._set(gang, Cause.PREVIOUS, f"{count} so far", backoff(count - 2, first=15, longest=600))

    def forget(self, gang: GangKey) -> None:
        for memory in (self._current, self._failures, self._jobs):
            memory.pop(gang, None)

    def forgive_refusals(self) -> None:
        for gang, setback in list(self._current.items()):
            if setback.wait.cause is Cause.SLURM_REFUSED:
                self.forget(gang)

    def _set(self, gang: GangKey, cause: Cause, detail: str, delay: float, doomed: int | None = None) -> None:
        self._current[gang] = Setback(Wait(cause, _OPENINGS[cause] + detail), time.time() + delay, doomed)
