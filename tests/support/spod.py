"""Running `spod` as a user of the lab would."""

import itertools
import subprocess
from pathlib import Path

from bridge.lab.shape import BUSYBOX
from tests.support.waiting import eventually

PLUGINS = Path(__file__).parents[2] / "slurm_plugins"
SPOD = f"spod --image {BUSYBOX}"


def install(lab, name, directory="/usr/local/bin"):
    lab.put(f"{directory}/{name}", (PLUGINS / name).read_text(), 0o755)
    return f"{directory}/{name}"


class Shell:
    """A user's script, still running."""

    def __init__(self, argv, file):
        self._file = file
        with file.open("wb") as output:
            self.process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    @property
    def output(self):
        return self._file.read_text()

    def wait_for(self, text, count=1):
        __tracebackhide__ = True

        def printed():
            assert self.output.count(text) >= count, self.output[-2000:]
            return True

        eventually(printed)

    def result(self):
        """The exit status, and the lines of the output."""
        try:
            return self.process.wait(40), self.output.splitlines()
        except subprocess.TimeoutExpired:
            raise AssertionError(f"the script does not end: {self.output[-2000:]}") from None

    def close(self):
        self.process.kill()
        self.process.wait()


class Users:
    """Its pods go to the test's namespace, which no queue gives to tenants."""

    def __init__(self, lab, cluster, url, directory):
        install(lab, "spod")
        self.variables = {"SBRIDGE_URL": url}
        self._lab, self._cluster = lab, cluster
        self._files = (directory / f"shell-{number}" for number in itertools.count())

    def allow(self, partition="cpu", **allowed):
        """A queue that lets alice's account spawn pods. Its own user is another."""
        section = {"namespace": self._cluster.namespace, **allowed}
        return self._cluster.queue(partition, "carol", namespaces=[], spod=section)

    def run(self, *argv, user="alice", **variables):
        words = (f"{name}={value}" for name, value in (self.variables | variables).items())
        shell = Shell([*self._lab.login(user, None), "env", *words, *argv], next(self._files))
        self._cluster.undo.callback(shell.close)
        return shell

    def salloc(self, script, *options, **variables):
        return self.run("salloc", "--quiet", *options, "bash", "-c", script, **variables)

    def sbatch(self, script, *options):
        exported = ",".join(f"{name}={value}" for name, value in self.variables.items())
        return self._cluster.sbatch(script, f"--export=ALL,{exported}", *options)

    def allocate(self, *options, user="alice"):
        """A running job with no script. Returns its id."""
        done = self._cluster.slurm("salloc", "--no-shell", *options, user=user, check=False)
        return int(done.stderr.partition("Granted job allocation ")[2].split()[0])

    def inside(self, job_id, script, **variables):
        return self.run("bash", "-c", script, SLURM_JOB_ID=job_id, **variables)

    def output_of(self, job):
        file = self._lab.slurm_path(f"/home/alice/slurm-{job}.out")
        return file.read_text() if file.exists() else ""
