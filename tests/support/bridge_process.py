"""`sbridge serve` from this checkout, as a process that tests can disturb."""

import json
import signal
import socket
import subprocess
import sys
from pathlib import Path

import urllib3
import yaml

from tests.support import roles, sweep
from tests.support.cluster import Cluster
from tests.support.waiting import eventually

CHECKOUT = Path(__file__).parents[2]
SBRIDGE = (sys.executable, "-m", "bridge")


class BridgeProcess:
    """Keywords in capitals are environment variables; None unsets one.

    With `rules`, a ClusterRole's, it runs under a service account that may do that and no more.
    """

    def __init__(self, site, directory, rules=None):
        self._site = site
        self._directory = directory
        self._log_file = directory / "bridge.log"
        self._log_file.touch()
        self._log_start = 0
        self._process = None
        self._started_as = None
        self._rules, self._variables = rules, {}
        with socket.create_server((site.address, 0)) as probe:
            self.listen = f"{site.address}:{probe.getsockname()[1]}"

    @property
    def pid(self):
        return self._process.pid

    @property
    def is_running(self):
        return self._process is not None and self._process.poll() is None

    @property
    def has_crashed(self):
        return self._process is not None and self._process.poll() is not None

    @property
    def log(self):
        """What the bridge has written since this test began."""
        return self._log_file.read_bytes()[self._log_start :].decode(errors="replace")

    def begin_test(self, rules, variables):
        """Keep the running bridge if it is what this test wants."""
        self._log_start = self._log_file.stat().st_size
        self._rules, self._variables = rules, variables
        if self.is_running and self._started_as == (self._site.generation, rules, variables):
            self.thaw()
        else:
            self.retire()
            self.start()

    def retire(self):
        """End it, and remove the admission that would call it."""
        self.kill()
        if self._started_as:
            cluster = Cluster(self._site)
            sweep.remove_admission(cluster)
            sweep.remove_lease(cluster)
            self._started_as = None

    def start(self, *, wait=True, rules=None, **variables):
        assert not self.is_running, "the bridge is already running"
        rules, variables = rules or self._rules, self._variables | variables
        self._started_as = (self._site.generation, rules, variables)
        kubeconfig = variables.get("KUBECONFIG", self._site.kubeconfig)
        identity = {"KUBECONFIG": self._service_account(rules, kubeconfig)} if rules else {}
        with self._log_file.open("ab") as log:
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", *SBRIDGE, "serve"],
                env=self._environment({"SBRIDGE_LISTEN": self.listen} | variables | identity),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        if wait:
            self.wait_until_ready()

    def wait_until_ready(self, timeout=60):
        __tracebackhide__ = True
        eventually(lambda: not self.is_running or self.is_ready(), timeout=timeout)
        assert self.is_running, f"the bridge exited with status {self.wait_for_exit()}:\n{self.log[-4000:]}"

    def is_ready(self):
        try:
            return self.get("/readyz").status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def get(self, path, **arguments):
        """A urllib3 response from the bridge's own server."""
        return urllib3.request("GET", f"http://{self.listen}{path}", retries=False, timeout=10, **arguments)

    def stop(self, signal_number=signal.SIGTERM):
        """Returns its exit status."""
        if self._process is None:
            return None
        self._process.send_signal(signal_number)
        self.thaw()
        return self.wait_for_exit()

    def wait_for_exit(self, timeout=30):
        status = self._process.wait(timeout)
        self._process = None
        return status

    def kill(self):
        self.stop(signal.SIGKILL)

    def restart(self, **arguments):
        self.stop()
        self.start(**arguments)

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def cli(self, *argv, **variables):
        """Run another verb with the same settings, and return the finished process."""
        environment = self._environment(self._variables | variables)
        return subprocess.run(
            [*SBRIDGE, *map(str, argv)], env=environment, capture_output=True, text=True, timeout=90
        )

    def _environment(self, variables):
        merged = self._site.environment | {"PYTHONPATH": CHECKOUT, "PYTHONUNBUFFERED": 1} | variables
        return {name: str(value) for name, value in merged.items() if value is not None}

    def _service_account(self, rules, kubeconfig):
        config = yaml.safe_load(Path(kubeconfig).read_text())
        config["users"][0]["user"] = {"token": roles.token_for(Cluster(self._site), rules)}
        config["contexts"][0]["context"]["namespace"] = roles.NAMESPACE
        file = self._directory / "kubeconfig"
        file.write_text(json.dumps(config))
        return file
