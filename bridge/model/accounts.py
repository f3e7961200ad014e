"""What Slurm's accounting and its fair-share tree say."""

from collections.abc import Mapping
from dataclasses import dataclass

from bridge.model.job import Job


@dataclass(frozen=True, slots=True)
class Run:
    """One row of `sacct -X -D`. A job that was requeued or resized has several."""

    job: Job
    ending: str  # the state as `sacct` prints it
    seconds: int  # inside the period that was asked for, less any time suspended
    tres: Mapping[str, int]  # as `cpu`, `mem` in MiB, `billing`, `gres/gpu` and `gres/gpu:a100`
    waited: int | None = None  # from eligible to start; None if it started before the period
    limit: int | None = None  # minutes

    @property
    def gpus(self) -> int:
        typed = (count for name, count in self.tres.items() if name.startswith("gres/gpu:"))
        return self.tres.get("gres/gpu") or sum(typed)


@dataclass(frozen=True, slots=True)
class Share:
    """An account, or a user in one. Fractions are of the whole cluster."""

    account: str
    user: str | None
    partition: str | None
    depth: int  # 0 for the children of the root account
    shares: int | None  # None if it inherits its parent's
    entitlement: float
    usage: int  # billing seconds, decayed
    use: float
    factor: float | None  # the Fair Tree algorithm gives one to users only
