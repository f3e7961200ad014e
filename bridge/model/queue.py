"""The SlurmQueue: who may use Slurm, and whom Slurm charges."""

from collections.abc import Callable
from typing import Annotated

from pydantic import AfterValidator, Field

from bridge.model import units
from bridge.model.errors import Refusal
from bridge.model.options import minutes
from bridge.model.schema import Resource
from bridge.model.spod import SpodSpec


def _checked(parse: Callable[[str], object]) -> AfterValidator:
    def check(text: str) -> str:
        parse(text)
        return text

    return AfterValidator(check)


def _some_memory(text: str) -> None:
    if units.quantity(text) < units.MIB:  # to Slurm 512 and 512m are MiB; to Kubernetes, bytes or less
        raise Refusal(f"{text!r} is less than 1 MiB; give a unit, as in 512Mi")


SlurmName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.@-]*$", max_length=128)]
Duration = Annotated[str, Field(max_length=32), _checked(units.seconds)]
Memory = Annotated[str, Field(max_length=32), _checked(_some_memory)]


class ServiceAccountUser(Resource):
    namespace: str
    """The service account's namespace."""
    name: str
    """The service account's name."""
    user: SlurmName
    """The Slurm user who is charged for its pods."""


def _some_time(text: str) -> None:
    if not units.seconds(text):
        raise Refusal("it must be longer than zero")


class IdlePolicy(Resource):
    threshold: float = Field(2, gt=0, le=100)
    """The utilisation, in percent, under which a GPU is idle."""
    after: Annotated[str, Field(max_length=32), _checked(_some_time)] = "45m"
    """How long all of a workload's GPUs must be idle before it is warned."""
    time_to_save: Duration = "15m"
    """How long after the warning it is stopped."""
    dry_run: bool = False
    """Only say what would be stopped."""
    exempt: tuple[Annotated[str, Field(pattern=r"^[^/]+(/[^/]+/[^/]+)?$")], ...] = ()
    """What is never stopped: each a `namespace`, or a `namespace/kind/name`."""


class QueueSpec(Resource):
    namespaces: tuple[str, ...] = ()
    """The namespaces that may use this queue. None by default."""
    user: SlurmName
    """The Slurm user who is charged. Never root or SlurmUser."""
    service_accounts: tuple[ServiceAccountUser, ...] = ()
    """Service accounts whose pods are charged to another user."""
    account: SlurmName
    """The Slurm account that is charged."""
    partition: SlurmName
    """The Slurm partition in which gangs run."""
    qos: SlurmName | None = None
    """The QoS of a gang that names none. By default, the association's."""
    allowed_qos: tuple[SlurmName, ...] = ()
    """What a gang may ask for instead."""
    time_limit: Annotated[str, Field(max_length=32), _checked(minutes)] | None = None
    """The time limit of a gang that states none. By default, the partition's."""
    default_memory: Memory = "256Mi"
    """What a pod that requests no memory is charged. One that requests no CPU is charged one."""
    replacement_wait: Duration = "2m"
    """How long the seat of a lost member waits for a replacement before the gang is released."""
    stage_wait: Duration = "15m"
    """How long a gang whose pods are created in steps holds its allocation for the next step."""
    spod: SpodSpec | None = None
    """Lets any user's batch job in this account and partition spawn pods."""
    idle: IdlePolicy | None = None
    """Stop workloads whose GPUs are idle. Off unless set; `{}` takes the defaults."""

    def user_for(self, namespace: str, service_account: str) -> str:
        for mapped in self.service_accounts:
            if (mapped.namespace, mapped.name) == (namespace, service_account):
                return mapped.user
        return self.user

    @property
    def users(self) -> frozenset[str]:
        return frozenset([self.user, *(mapped.user for mapped in self.service_accounts)])
