"""Each SlurmQueue's status: whether Slurm knows its identity, and how many gangs it has. On the leader."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import structlog

from bridge.kube import kinds
from bridge.kube.cache import read_queue
from bridge.kube.client import Kube
from bridge.kube.kinds import Json
from bridge.kube.store import Store, whole
from bridge.model.access import is_superuser
from bridge.model.accounts import Share
from bridge.model.errors import BridgeError, Refusal, Unavailable
from bridge.model.queue import QueueSpec
from bridge.model.report import Phase, Report
from bridge.model.site import Association, Partition
from bridge.operator.schemas import Condition, FairShare
from bridge.scheduler.reports import Reports
from bridge.settings import Settings
from bridge.slurm.api import Slurm
from bridge.waiting import wait_at_most

log = structlog.get_logger()

_CHECK_INTERVAL = 30
_UNREADY_CHECK_INTERVAL = 3  # someone is likely to be mending it, and watching
_WRITE_INTERVAL = 0.5
_COUNTED_AS = {
    **dict.fromkeys([Phase.WAITING, Phase.QUEUED, Phase.STARTING], "pending"),
    **dict.fromkeys([Phase.RUNNING, Phase.STOPPING], "running"),
}

# What Slurm answered, or why it did not.
Partitions = Mapping[str, Partition] | BridgeError
Associations = Mapping[str, Sequence[Association] | BridgeError]


def _not_ready(reason: str, message: str) -> Condition:
    return Condition(type="Ready", status="False", reason=reason, message=message)


def _unknown(error: BridgeError) -> Condition:
    return Condition(type="Ready", status="Unknown", reason="SlurmUnavailable", message=str(error))


def readiness(
    spec: QueueSpec | Refusal, partitions: Partitions, associations: Associations, slurm_user: str
) -> Condition:
    """`associations` has an entry for each of the queue's users."""
    if isinstance(spec, Refusal):
        return _not_ready("InvalidSpec", str(spec))
    users = sorted(spec.users)
    for user in users:
        if is_superuser(user, slurm_user):
            return _not_ready("ForbiddenUser", f"{user} is root, SlurmUser or a uid, and is never charged")
    if isinstance(partitions, BridgeError):
        return _unknown(partitions)
    if spec.partition not in partitions:
        known = ", ".join(sorted(partitions)) or "none"
        return _not_ready("UnknownPartition", f"Slurm has no partition {spec.partition}; it has {known}")
    for user in users:
        if problem := _user_problem(spec, user, associations[user]):
            return problem
    message = "Slurm knows the users, the account, the partition and the QoS"
    if not partitions[spec.partition].up:
        message += f"; partition {spec.partition} is not up"
    return Condition(type="Ready", status="True", reason="KnownToSlurm", message=message)


def _user_problem(spec: QueueSpec, user: str, found: Sequence[Association] | BridgeError) -> Condition | None:
    if isinstance(found, BridgeError):
        return _unknown(found)
    add = f"run: sacctmgr add user {user} account={spec.account}"
    if not found:
        return _not_ready("UnknownUser", f"Slurm's accounting has no user {user}; {add}")
    # Accounting keeps names in lower case, and prefers an association that names the partition.
    by_partition = {
        (a.partition or "").lower(): a for a in found if a.account.lower() == spec.account.lower()
    }
    association = by_partition.get(spec.partition.lower()) or by_partition.get("")
    if association is None:
        where = f" in partition {spec.partition}" if by_partition else ""
        return _not_ready("NoAssociation", f"user {user} has no account {spec.account}{where}; {add}")
    allowed = {qos.lower() for qos in association.qos}
    for qos in filter(None, (spec.qos, *spec.allowed_qos)):
        if qos.lower() not in allowed:
            has = ", ".join(sorted(allowed)) or "none"
            message = f"user {user} has no QoS {qos} in account {spec.account}; it has {has}"
            return _not_ready("QosNotAllowed", message)
    return None


def fair_share(spec: QueueSpec, tree: Sequence[Share]) -> FairShare | None:
    within = {(s.user, s.partition): s for s in tree if s.account == spec.account.lower()}
    if not (account := within.get((None, None))):
        return None
    user = within.get((spec.user, spec.partition)) or within.get((spec.user, None))
    factor = round(user.factor, 3) if user and user.factor is not None else None
    return FairShare(entitlement=round(account.entitlement, 3), use=round(account.use, 3), factor=factor)


def _counted_as(report: Report | None) -> tuple[str | None, str | None]:
    return (report.queue, _COUNTED_AS.get(report.phase)) if report else (None, None)


class QueueStatusWriter:
    def __init__(self, kube: Kube, slurm: Slurm, reports: Reports, settings: Settings) -> None:
        self._kube, self._slurm, self._reports, self._settings = kube, slurm, reports, settings
        self._queues = Store(kube, kinds.QUEUES, whole)  # the shared cache keeps no status
        self._conditions: dict[str, Condition] = {}  # by uid
        self._tree: Sequence[Share] = ()
        self._unchecked, self._unwritten = asyncio.Event(), asyncio.Event()
        self._queues.listeners.append(self._on_queue)
        reports.listeners.append(self._on_report)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for loop in (self._queues.follow, self._keep_checking, self._keep_writing):
                tasks.create_task(loop())

    def _on_queue(self, _key: object, old: Json | None, new: Json | None) -> None:
        if new and not (old and old["metadata"]["generation"] == new["metadata"]["generation"]):
            self._unchecked.set()
        self._unwritten.set()

    def _on_report(self, old: Report | None, new: Report | None) -> None:
        if _counted_as(old) != _counted_as(new):
            self._unwritten.set()

    async def _keep_checking(self) -> None:
        while True:
            ready = all(condition.status == "True" for condition in self._conditions.values())
            await wait_at_most(self._unchecked, _CHECK_INTERVAL if ready else _UNREADY_CHECK_INTERVAL)
            self._unchecked.clear()
            self._conditions = await self._check(list(self._queues.values()))
            self._unwritten.set()
            with suppress(BridgeError):  # the last known figures stay
                self._tree = await self._slurm.shares() if self._conditions else ()
                self._unwritten.set()
            await asyncio.sleep(_WRITE_INTERVAL)

    async def _check(self, queues: list[Json]) -> dict[str, Condition]:
        specs = [read_queue(queue) for queue in queues]
        partitions: Partitions
        associations: dict[str, Sequence[Association] | BridgeError] = {}
        try:
            partitions = {partition.name: partition for partition in await self._slurm.partitions()}
        except BridgeError as error:
            partitions = error
        outage = partitions if isinstance(partitions, Unavailable) else None
        for user in {user for spec in specs if isinstance(spec, QueueSpec) for user in spec.users}:
            try:
                associations[user] = outage or await self._slurm.associations(user)
            except BridgeError as error:
                associations[user] = error
                outage = error if isinstance(error, Unavailable) else None  # one time-out is enough
        return {
            queue["metadata"]["uid"]: readiness(
                spec, partitions, associations, self._settings.slurm_user
            ).model_copy(update={"observed_generation": queue["metadata"]["generation"]})
            for queue, spec in zip(queues, specs, strict=True)
        }

    async def _keep_writing(self) -> None:
        while await self._unwritten.wait():
            self._unwritten.clear()
            counts = Counter(map(_counted_as, self._reports.items.values()))
            for queue in list(self._queues.values()):
                name = queue["metadata"]["name"]
                try:
                    await self._write(queue, {what: counts[name, what] for what in ("pending", "running")})
                except BridgeError as error:  # the next check tries again
                    log.warning("cannot write a queue's status", queue=name, error=str(error))
            await asyncio.sleep(_WRITE_INTERVAL)

    async def _write(self, queue: Json, status: Json) -> None:
        metadata, shown = queue["metadata"], queue.get("status", {})
        if condition := self._conditions.get(metadata["uid"]):
            others = {other["type"]: other for other in shown.get("conditions", ())}
            before = others.pop(condition.type, {})
            since = before.get("lastTransitionTime") if before.get("status") == condition.status else None
            since = since or datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            ready = condition.model_dump(by_alias=True) | {"lastTransitionTime": since}
            status["conditions"] = [ready, *others.values()]
        if self._tree and isinstance(spec := read_queue(queue), QueueSpec):
            share = fair_share(spec, self._tree)
            status["fairShare"] = share and share.model_dump(exclude_none=True)
        if changes := {field: value for field, value in status.items() if shown.get(field) != value}:
            path = kinds.QUEUES.path(name=metadata["name"], subresource="status")
            self._queues.put(await self._kube.patch(path, {"status": changes}))
