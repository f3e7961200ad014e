"""The fields that the bridge reads from Slurm's replies, in the shapes of REST v0.0.42 to v0.0.45.

The decoder skips all others without building them. A field with no default must be there.
"""

from typing import TypeVar

import msgspec
from msgspec import Raw, Struct, field

from bridge.model.errors import Unavailable

T = TypeVar("T")


def decode(body: bytes | bytearray | Raw, shape: type[T]) -> T:
    try:
        # Anyone's job can have a name that is not UTF-8. Raw parts are decoded later, one by one.
        return msgspec.json.decode(body if shape is RawJobs else str(body, "utf-8", "replace"), type=shape)
    except msgspec.DecodeError as error:
        raise Unavailable(f"Slurm's reply makes no sense: {error}") from None


class Number(Struct, frozen=True):
    set: bool = False
    number: int = 0

    @property
    def value(self) -> int:
        return self.number if self.set else 0


class Problem(Struct):
    description: str = ""
    error: str = ""
    error_number: int = 0
    source: str = ""


class Signalled(Struct):
    class Error(Struct):
        code: int = 0
        string: str = ""

    error: Error


class Problems(Struct):
    errors: list[Problem] = []
    warnings: list[Problem] = []
    status: list[Signalled] | None = None


class Ping(Struct):
    class Controller(Struct):
        hostname: str
        responding: bool

    class Meta(Struct):
        class Slurm(Struct):
            release: str
            cluster: str

        slurm: Slurm

    pings: list[Controller]
    meta: Meta


class Conf(Struct):
    class Values(Struct):
        kill_wait: int = field(name="KillWait")

    slurm_conf: Values


class WholeConf(Struct):
    slurm_conf: dict[str, object]


class Submitted(Struct):
    job_id: int


class States(Struct):
    class Entry(Struct):
        job_id: str
        state: list[str]

    jobs: list[Entry] | None


class Share(Struct):
    class Cpus(Struct):
        count: int

    class Memory(Struct):
        allocated: int

    name: str
    cpus: Cpus
    memory: Memory


class Resources(Struct):
    class Nodes(Struct):
        allocation: list[Share] = []

    nodes: Nodes | None = None


class Job(Struct):
    job_id: int
    job_state: list[str]
    submit_time: Number
    name: str = ""
    user_name: str = ""
    user_id: int | None = None
    group_id: int | None = None
    account: str = ""
    partition: str = ""
    qos: str = ""
    priority: Number = Number()
    comment: str = ""
    admin_comment: str = ""
    flags: list[str] = []
    batch_host: str = ""
    het_job_id: Number = Number()
    het_job_offset: Number = Number()
    preempt_time: Number = Number()
    restart_cnt: int = 0
    state_reason: str = ""
    state_description: str = ""
    start_time: Number = Number()
    end_time: Number = Number()
    excluded_nodes: str = ""
    gres_detail: list[str | None] = []
    job_resources: Resources | None = None


class Jobs(Struct):
    jobs: list[Job]


class RawJobs(Struct):
    jobs: list[Raw]


class AccountedJob(Struct):
    class Comment(Struct):
        administrator: str = ""
        job: str = ""

    class Time(Struct):
        submission: int
        start: int = 0
        end: int = 0

    class State(Struct):
        current: list[str]

    job_id: int
    cluster: str
    state: State
    time: Time
    comment: Comment
    name: str = ""
    user: str = ""
    account: str = ""
    partition: str = ""
    qos: str = ""
    restart_cnt: int = 0


class AccountedJobs(Struct):
    jobs: list[AccountedJob]


class Node(Struct):
    name: str
    state: list[str]
    effective_cpus: int = 0
    real_memory: int = 0
    specialized_memory: int = 0
    alloc_cpus: int = 0
    alloc_memory: int = 0
    threads: int = 1
    gres: str = ""
    gres_used: str = ""
    partitions: list[str] = []
    features: list[str] = []
    reason: str = ""
    comment: str = ""
    address: str = ""


class Nodes(Struct):
    nodes: list[Node]


class Partition(Struct):
    class Status(Struct):
        state: list[str]

    name: str
    partition: Status
    grace_time: int = 0
    flags: list[str] = []


class Partitions(Struct):
    partitions: list[Partition]


class Qos(Struct):
    class Limits(Struct):
        grace_time: int = 0

    name: str
    limits: Limits


class QosList(Struct):
    qos: list[Qos]


class Association(Struct):
    user: str
    account: str
    cluster: str
    partition: str = ""
    qos: list[str] = []


class Associations(Struct):
    associations: list[Association]
