"""A lab that is up, as any process on the machine can use and disturb it."""

import hashlib
import json
import os
import shlex
import signal
import socket
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from bridge.lab import cgroups
from bridge.lab.daemons import SLURM_ROOT, daemons
from bridge.lab.host import LOGS, RUN, SYSTEM_PATH, LabError, last_lines, run, wait_for, write
from bridge.lab.kube_config import KUBECONFIG
from bridge.lab.sandbox import Sandbox
from bridge.lab.shape import HEAD, Node, Shape
from bridge.lab.slurm_config import REST_PORT

DESCRIPTION = RUN / "lab.json"  # written last, so a lab that has it is whole
BIN = RUN / "bin"
JWT_KEY = RUN / "jwt.key"
LOGIN = "/usr/local/bin/lab-login"
SLURM_CONF = "/etc/slurm/slurm.conf"
_STOP_SECONDS = 10  # then SIGKILL, as init would: a Slurm 24.11 daemon can hang on its way out
_ORIGINALS = RUN / "originals.json"
_ALTERED = RUN / "altered"


def source_digest() -> str:
    """Tells labs made by different versions of this package apart."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources if path.stem != "demo")).hexdigest()


class Lab:
    def __init__(self, sandbox: Sandbox, shape: Shape, digest: str) -> None:
        self.sandbox = sandbox
        self.shape = shape
        self.digest = digest
        self.daemons = daemons(shape)

    @classmethod
    def find(cls) -> "Lab | None":
        sandbox = Sandbox.find()
        if not sandbox or not DESCRIPTION.exists():
            return None
        description = json.loads(DESCRIPTION.read_text())
        return cls(sandbox, Shape(**description["shape"]), description["digest"])

    @cached_property
    def environment(self) -> dict[str, str]:
        """What a program on the lab's network needs in order to use both systems."""
        return {
            "PATH": f"{BIN}:{os.environ.get('PATH', os.defpath)}",
            "KUBECONFIG": str(KUBECONFIG),
            "KUBECACHEDIR": str(RUN / "kubectl-cache"),
            "SBRIDGE_SLURM_URL": f"http://{HEAD}:{REST_PORT}",
            "SBRIDGE_SLURM_JWT_KEY_FILE": str(JWT_KEY),
            "SBRIDGE_SLURM_HELPER_PYTHON": shlex.join([str(BIN / "slurm-python")]),
            "NO_PROXY": "*",
            "no_proxy": "*",
        }

    def login(self, user: str = "root", directory: str | Path = "~", node: str | None = None) -> list[str]:
        """A prefix that runs a command in the Slurm root, on the head or on a node."""
        on_node = self._enter_network(node) if node else []
        chroot = ["chroot", str(SLURM_ROOT), LOGIN, user, str(directory)]
        return ["env", f"PATH={SYSTEM_PATH}", *self.sandbox.enter, *on_node, *chroot]

    def slurm(self, *argv: str, user: str = "root", stdin: str = "") -> str:
        return run(*self.login(user), *argv, stdin=stdin)

    def slurm_path(self, path: str | Path) -> Path:
        """A way from outside to a file in the Slurm root."""
        return self.sandbox.path(f"{SLURM_ROOT}{path}")

    def enter_node(self, node: Node) -> list[str]:
        """A prefix that, inside the sandbox, runs a command beside a real node's kubelet."""
        return [*self._enter_network(node.name), "--mount", "--ipc", "--cgroup"]

    def _enter_network(self, node: str) -> list[str]:
        return ["nsenter", "--target", self.sandbox.inner_pid(node), "--net", "--uts"]

    def launch(self, name: str, extra_args: Sequence[str] = ()) -> None:
        """Start a daemon without waiting for it."""
        if self.is_running(name):
            raise LabError(f"{name} is already running")
        daemon = self.daemons[name]
        prefix: list[str] = []
        groups: list[Path] = []
        if daemon.in_slurm_root:
            prefix = [
                *(self._enter_network(daemon.node.name) if daemon.node else []),
                "chroot",
                str(SLURM_ROOT),
            ]
        elif daemon.node:
            prefix, groups = self.enter_node(daemon.node), cgroups.process_files(daemon.node.name)
        if extra_args:
            write(_ALTERED / name, "")
        else:
            (_ALTERED / name).unlink(missing_ok=True)
        self.sandbox.spawn(name, [*prefix, *daemon.argv, *extra_args], groups)

    def wait_until_listening(self, name: str) -> None:
        def is_listening() -> bool:
            if not self.is_running(name):
                raise LabError(f"{name} has exited: {last_lines(self.log(name))} (see {LOGS / name}.log)")
            address = self.daemons[name].listens
            if address is None:
                return True
            if isinstance(address, Path):
                root = self.sandbox.process(name).directory / "root"
                with socket.socket(socket.AF_UNIX) as probe:
                    return probe.connect_ex(f"{root}{address}") == 0
            with self.sandbox.network(), socket.socket() as probe:
                probe.settimeout(1)
                return probe.connect_ex(address) == 0

        wait_for(f"{name} to start", is_listening)

    def start(self, name: str, *extra_args: str) -> None:
        self.launch(name, extra_args)
        self.wait_until_listening(name)

    def stop(self, *names: str, signal_number: int = signal.SIGTERM) -> None:
        for name in names:
            self._signal(name, signal_number)
            self._signal(name, signal.SIGCONT)
        with suppress(LabError):
            wait_for("a clean stop", lambda: not any(map(self.is_running, names)), _STOP_SECONDS)
        for name in filter(self.is_running, names):
            self._signal(name, signal.SIGKILL)
        wait_for(f"{', '.join(names)} to stop", lambda: not any(map(self.is_running, names)))

    def kill(self, *names: str) -> None:
        self.stop(*names, signal_number=signal.SIGKILL)

    def restart(self, name: str, *extra_args: str) -> None:
        self.stop(name)
        self.start(name, *extra_args)

    def freeze(self, name: str) -> None:
        self._signal(name, signal.SIGSTOP)
        wait_for(f"{name} to freeze", lambda: self.sandbox.process(name).is_frozen, 10)

    def thaw(self, name: str) -> None:
        self._signal(name, signal.SIGCONT)

    def lift_scheduler_rate_limit(self) -> None:
        self.restart("kube-scheduler", "--kube-api-qps=10000", "--kube-api-burst=10000")

    def is_running(self, name: str) -> bool:
        return self.sandbox.process(name).is_alive

    def log(self, name: str) -> str:
        return (LOGS / f"{name}.log").read_text(errors="replace")

    def _signal(self, name: str, number: int) -> None:
        if name not in self.daemons:
            raise LabError(f"the lab has no daemon {name}; it has {', '.join(self.daemons)}")
        self.sandbox.process(name).signal(number)

    def put(self, path: str, text: str, mode: int | None = None) -> None:
        """Write a file in the Slurm root, until `restore`."""
        file = self.slurm_path(path)
        original = (file.read_text(), file.stat().st_mode) if file.exists() else None
        write(_ORIGINALS, json.dumps({path: original} | self._originals()), 0o600)
        write(file, text, mode or (original[1] if original else 0o644))

    def add_slurm_conf(self, *lines: str, restart: bool = False) -> None:
        """Add to slurm.conf, until `restore`. Of two lines with one key, Slurm takes the later."""
        self.put(SLURM_CONF, self.slurm_path(SLURM_CONF).read_text() + "\n".join(lines) + "\n")
        if restart:
            self.stop(*self._slurm_conf_readers())
            self._start_stopped(self._slurm_conf_readers())
        else:
            self.slurm("scontrol", "reconfigure")

    def restore(self) -> bool:
        """Undo what was done to daemons and files, by any process. Returns whether there was anything."""
        frozen = [name for name in self.daemons if self.sandbox.process(name).is_frozen]
        for name in frozen:
            self.thaw(name)
        stale = {path.name for path in _ALTERED.glob("*")}
        for path, original in self._originals().items():
            if original:
                write(self.slurm_path(path), *original)
            else:
                self.slurm_path(path).unlink(missing_ok=True)
            if path.startswith("/etc/slurm/"):
                stale.update(self._slurm_conf_readers())
            if path in ("/etc/slurm/slurmdbd.conf", "/etc/slurm/jwt.key"):
                stale.add("slurmdbd")
        self.stop(*stale)
        _ORIGINALS.unlink(missing_ok=True)
        return bool(self._start_stopped(list(self.daemons)) or frozen)

    def _originals(self) -> dict[str, tuple[str, int] | None]:
        return json.loads(_ORIGINALS.read_text()) if _ORIGINALS.exists() else {}

    def _slurm_conf_readers(self) -> list[str]:
        return [name for name in self.daemons if name.startswith(("slurmctld", "slurmrestd", "slurmd-"))]

    def _start_stopped(self, names: list[str]) -> list[str]:
        stopped = [name for name in names if not self.is_running(name)]
        for name in stopped:
            self.start(name)
        return stopped
