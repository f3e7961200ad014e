"""How a request reaches Slurm. Requests and replies have the shapes of its REST API."""

import asyncio
import time
from dataclasses import dataclass
from enum import Enum
from typing import Any, Protocol, TypeVar

from bridge.fence import check_fence
from bridge.model.errors import BridgeError, Refusal, Unavailable
from bridge.slurm import wire
from bridge.slurm.api import Observer

T = TypeVar("T")
Json = dict[str, Any]
RELEASES = {45: "26.05", 44: "25.11", 43: "25.05", 42: "24.11"}  # the first with each REST version


class Lane(Enum):
    """Each lane has its own bound on concurrent requests, so a flood in one delays no other."""

    POLL = "poll"
    READ = "read"
    SUBMIT = "submit"
    WRITE = "write"
    ACCOUNTING = "accounting"


_WIDTHS = {Lane.POLL: 2, Lane.READ: 6, Lane.SUBMIT: 4, Lane.WRITE: 4, Lane.ACCOUNTING: 2}


@dataclass(frozen=True, slots=True)
class Endpoint:
    name: str
    lane: Lane
    method: str
    path: str  # `{}` stands for the subject
    since: int = 42  # the first REST version that has it
    patience: int = 1  # in multiples of the usual time limit
    most_bytes: int | None = None  # a longer reply is not read, and raises `TooLarge`


PING = Endpoint("ping", Lane.READ, "GET", "ping/")
CONF = Endpoint("conf", Lane.READ, "GET", "conf", since=45)
STATES = Endpoint("states", Lane.POLL, "GET", "jobs/state/")
JOB = Endpoint("job", Lane.READ, "GET", "job/{}")
JOBS = Endpoint("jobs", Lane.READ, "GET", "jobs/", patience=6)
NODE = Endpoint("node", Lane.READ, "GET", "node/{}")
NODES = Endpoint("nodes", Lane.READ, "GET", "nodes/")
PARTITIONS = Endpoint("partitions", Lane.READ, "GET", "partitions/")
ALLOCATE = Endpoint("allocate", Lane.SUBMIT, "POST", "job/allocate", since=43)
SUBMIT = Endpoint("submit", Lane.SUBMIT, "POST", "job/submit")
UPDATE_JOB = Endpoint("update_job", Lane.WRITE, "POST", "job/{}")
CANCEL = Endpoint("cancel", Lane.WRITE, "DELETE", "job/{}")
WAKE = Endpoint("wake", Lane.WRITE, "DELETE", "job/{}?signal=URG&flags=BATCH_JOB")
CREATE_NODE = Endpoint("create_node", Lane.WRITE, "POST", "new/node/", since=44)
UPDATE_NODE = Endpoint("update_node", Lane.WRITE, "POST", "node/{}")
DELETE_NODE = Endpoint("delete_node", Lane.WRITE, "DELETE", "node/{}")
UPDATE_PARTITIONS = Endpoint("update_partitions", Lane.WRITE, "POST", "partitions/", since=45)
RECONFIGURE = Endpoint("reconfigure", Lane.WRITE, "GET", "reconfigure/", patience=6)
ACCOUNTED = Endpoint("accounted", Lane.ACCOUNTING, "GET", "job/{}")
QOS = Endpoint("qos", Lane.ACCOUNTING, "GET", "qos/")
ASSOCIATIONS = Endpoint("associations", Lane.ACCOUNTING, "GET", "associations/?user={}")
AMEND_ACCOUNTED = Endpoint("amend_accounted", Lane.ACCOUNTING, "POST", "job/{}", since=44)


class Transport(Protocol):
    async def version(self) -> int:
        """The REST version whose endpoints it has, as the 45 in v0.0.45."""

    async def send(self, endpoint: Endpoint, subject: str, body: Json | None, user: str | None) -> bytearray:
        """The JSON of a successful reply, to a request made as `user` or else as SlurmUser."""

    async def close(self) -> None: ...


class Calls:
    """Bounds, times and reports the requests on a transport."""

    def __init__(self, transport: Transport, timeout: float, observer: Observer | None) -> None:
        self._transport, self._timeout, self._observer = transport, timeout, observer
        self._lanes = {lane: asyncio.Semaphore(width) for lane, width in _WIDTHS.items()}

    async def has(self, endpoint: Endpoint) -> bool:
        return await self.version() >= endpoint.since

    async def version(self) -> int:
        return await self._transport.version()

    async def read(self, endpoint: Endpoint, shape: type[T], subject: object = "") -> T:
        return wire.decode(await self.send(endpoint, subject), shape)

    async def send(
        self, endpoint: Endpoint, subject: object = "", body: Json | None = None, user: str | None = None
    ) -> bytearray:
        limit = self._timeout * endpoint.patience
        started = time.monotonic()
        try:
            if not await self.has(endpoint):
                what = endpoint.name.replace("_", " ")
                raise Refusal(f"{what} needs the slurmrestd of Slurm {RELEASES[endpoint.since]} or later")
            try:
                # Waiting for a turn has its own limit, so no request is sent with little time left.
                async with asyncio.timeout(3 * limit) as deadline, self._lanes[endpoint.lane]:
                    started = time.monotonic()
                    deadline.reschedule(asyncio.get_running_loop().time() + limit)
                    if endpoint.method != "GET":
                        check_fence()
                    reply = await self._transport.send(endpoint, str(subject), body, user)
            except TimeoutError:
                raise Unavailable(f"Slurm did not answer within {limit:g} s") from None
        except BridgeError as error:
            self.report(endpoint.name, started, error)
            raise
        self.report(endpoint.name, started, None)
        return reply

    def report(self, name: str, started: float, error: BridgeError | None) -> None:
        if self._observer:
            self._observer(name, time.monotonic() - started, error)

    async def close(self) -> None:
        await self._transport.close()
