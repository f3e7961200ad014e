"""Answers each line of input through pyslurm, in the shapes of Slurm's REST API."""

from __future__ import annotations

import ctypes
import json
import os
import pwd
import signal
import sys
from functools import cache
from typing import Any

Json = dict[str, Any]
NO_SUCH_USER = 2166
NO_VAL = 0xFFFFFFFE
BASE_STATES = "PENDING RUNNING SUSPENDED COMPLETED CANCELLED FAILED TIMEOUT NODE_FAIL PREEMPTED BOOT_FAIL"
BASE_STATES += " DEADLINE OUT_OF_MEMORY"
FLAGS = {0x400: "REQUEUED", 0x4000: "CONFIGURING", 0x8000: "COMPLETING", 0x400000: "SIGNALING"}
RENAMED = {
    "partition": "partitions",
    "reservation": "reservations",
    "tasks": "ntasks",
    "tasks_per_node": "ntasks_per_node",
    "requeue": "is_requeueable",
    "current_working_directory": "working_directory",
}

pyslurm: Any = None  # importing it reads the credential, so that waits for the first line


class Unsupported(Exception):
    pass


class StateEntry(ctypes.Structure):
    _fields_ = (
        ("job_id", ctypes.c_uint32),
        ("array_job_id", ctypes.c_uint32),
        ("array_task_id", ctypes.c_uint32),
        ("array_tasks", ctypes.c_void_p),
        ("leader", ctypes.c_uint32),
        ("state", ctypes.c_uint32),
    )


class StateList(ctypes.Structure):
    _fields_ = (("count", ctypes.c_uint32), ("entries", ctypes.POINTER(StateEntry)))


class Selection(ctypes.Structure):
    """A slurm_selected_step_t, whose step id gained a leading field in 25.05."""

    _fields_ = (("array_tasks", ctypes.c_void_p), ("words", ctypes.c_uint32 * 8))


def selection(job_id: int) -> Selection:
    sluid = [0, 0] if libslurm().slurm_api_version() >> 16 >= 43 else []
    return Selection(None, (ctypes.c_uint32 * 8)(NO_VAL, NO_VAL, *sluid, job_id, NO_VAL, NO_VAL))


@cache
def libslurm() -> ctypes.CDLL:
    return ctypes.CDLL(None)  # pyslurm has loaded it for the whole process


def load_states(job_id: int | None = None) -> dict[int, Json]:
    """pyslurm gives one word for a state and hides the base state behind a flag, so ask its library."""
    reply = ctypes.POINTER(StateList)()
    chosen = None if job_id is None else ctypes.byref(selection(job_id))
    pyslurm.error.verify_rpc(libslurm().slurm_load_job_state(int(bool(chosen)), chosen, ctypes.byref(reply)))
    found = {}
    for entry in reply.contents.entries[: reply.contents.count] if reply else ():
        name = f"{entry.job_id}+{entry.job_id - entry.leader}" if entry.leader else str(entry.job_id)
        flags = [word for bit, word in FLAGS.items() if entry.state & bit]
        state = [BASE_STATES.split()[entry.state & 0xFF], *flags]
        if entry.array_job_id:
            name += "_*" if entry.array_task_id >= NO_VAL else f"_{entry.array_task_id}"
        found[entry.job_id] = {"job_id": name, "state": state}
    libslurm().slurm_free_job_state_response_msg(reply)
    return found


def number(value: int | None) -> Json:
    return {"set": value is not None, "number": value or 0}


def present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def text(job: Any, field: str) -> str | None:
    try:
        return getattr(job, field)  # type: ignore[no-any-return]
    except UnicodeDecodeError as error:
        return error.object.decode(errors="replace")


def gres_text(gres: Json) -> str:
    return ",".join(
        f"{name}:{held['count']}(IDX:{held['indexes']})"
        if isinstance(held, dict)
        else f"{name.removesuffix(':CNT')}:{held}"
        for name, held in gres.items()
    )


@cache
def threads_per_core(node: str) -> int:
    return int(pyslurm.Node.load(node).threads_per_core or 1)


def share(node: str, held: Json) -> Json:
    spans = [[int(end) for end in span.split("-")] for span in held["cpu_ids"].split(",")]
    cores = sum(span[-1] - span[0] + 1 for span in spans)
    cpus = {"count": cores * threads_per_core(node)}
    return {"name": node, "cpus": cpus, "memory": {"allocated": held["memory"] or 0}}


def job_row(job: Any, state: list[str]) -> Json:
    try:
        layout = job.get_resource_layout_per_node() if state[0] == "RUNNING" else {}
    except ValueError:  # GRES that pyslurm cannot read, perhaps in a stranger's job
        layout = {}
    return present(
        job_id=job.id,
        job_state=state,
        submit_time=number(job.submit_time),
        name=text(job, "name"),
        user_name=job.user_name,
        user_id=job.user_id,
        group_id=job.group_id,
        account=job.account,
        partition=job.partition,
        qos=job.qos,
        priority=number(job.priority),
        comment=text(job, "comment"),
        admin_comment=job.admin_comment,
        batch_host=job.batch_host,
        het_job_id=number(job.heterogeneous_id),
        het_job_offset=number(job.heterogeneous_offset),
        preempt_time=number(job.preempt_time),
        restart_cnt=job.requeue_count,
        state_reason=job.state_reason,
        start_time=number(job.start_time),
        end_time=number(job.end_time),
        excluded_nodes=(job.excluded_nodes or "").strip(","),
        gres_detail=[gres_text(held["gres"]) for held in layout.values()],
        job_resources={"nodes": {"allocation": [share(node, held) for node, held in layout.items()]}},
    )


def job(subject: str, **_: Any) -> Json:
    # The state first: if the job starts in between, it shows as pending, not as running on nothing.
    states = load_states(int(subject))
    loaded = pyslurm.Job.load(int(subject))
    return {"jobs": [job_row(loaded, states[loaded.id]["state"])] if loaded.id in states else []}


def jobs(**_: Any) -> Json:
    states, loaded = load_states(), pyslurm.Jobs.load().values()
    return {"jobs": [job_row(job, states[job.id]["state"]) for job in loaded if job.id in states]}


def node_row(node: Any) -> Json:
    return present(
        name=node.name,
        state=node.state.split("+"),
        effective_cpus=node.effective_cpus,
        real_memory=node.real_memory,
        specialized_memory=node.memory_reserved_for_system,
        alloc_cpus=node.allocated_cpus,
        alloc_memory=node.allocated_memory,
        threads=node.threads_per_core,
        gres=gres_text(node.configured_gres),
        gres_used=gres_text(untyped_remainder(node.allocated_gres)),
        partitions=node.partitions,
        features=node.available_features,
        reason=node.reason,
        comment=(node.comment or "").strip(),
        address=node.address,
    )


def untyped_remainder(tres: dict[str, int]) -> dict[str, int]:
    """As TRES, `gpu` includes what `gpu:a100` counts."""
    return {name: n - sum(m for t, m in tres.items() if t.startswith(f"{name}:")) for name, n in tres.items()}


def submit(body: Json, user: str, **_: Any) -> Json:
    if "jobs" in body:
        raise Unsupported("pyslurm cannot submit a heterogeneous job")
    wanted = {RENAMED.get(key, key): value for key, value in body["job"].items()}
    if wanted.keys() & {"required_switches", "wait_for_switch", "segment_size"}:
        raise Unsupported("pyslurm cannot ask for switches or segments")
    if wanted.get("nice", 0) < 0:
        raise Unsupported("a negative nice value is for Slurm's operators")
    gres = dict(
        item.removeprefix("gres/").split("=") for item in wanted.pop("tres_per_task", "").split(",") if item
    )
    if any(name.split(":")[0] != "gpu" for name in gres):
        raise Unsupported("pyslurm can ask for no GRES but GPUs for each task")
    try:
        account = pwd.getpwnam(user)
    except KeyError:
        raise pyslurm.RPCError(NO_SUCH_USER, f"Unable to resolve user: {user}") from None
    if account.pw_uid == 0:
        raise Unsupported("nothing is charged to root")
    with os.fdopen(os.memfd_create("script"), "w") as script:  # pyslurm takes a long text for a file name
        script.write(wanted["script"])
        script.flush()
        wanted |= present(
            script=f"/dev/fd/{script.fileno()}",
            user_id=account.pw_uid,
            group_id=account.pw_gid,
            gpus_per_task=gres or None,
            environment=dict(pair.split("=", 1) for pair in wanted["environment"]),
            resource_sharing={"none": "exclusive", "mcs": "mcs"}.get(wanted.pop("shared", [""])[0]),
            nodes={
                "min": wanted.pop("minimum_nodes", 1),
                "max": wanted.pop("maximum_nodes", wanted["ntasks"]),
            },
        )
        del wanted["minimum_cpus"]
        return {"job_id": pyslurm.JobSubmitDescription(**wanted).submit()}


def update_job(subject: str, body: Json, **_: Any) -> None:
    # pyslurm reads an empty text as "no change", here and in a node's comment.
    changes = {key: value or "," for key, value in body.items()}
    pyslurm.Job(int(subject)).modify(pyslurm.JobSubmitDescription(**changes))


def update_node(subject: str, body: Json, **_: Any) -> None:
    changes = {key: value[0] if key == "state" else value or " " for key, value in body.items()}
    pyslurm.Node(subject).modify(pyslurm.Node(**changes))


def send_signal(job_id: str, number: int, flags: int) -> None:
    # pyslurm's own call ignores the result, and reports whatever errno was left from before.
    pyslurm.error.verify_rpc(libslurm().slurm_kill_job(int(job_id), number, flags))


def ping(**_: Any) -> Json:
    config = pyslurm.slurmctld.Config.load()
    site = {"release": config.version, "cluster": config.cluster_name}
    return {"pings": [{"hostname": "", "responding": True}], "meta": {"slurm": site}}


def partitions(**_: Any) -> Json:
    rows = [
        present(name=p.name, flags=["DEFAULT"] * p.is_default, grace_time=p.preemption_grace_time)
        | {"partition": {"state": [p.state]}}
        for p in pyslurm.Partitions.load().values()
    ]
    return {"partitions": rows}


def accounted(subject: str, **_: Any) -> Json:
    rows = [
        present(job_id=j.id, cluster=j.cluster, name=j.name, user=j.user_name, account=j.account)
        | present(partition=j.partition, qos=j.qos, state={"current": [j.state]})
        | {"time": present(submission=j.submit_time, start=j.start_time, end=j.end_time)}
        | {"comment": present(administrator=j.admin_comment, job=j.comment)}
        for j in pyslurm.db.Jobs.load(pyslurm.db.JobFilter(ids=[int(subject)])).values()
    ]
    return {"jobs": rows}


def associations(subject: str, **_: Any) -> Json:
    # pyslurm does not say which QoS an association may use. Slurm still checks at submission.
    every_qos = list(pyslurm.db.QualitiesOfService.load())
    rows = [
        present(user=a.user or "", account=a.account, cluster=a.cluster, partition=a.partition, qos=every_qos)
        for a in pyslurm.db.Associations.load(pyslurm.db.AssociationFilter(users=[subject])).values()
    ]
    return {"associations": rows}


def qos(**_: Any) -> Json:
    found = pyslurm.qos().get()
    return {"qos": [{"name": name, "limits": {"grace_time": q["grace_time"]}} for name, q in found.items()]}


CALLS: dict[str, Any] = {
    **{call.__name__: call for call in (ping, job, jobs, partitions, submit, update_job, update_node)},
    **{call.__name__: call for call in (accounted, associations, qos)},
    "states": lambda **_: {"jobs": list(load_states().values()), "meta": {}},
    "node": lambda subject, **_: {"nodes": [node_row(pyslurm.Node.load(subject))]},
    "nodes": lambda **_: {"nodes": [node_row(node) for node in pyslurm.Nodes.load().values()]},
    "delete_node": lambda subject, **_: pyslurm.Node(subject).delete(),
    "cancel": lambda subject, **_: send_signal(subject, signal.SIGKILL, 0),
    "wake": lambda subject, **_: send_signal(subject, signal.SIGURG, 1),  # to the batch script alone
}


def main() -> None:
    global pyslurm
    # pyslurm copies SLURM_* from os.environ into each job, where the token must never go.
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        value = os.environ.pop(name)
        os.putenv(name, value)
    if token := json.loads(input())["token"]:
        os.putenv("SLURM_JWT", token)
    try:
        pyslurm = __import__("pyslurm")
    except ImportError as error:
        sys.exit(f"pyslurm is not installed for {sys.executable}: {error}")
    if not hasattr(pyslurm.slurmctld.Config, "cluster_name"):
        sys.exit(
            "pyslurm's release 24.11.0 cannot read allocations: use its branch 24.11.x, or a later release"
        )
    print("{}", flush=True)
    for line in sys.stdin:
        question = json.loads(line)
        try:
            if question["name"] not in CALLS:
                raise Unsupported(f"{question['name']} needs slurmrestd")
            answer = CALLS[question["name"]](**question) or {}
        except pyslurm.RPCError as error:
            answer = {"failure": [error.errno, error.msg]}
        except Unsupported as error:
            answer = {"failure": [None, str(error)]}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
