"""Past jobs, put straight into slurmdbd's database, where `sacct` and the bridge both read them."""

import secrets
from collections import Counter
from datetime import UTC, datetime

from bridge.model.marks import GangKey, Record, Tag

DAY = 86400
_STATES = {"COMPLETED": 3, "CANCELLED": 4, "FAILED": 5, "TIMEOUT": 6, "PREEMPTED": 8, "REQUEUED": 1024}
_USERS = {"alice": (61001, "phys"), "bob": (61002, "bio")}
_FIRST_ID = 5_000_000
_CLUSTER_ID = "here"
SETTINGS = {"SBRIDGE_CLUSTER_ID": _CLUSTER_ID}


def tag(namespace, gang, queue="q", cluster=_CLUSTER_ID):
    return Tag(cluster, queue, GangKey(namespace, gang), 1, "0", "0")


def past_job(
    start,
    seconds,
    *,
    state="COMPLETED",
    user="alice",
    cpus=1,
    gpus=0,
    waited=0,
    name="job",
    pods=None,
    comment="",
):
    """`pods` is the tag of a job that has the bridge's record."""
    uid, account = _USERS[user]
    return {
        "account": account,
        "id_user": uid,
        "id_qos": 1,
        "partition": "gpu",
        "job_name": name,
        "state": _STATES[state],
        "time_submit": start - waited,
        "time_eligible": start - waited,
        "time_start": start,
        "time_end": start + seconds,
        "timelimit": 600,
        "nodelist": "sim1",
        "nodes_alloc": 1,
        "tres_alloc": f"1={cpus},2=1024,4=1,5={cpus + 10 * gpus}" + (f",1001={gpus}" if gpus else ""),
        "derived_es": str(pods or comment),
        "admin_comment": str(Record(pods)) if pods else "",
    }


def add_history(cluster, jobs):
    """They are removed when the test ends."""

    def sql(text):
        cluster.slurm("mariadb", "--skip-ssl", "slurm_acct_db", stdin=f"set sql_mode = ''; {text}")

    def literal(value):
        return f"x'{value.encode().hex()}'" if isinstance(value, str) else str(value)

    first_row = secrets.randbits(48)
    rows = [{"job_db_inx": first_row + n, "id_job": _FIRST_ID + n} | job for n, job in enumerate(jobs)]
    cluster.undo.callback(sql, f"delete from lab_job_table where id_job >= {_FIRST_ID};")
    columns = ",".join(f"`{name}`" for name in rows[0])
    for offset in range(0, len(rows), 10_000):
        values = (f"({','.join(map(literal, row.values()))})" for row in rows[offset : offset + 10_000])
        sql(f"insert into lab_job_table ({columns}) values {','.join(values)};")


def iso(moment):
    return datetime.fromtimestamp(moment, UTC).isoformat()


def sacct_hours(cluster, since, until):
    """What `sacct --truncate` charges, by account and by the name of the same figure in `sbridge usage`."""
    period = [f"--{edge}time={iso(moment)[:19]}" for edge, moment in (("start", since), ("end", until))]
    fields = "--format=Account,ElapsedRaw,AllocTRES"
    seconds = Counter()
    for line in cluster.slurm("env", "TZ=UTC", "sacct", "-aXDTnP", *period, fields).splitlines():
        account, elapsed, allocated = line.split("|")
        tres = dict(pair.split("=") for pair in allocated.split(",") if pair)
        for name, key in (("cpu", "cpu_hours"), ("gres/gpu", "gpu_hours"), ("billing", "billing_hours")):
            seconds[account, key] += int(tres.get(name, 0)) * int(elapsed)
    return {key: round(amount / 3600, 6) for key, amount in seconds.items() if amount}


def usage_hours(report):
    """The same from the JSON of `sbridge usage --by account`."""
    keys = ("cpu_hours", "gpu_hours", "billing_hours")
    return {(row["account"], key): row[key] for row in report["items"] for key in keys if row[key]}
