"""Who may use which queue. Admission and the scheduler both ask here."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from bridge.model import names
from bridge.model.errors import InvalidQueue, Refusal
from bridge.model.job import Job
from bridge.model.marks import StepMark
from bridge.model.options import Options, parse_options
from bridge.model.queue import QueueSpec
from bridge.model.spod import gang_prefix

# A queue that exists but cannot be read stands as the reason why.
Queues = Mapping[str, QueueSpec | Refusal]


@dataclass(frozen=True, slots=True)
class Grant:
    """The identity under which a gang runs."""

    queue: str
    spec: QueueSpec
    user: str
    qos: str | None


def grant(
    options: Options,
    namespace: str,
    service_account: str,
    queues: Queues,
    slurm_user: str,
    step: StepMark | None = None,
) -> Grant:
    """`step` is the mark of a pod that says that spod made it."""
    name = options.queue or _only_queue(options, namespace, service_account, queues)
    spec = queues.get(name)
    if spec is None:
        raise Refusal(f"SlurmQueue {name} does not exist; {_choices(namespace, queues)}")
    if isinstance(spec, Refusal):
        raise InvalidQueue(f"SlurmQueue {name} is not valid: {spec}")
    if step and charges_callers(spec, namespace, queues):
        user = step.user
    elif namespace in spec.namespaces:
        user = spec.user_for(namespace, service_account)
    else:
        raise Refusal(f"namespace {namespace} may not use SlurmQueue {name}; {_choices(namespace, queues)}")
    if is_superuser(user, slurm_user):
        raise Refusal(f"SlurmQueue {name} names the user {user}, who is never charged")
    if conflict := _conflict(options, spec, user):
        raise Refusal(f"SlurmQueue {name} has {conflict}; a pod cannot choose its own")
    allowed = [qos.lower() for qos in (spec.qos, *spec.allowed_qos) if qos]
    if options.qos and options.qos not in allowed:
        others = f"it allows {', '.join(allowed)}" if allowed else "it has no allowedQos"
        raise Refusal(f"SlurmQueue {name} does not allow the QoS {options.qos}; {others}")
    return Grant(name, spec, user, options.qos or spec.qos)


def granted_to_all(queues: Queues, slurm_user: str) -> Iterator[tuple[str, str]]:
    """Each namespace with each queue that any of its pods gets, if it asks for nothing else."""
    for name, spec in queues.items():
        if isinstance(spec, QueueSpec):
            accounts = {"", *(mapped.name for mapped in spec.service_accounts)}  # one that is not mapped too
            for namespace in spec.namespaces:
                with suppress(Refusal):
                    for account in accounts:
                        grant(parse_options({"queue": name}), namespace, account, queues, slurm_user)
                    yield namespace, name


def is_ours(job: Job, cluster: str, queues: Queues) -> bool:
    """Anyone can copy a tag. Only an admin can write a record, or run as a queue's user."""
    if job.record:
        return job.record.tag.cluster == cluster
    if not job.tag or job.tag.cluster != cluster:
        return False
    queue = queues.get(job.tag.queue)
    if not isinstance(queue, QueueSpec) or job.account.lower() != queue.account.lower():
        return False
    namespace, name = job.tag.gang
    if charges_callers(queue, namespace, queues):
        return name.partition("/")[2].startswith(gang_prefix(job.uid))
    return namespace in queue.namespaces and job.user in queue.users


def charges_callers(spec: QueueSpec, namespace: str, queues: Queues) -> bool:
    """Whether a pod here is believed about who called spod. Never where tenants can make pods."""
    return spec.spod is not None and spec.spod.namespace == namespace and not usable(namespace, queues)


def is_superuser(user: str, slurm_user: str) -> bool:
    # Slurm reads a number as a uid, which could be either of them.
    return user.lower() in ("root", slurm_user.lower()) or user.isdigit()


def usable(namespace: str, queues: Queues) -> dict[str, QueueSpec]:
    return {n: s for n, s in queues.items() if isinstance(s, QueueSpec) and namespace in s.namespaces}


def _conflict(options: Options, spec: QueueSpec, user: str) -> str | None:
    for what, asked, given in (
        ("account", options.account, spec.account),
        ("partition", options.partition, spec.partition),
        ("user", options.user, user),
    ):
        if asked and asked.lower() != given.lower():
            return f"the {what} {given}, not {asked}"
    return None


def _only_queue(options: Options, namespace: str, service_account: str, queues: Queues) -> str:
    fitting = [
        name
        for name, spec in usable(namespace, queues).items()
        if not _conflict(options, spec, spec.user_for(namespace, service_account))
    ]
    if len(fitting) == 1:
        return fitting[0]
    hints = options.model_dump(include={"account", "partition", "user"}, exclude_none=True)
    wanted = " and ".join(f"the {what} {value}" for what, value in hints.items())
    problem = f"no SlurmQueue has {wanted}" if wanted and not fitting else f"{names.QUEUE} is not set"
    raise Refusal(f"{problem}; {_choices(namespace, queues)}")


def _choices(namespace: str, queues: Queues) -> str:
    if choices := sorted(usable(namespace, queues)):
        return f"namespace {namespace} may use {', '.join(choices)}"
    return f"ask an admin to add namespace {namespace} to a SlurmQueue"
