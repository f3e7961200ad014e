"""Slurm as its own commands show it, so that tests do not take the bridge's client at its word."""

import re
import subprocess
from dataclasses import dataclass

from hostlist import expand_hostlist

_SEPARATOR = "\x1f"
_SQUEUE_FIELDS = {
    "id": "JobID",
    "name": "Name",
    "state": "State",
    "reason": "Reason",
    "user": "UserName",
    "account": "Account",
    "partition": "Partition",
    "qos": "QOS",
    "nodes": "NodeList",
    "tres": "tres-alloc",
    "time_limit": "TimeLimit",
    "comment": "Comment",
}
_SACCT_FIELDS = "JobID,JobName,State,ExitCode,DerivedExitCode,User,Account,Partition,QOS,AllocTRES,NodeList"


@dataclass(frozen=True)
class Job:
    id: int
    name: str
    state: str
    reason: str
    user: str
    account: str
    partition: str
    qos: str
    nodes: list[str]
    tres: dict[str, str]
    """Allocated, or while pending requested: {"cpu": "2", "mem": "200M", "gres/gpu": "2", ...}."""
    time_limit: str
    comment: str


class SlurmCommands:
    """`login(user, node)` gives the prefix that runs a command where Slurm is installed."""

    def __init__(self, login):
        self._login = login
        self._first_job = None

    def slurm(self, *argv, user="root", node=None, stdin="", check=True):
        """Run a command on Slurm's head or a node. Returns its output; with `check=False`, the process."""
        __tracebackhide__ = True
        command = [*self._login(user, node), *map(str, argv)]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=90)
        if not check:
            return done
        assert done.returncode == 0, f"{argv} failed: {done.stderr or done.stdout}"
        return done.stdout.strip()

    def sbatch(self, script, *options, user="alice"):
        """Submit a shell script and return the job's id. Its output is in ~/slurm-ID.out."""
        return int(self.slurm("sbatch", "--parsable", *options, f"--wrap={script}", user=user))

    def forget_earlier_jobs(self):
        self._first_job = int(re.search(r"NEXT_JOB_ID *= (\d+)", self.slurm("scontrol", "show", "config"))[1])

    def jobs(self, *states):
        """This test's jobs that slurmctld still knows, ended ones too, oldest first."""
        return [
            job for job in self._squeue(f"--states={','.join(states) or 'all'}") if job.id >= self._first_job
        ]

    def active_jobs(self):
        """All jobs that wait, run or are still completing."""
        return self._squeue()

    def job(self, job_id):
        return {job.id: job for job in self._squeue("--states=all")}[int(job_id)]

    def show(self, entity, name):
        """`scontrol show job 7`, or node, partition or reservation, as a dict of Slurm's own keys."""
        line = self.slurm("scontrol", "--oneliner", "--details", "show", entity, name)
        parts = re.split(r"(?:^|\s+)([A-Z][\w/:]*)=", line)[1:]
        return dict(reversed(list(zip(parts[::2], parts[1::2], strict=True))))

    def sacct(self, job_id=None, *more_fields):
        """The accounting row of one job, as a dict, or with no id a list of rows of this test's jobs.

        Accounting lags a little, so use it in `eventually`.
        """
        fields = [*_SACCT_FIELDS.split(","), *more_fields]
        which = f"--jobs={job_id}" if job_id else "--starttime=now-1hours"
        options = ["--allusers", "--allocations", "--noheader", "--parsable2", f"--delimiter={_SEPARATOR}"]
        rows = _rows(
            self.slurm("sacct", *options, which, f"--format={','.join(fields)}", check=False), fields
        )
        return (
            rows[-1]
            if job_id
            else [r for r in rows if int(re.match(r"\d+", r["JobID"])[0]) >= self._first_job]
        )

    def node_states(self):
        """{"node1": "idle", "sim1": "mixed", ...}"""
        lines = self.slurm("sinfo", "--all", "--Node", "--noheader", "--format=%N %T").splitlines()
        return dict(line.split() for line in lines)

    def _squeue(self, *options):
        layout = ",".join(f"{field}:{_SEPARATOR}" for field in _SQUEUE_FIELDS.values())
        done = self.slurm("squeue", "--all", "--noheader", f"--Format={layout}", *options, check=False)
        return sorted(map(_job, _rows(done, _SQUEUE_FIELDS)), key=lambda job: job.id)


def _rows(done, fields):
    assert done.returncode == 0, done.stderr
    return [
        dict(zip(fields, line.split(_SEPARATOR), strict=False)) for line in done.stdout.split("\n") if line
    ]


def _job(row):
    tres = dict(pair.split("=") for pair in row["tres"].split(",") if "=" in pair)
    return Job(**row | {"id": int(row["id"]), "nodes": expand_hostlist(row["nodes"]), "tres": tres})
