"""A cgroup for each real node, which its kubelet sees as the root. For cgroup v1 and v2."""

import contextlib
import json
import secrets
from pathlib import Path

from bridge.lab.host import RUN, LabError, wait_for, write

ROOT = Path("/sys/fs/cgroup")
_RECORD = RUN / "cgroups.json"
_V2_CONTROLLERS = {"cpu", "cpuset", "memory", "pids"}


def is_v2() -> bool:
    return (ROOT / "cgroup.controllers").exists()


def create(nodes: list[str]) -> None:
    """Make the cgroups, after noting how to undo it."""
    own = f"sbridge-lab-{secrets.token_hex(4)}"  # containers and chroots share the machine's cgroups
    if is_v2():
        # On v2 a cgroup with processes, such as the caller's, cannot hand controllers down.
        tops = [ROOT / own]
        enabled = sorted(_controllers(ROOT) - set((ROOT / "cgroup.subtree_control").read_text().split()))
    else:
        # Below the caller's own, so that limits set on the caller still hold.
        tops = [ROOT / name / path.lstrip("/") / own for name, path in _v1_hierarchies().items()]
        enabled = []
    write(_RECORD, json.dumps({"tops": [str(top) for top in tops], "enabled": enabled}))
    try:
        for controller in enabled:
            (ROOT / "cgroup.subtree_control").write_text(f"+{controller}")
        for top in tops:
            _make(top)
            if is_v2():
                (top / "cgroup.subtree_control").write_text(" ".join(f"+{c}" for c in _controllers(top)))
            for node in nodes:
                _make(top / node)
    except OSError as error:
        raise LabError(
            f"cannot create cgroups; the lab needs a machine or a VM, not a container: {error}"
        ) from None


def remove() -> None:
    if not _RECORD.exists():
        return
    record = json.loads(_RECORD.read_text())
    wait_for("the lab's cgroups to empty", lambda: all(_remove_tree(Path(top)) for top in record["tops"]), 30)
    for controller in record["enabled"]:
        # The kernel refuses if someone else has come to rely on it.
        with contextlib.suppress(OSError):
            (ROOT / "cgroup.subtree_control").write_text(f"-{controller}")


def process_files(node: str) -> list[Path]:
    """The files that a process writes itself into, to join a node."""
    groups = [Path(top) / node for top in json.loads(_RECORD.read_text())["tops"]]
    return [(group / "init" if (group / "init").exists() else group) / "cgroup.procs" for group in groups]


def mount_script() -> str:
    """Shell that mounts a node's own view of the cgroups, in its new cgroup namespace."""
    if is_v2():
        return f"""\
mount -t cgroup2 cgroup2 {ROOT}
mkdir {ROOT}/init
echo $$ >{ROOT}/init/cgroup.procs
for controller in $(cat {ROOT}/cgroup.controllers); do echo +$controller >{ROOT}/cgroup.subtree_control; done
"""
    lines = [f"mount -t tmpfs -o mode=755 cgroups {ROOT}"]
    for name in _v1_hierarchies():
        options = "none,name=systemd" if name == "systemd" else name
        lines += [f"mkdir {ROOT / name}", f"mount -t cgroup -o {options} cgroup {ROOT / name}"]
        lines += [f"ln -s {name} {ROOT / alias}" for alias in name.split(",") if alias != name]
    return "\n".join(lines) + "\n"


def _controllers(group: Path) -> set[str]:
    return _V2_CONTROLLERS & set((group / "cgroup.controllers").read_text().split())


def _v1_hierarchies() -> dict[str, str]:
    """The directory name of each mounted hierarchy, and this process's cgroup in it."""
    rows = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    found = {names.replace("name=systemd", "systemd"): path for _, names, path in rows}
    return {name: path for name, path in found.items() if name and (ROOT / name).is_dir()}


def _make(group: Path) -> None:
    group.mkdir()
    if not is_v2() and (group / "cpuset.cpus").exists():
        for name in ("cpuset.cpus", "cpuset.mems"):
            (group / name).write_text((group.parent / name).read_text())


def _remove_tree(top: Path) -> bool:
    for group in sorted(top.glob("**/"), reverse=True):
        with contextlib.suppress(OSError):
            group.rmdir()
    return not top.exists()
