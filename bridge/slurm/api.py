"""The one interface to Slurm.

Every call raises `Refusal`, in Slurm's own words, when Slurm said no and changed nothing, and
`Unavailable` when there was no usable answer. A failure never looks like an empty result.
"""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Protocol

from bridge.model.accounts import Run, Share
from bridge.model.errors import BridgeError
from bridge.model.job import Job, JobRequest
from bridge.model.marks import Ending, Record
from bridge.model.site import Association, Partition, Site, SlurmNode

Observer = Callable[[str, float, BridgeError | None], None]
"""Told the name of each request (from a small fixed set), its seconds, and its failure if any."""


class Slurm(Protocol):
    async def site(self) -> Site:
        """Agree on a protocol version, and refuse a release that is not supported."""

    async def states(self) -> Mapping[int, str]:
        """The state and flags of every job, as in `RUNNING,SIGNALING`, in one cheap call.

        While nothing changes it returns the same object. An array task shows once it has an id of its own.
        """

    async def job(self, job_id: int) -> Job | None:
        """None only when the controller says that it has no such job."""

    async def jobs(self) -> list[Job]:
        """Every job that the controller remembers. Costly: not for the steady state."""

    async def accounted(self, job_id: int) -> list[Job]:
        """What accounting has under this id, which a reset may have given to several jobs."""

    def runs(self, since: int, until: int) -> AsyncIterator[tuple[list[Run], float]]:
        """All that ran in a period, in pieces of bounded size, each with the fraction read so far."""

    async def shares(self) -> list[Share]:
        """The fair-share tree below the root account, each account followed by what is in it."""

    async def allocate(self, request: JobRequest) -> int | None:
        """Start an external job at once and return its id; None if it would have to wait.

        The job has no record yet. A placeholder or a heterogeneous job always has to wait.
        """

    async def submit(self, request: JobRequest) -> int:
        """Queue a job and return its id. Its record follows in a second write, which may be lost."""

    async def exclude(self, job: Job, nodes: Sequence[frozenset[str]]) -> None:
        """Replace the nodes that each component of a pending job must not get."""

    async def write_record(self, job: Job, record: Record) -> None:
        """Does nothing to a job that has ended, even a completing one: Slurm takes no update for it."""

    async def release(self, job: Job, ending: Ending) -> None:
        """End a job, in any state, whose containers have stopped, so that `sacct` shows `ending`.

        Safe to repeat. A placeholder ends a moment after this returns.
        """

    async def cancel(self, job: Job) -> None:
        """As `scancel`: at once, whatever still runs. Safe to repeat."""

    async def configuration(self) -> Mapping[str, object] | None:
        """The controller's settings under their names in `slurm.conf`; None before Slurm 26.05."""

    async def outcome_problem(self) -> str | None:
        """Why external jobs will show as CANCELLED whatever their outcome; None if they will not."""

    async def nodes(self) -> list[SlurmNode]: ...

    async def partitions(self) -> list[Partition]: ...

    async def graceful_qos(self) -> frozenset[str]:
        """The QoS that have a GraceTime."""

    async def associations(self, user: str) -> list[Association]: ...

    async def create_node(self, node: SlurmNode) -> None:
        """Register a dynamic external node in its partitions. Safe to repeat."""

    async def delete_node(self, name: str) -> None: ...

    async def drain(self, name: str, reason: str) -> None: ...

    async def wake_scheduler(self, node: str) -> None:
        """Ask for a scheduling pass, by an update of this node that changes nothing."""

    async def undrain(self, name: str) -> None: ...

    async def reconfigure(self) -> None:
        """As `scontrol reconfigure`."""

    async def close(self) -> None: ...
