"""What the lab needs from the machine it runs on: root, directories, commands and patience."""

import fcntl
import os
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bridge.model.errors import BridgeError

CACHE = Path(os.environ.get("SBRIDGE_LAB_CACHE", "/var/cache/sbridge-lab")).absolute()
STATE = Path(os.environ.get("SBRIDGE_LAB_STATE", CACHE / "state")).absolute()
LOGS = STATE / "logs"
RUN = STATE / "run"  # exists while a lab does
RAM = RUN / "ram"  # a tmpfs that only the lab's own processes see
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

Progress = Callable[[str], None]


class LabError(BridgeError):
    """The lab cannot do what was asked; the message says why."""


def require_root() -> None:
    if os.geteuid() != 0:
        raise LabError("the lab needs root to create namespaces and cgroups: run this command with sudo")


def run(
    *argv: str | Path,
    stdin: str = "",
    cwd: Path | None = None,
    timeout: float | None = 60,
    env: dict[str, str] | None = None,
) -> str:
    """Run a command to its end and return its output."""
    done = subprocess.run(
        argv,
        input=stdin,
        cwd=cwd,
        env=os.environ | {"PATH": SYSTEM_PATH, "LC_ALL": "C.UTF-8"} | (env or {}),
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    if done.returncode:
        raise LabError(f"{last_lines(done.stderr or done.stdout)} (from: {shlex.join(map(str, argv))[:300]})")
    return done.stdout


def last_lines(text: str) -> str:
    return " | ".join(text.strip().splitlines()[-3:])


def wait_for(what: str, condition: Callable[[], object], timeout: float = 120) -> None:
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not condition():
        if time.monotonic() > deadline:
            raise LabError(f"waited {timeout:.0f} s for {what}; the logs are in {LOGS}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Let one process at a time change a directory."""
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def write(path: Path, text: str | bytes, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode)
    path.chmod(mode)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
