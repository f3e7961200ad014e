"""The parts of the bridge's custom resources that the scheduler does not read."""

from typing import Literal

from bridge.model.schema import Resource


class Condition(Resource):
    type: str
    """What the condition is about."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """The cause, in one word."""
    message: str = ""
    """The cause, in a sentence."""
    last_transition_time: str | None = None
    """When `status` last changed."""
    observed_generation: int | None = None
    """The generation of the spec that was checked."""


class FairShare(Resource):
    entitlement: float
    """The fraction of the cluster that the account's shares entitle it to."""
    use: float
    """The account's fraction of recent use, by pods and batch jobs."""
    factor: float | None = None
    """The fair-share factor of the queue's user, from 0 to 1. The higher, the sooner its jobs start."""


class QueueStatus(Resource):
    conditions: tuple[Condition, ...] = ()
    """`Ready` says whether Slurm knows the queue's users, account, partition and QoS."""
    pending: int | None = None
    """Gangs that wait for members, for Slurm or for their binding."""
    running: int | None = None
    """Gangs whose pods are bound."""
    fair_share: FairShare | None = None
    """Where the account stands in Slurm's fair-share tree."""


class HeldWorkload(Resource):
    kind: str
    """The workload's kind."""
    name: str
    """The workload's name, in the hold's namespace."""


class HoldSpec(Resource):
    workload: HeldWorkload
    """The workload whose new pods wait until this hold is deleted."""
    job_id: int | None = None
    """The Slurm job whose end caused the hold."""
    reason: str | None = None
    """How that job ended."""
