"""Fetch the lab's programs from Debian and conda-forge, once, into the cache."""

import asyncio
import hashlib
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bridge.lab.host import CACHE, SYSTEM_PATH, LabError, Progress, locked, run

DEBIAN_SUITES = {"26.05": "forky", "24.11": "trixie"}
HOST_PACKAGES = {"mmdebstrap": "mmdebstrap", "ip": "iproute2"}
KUBERNETES_PACKAGES = [f"kubernetes-{part}=1.34.3" for part in ("server", "node", "client")] + ["etcd"]
RUNTIME_PACKAGES = ["containerd", "runc", "containernetworking-plugins", "busybox-static"]
SLURM_PACKAGES = [
    *("slurmctld", "slurmd", "slurmdbd", "slurmrestd", "slurm-client", "libslurm-dev"),
    *("slurm-wlm-jwt-plugin", "slurm-wlm-mysql-plugin", "munge", "mariadb-server"),
    *("python3", "curl", "procps"),
]


def _cached(name: str, packages: list[str]) -> Path:
    return CACHE / f"{name}-{hashlib.sha256(' '.join(packages).encode()).hexdigest()[:8]}"


KUBERNETES = _cached("kubernetes", KUBERNETES_PACKAGES)
RUNTIME = _cached("runtime", RUNTIME_PACKAGES)


def slurm_root(release: str) -> Path:
    return _cached(f"slurm-{release}", SLURM_PACKAGES)


def install(release: str, progress: Progress) -> None:
    """Fill the cache with whatever a lab of this Slurm release still lacks."""
    steps: dict[Path, tuple[str, Callable[[Path], None]]] = {
        RUNTIME: ("Fetching containerd from Debian", partial(apt_unpack, RUNTIME_PACKAGES)),
        KUBERNETES: ("Fetching Kubernetes from conda-forge", partial(conda_install, KUBERNETES_PACKAGES)),
        slurm_root(release): (
            f"Building a Debian root with Slurm {release}, about a minute",
            lambda target: _bootstrap_slurm(release, target),
        ),
    }
    with locked(CACHE):
        missing = [target for target in steps if not (target / ".complete").exists()]
        tools = [
            package for tool, package in HOST_PACKAGES.items() if not shutil.which(tool, path=SYSTEM_PATH)
        ]
        if missing or tools:
            progress("Updating Debian's package lists (first run only)")
            apt("update")
        if tools:
            progress(f"Installing {' and '.join(tools)}")
            apt("install", "--no-install-recommends", *tools)
        for target in missing:
            message, build = steps[target]
            progress(f"{message} (first run only)")
            shutil.rmtree(target, ignore_errors=True)
            target.mkdir()
            build(target)
            (target / ".complete").touch()


def apt(*args: str, cwd: Path | None = None) -> str:
    if not shutil.which("apt-get", path=SYSTEM_PATH):
        raise LabError("the lab needs Debian 12 or later, and this machine has no apt-get")
    options = ("-qy", "-o", "DPkg::Lock::Timeout=300")
    return run("apt-get", *options, *args, cwd=cwd, timeout=None, env={"DEBIAN_FRONTEND": "noninteractive"})


def apt_unpack(packages: list[str], target: Path) -> None:
    # Installing would start a service, and would remove Docker's own build of containerd.
    apt("download", *packages, cwd=target)
    for archive in list(target.glob("*.deb")):
        run("dpkg-deb", "--extract", archive, target)
        archive.unlink()


def conda_install(packages: list[str], target: Path) -> None:
    import rattler

    async def solve_and_install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=CACHE / "conda"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, target, cache_dir=CACHE / "conda", show_progress=False)

    try:
        asyncio.run(solve_and_install())
    except Exception as error:  # rattler's errors share no base class
        raise LabError(f"cannot install {packages[0]} from conda-forge: {error}") from error
    shutil.rmtree(CACHE / "conda")


def bootstrap(suite: str, packages: list[str], target: Path, variant: str = "apt") -> None:
    mirrors = apt("indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian").split()
    if not mirrors:
        raise LabError("the lab needs Debian 12 or later, and apt knows no Debian mirror on this machine")
    inherited = ("Acquire::Check-", "Acquire::http::", "Acquire::https::")
    options = [
        f"--aptopt={line}" for line in run("apt-config", "dump").splitlines() if line.startswith(inherited)
    ]
    run(
        # In its own namespaces, so that an interrupted build leaves no mount or process.
        *("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"),
        *("mmdebstrap", f"--variant={variant}", f"--include={','.join(packages)}", *options),
        *(suite, target, mirrors[0]),
        timeout=None,
    )


def _bootstrap_slurm(release: str, target: Path) -> None:
    bootstrap(DEBIAN_SUITES[release], SLURM_PACKAGES, target)
    if not (version := run("chroot", target, "slurmctld", "-V").split()[-1]).startswith(release):
        raise LabError(f"Debian {DEBIAN_SUITES[release]} now has Slurm {version}, not {release}")
