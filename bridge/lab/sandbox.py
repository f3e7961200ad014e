"""The namespaces that hold the lab. When their first process dies, so does every process, mount and link."""

import ctypes
import os
import shlex
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bridge.lab.host import LOGS, RUN, SYSTEM_PATH, LabError, last_lines, run, wait_for, write

_RECORD = RUN / "init.pid"
_CLONE_NEWNET = 0x40000000

# It reports its outer pid and goes on only once that is on record. With SIGCHLD ignored, it reaps orphans.
_INIT = """\
read pid _ </proc/self/stat; echo $pid; read go || exit
exec >/dev/null 2>&1 </dev/null
exec env --ignore-signal=CHLD sleep infinity
"""


@dataclass(frozen=True)
class Process:
    """A process, known by its directory in some /proc."""

    directory: Path

    def stat(self) -> list[str]:
        """The fields of `stat` after the command's name; none if the process has ended."""
        try:
            fields = (self.directory / "stat").read_text().rpartition(")")[2].split()
        except (FileNotFoundError, ProcessLookupError):
            return []
        has_ended = fields[0] in "ZX" and fields[17] == "1"  # its first thread can end before the others
        return [] if has_ended else fields

    @property
    def is_alive(self) -> bool:
        return bool(self.stat())

    @property
    def is_frozen(self) -> bool:
        return self.stat()[:1] == ["T"]

    @property
    def start_time(self) -> str:
        return "".join(self.stat()[19:20])

    def signal(self, number: int) -> None:
        with suppress(FileNotFoundError, ProcessLookupError), opened(self.directory) as descriptor:
            signal.pidfd_send_signal(descriptor, number)


@dataclass(frozen=True)
class Sandbox:
    pid: int

    @classmethod
    def find(cls) -> "Sandbox | None":
        if not _RECORD.exists():
            return None
        pid, _, start_time = _RECORD.read_text().partition(" ")
        is_ours = start_time and Process(Path("/proc", pid)).start_time == start_time
        return cls(int(pid)) if is_ours else None

    @classmethod
    def create(cls) -> "Sandbox":
        unshare = ["unshare", "--pid", "--fork", "--kill-child", "--mount", "--net", "--uts", "--ipc"]
        pipe = subprocess.PIPE
        with (
            (LOGS / "init.log").open("w") as log,
            subprocess.Popen(
                ["setsid", "--fork", *unshare, "sh", "-c", _INIT],
                stdin=pipe,
                stdout=pipe,
                stderr=log,
                cwd="/",
                env={"PATH": SYSTEM_PATH},
                text=True,
            ) as init,
        ):
            assert init.stdin and init.stdout
            if not (pid := init.stdout.readline().strip()):
                raise LabError(f"cannot create namespaces: {last_lines((LOGS / 'init.log').read_text())}")
            write(_RECORD, f"{pid} {Process(Path('/proc', pid)).start_time}")
            init.stdin.write("go\n")
        sandbox = cls(int(pid))
        sandbox.shell("mount -t proc proc /proc")
        return sandbox

    def destroy(self) -> None:
        init = Process(Path(f"/proc/{self.pid}"))
        init.signal(signal.SIGKILL)
        wait_for("the lab's processes to end", lambda: not init.is_alive, 60)

    @property
    def enter(self) -> list[str]:
        """A prefix that runs a command inside."""
        return ["nsenter", "--target", str(self.pid), "--pid", "--mount", "--net", "--uts", "--ipc"]

    def path(self, path: str | Path) -> Path:
        """A way from outside to a file as it is seen inside."""
        return Path(f"/proc/{self.pid}/root{path}")

    def shell(self, script: str) -> str:
        return run(*self.enter, "sh", "-ec", script)

    def spawn(self, name: str, argv: Sequence[str | Path], cgroups: Sequence[Path] = ()) -> None:
        """Start a process that outlives the caller, with a clean environment and its own log."""
        log, pid_file = shlex.quote(str(LOGS / f"{name}.log")), shlex.quote(str(_pid_file(name)))
        self.shell(
            "".join(f"echo $$ >{shlex.quote(str(file))}\n" for file in cgroups)
            + f"env -i --default-signal PATH={SYSTEM_PATH} LC_ALL=C.UTF-8 setsid {shlex.join(map(str, argv))}"
            + f" >>{log} 2>&1 </dev/null &\necho $! >{pid_file}"
        )

    def inner_pid(self, name: str) -> str:
        """The pid, as seen inside, of what was last spawned under this name."""
        return _pid_file(name).read_text().strip() if _pid_file(name).exists() else "none"

    def process(self, name: str) -> Process:
        return Process(self.path(f"/proc/{self.inner_pid(name)}"))

    @contextmanager
    def network(self) -> Iterator[None]:
        """Put this thread, and what it starts, on the lab's network."""
        with in_network(Path(f"/proc/{self.pid}/ns/net")):
            yield


def _pid_file(name: str) -> Path:
    return RUN / "pids" / name


@contextmanager
def opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def in_network(namespace: Path) -> Iterator[None]:
    with opened(Path("/proc/thread-self/ns/net")) as previous:
        with opened(namespace) as wanted:
            _setns(wanted)
        try:
            yield
        finally:
            _setns(previous)


def _setns(descriptor: int) -> None:
    # os.setns needs Python 3.12.
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, _CLONE_NEWNET):
        raise LabError(f"cannot enter the lab's network: {os.strerror(ctypes.get_errno())}")
