"""What the kind tier fetches from Debian, conda-forge and PyPI, once, into the lab's cache."""

import hashlib
import re
import shutil
import ssl
import tomllib
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bridge.lab import packages
from bridge.lab.host import CACHE, locked, run
from bridge.lab.shape import Shape
from tests.support.bridge_process import CHECKOUT

HOME = CACHE / "kind"

_ENGINE_PACKAGES = [
    *("docker.io", "docker-cli", "containernetworking-plugins", "etcd-server"),
    *("iptables", "nftables", "iproute2", "mount", "procps"),
]
_BASE_PACKAGES = " ".join(
    re.findall(r"--no-install-recommends ([^\\\n]+)", (CHECKOUT / "Dockerfile").read_text())
).split()
_PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
_PINS = [
    line
    for line in (CHECKOUT / "requirements.lock").read_text().splitlines()
    if not line.lstrip().startswith("#")
]
_REQUIREMENTS = _PROJECT["project"]["dependencies"] + _PROJECT["build-system"]["requires"]
_CLIENT_PACKAGES = ["kubernetes-helm=4", "docker-compose"]


def cached(name, *inputs):
    return HOME / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:8]}"


ENGINE = cached("engine", _ENGINE_PACKAGES)  # a root for dockerd, and for kind's nodes
BASE = cached("base", _BASE_PACKAGES)  # a root in which the Dockerfile's apt-get has nothing left to fetch
WHEELS = cached("wheels", _PINS, _REQUIREMENTS)  # likewise for its pip
CLIENTS = cached("clients", _CLIENT_PACKAGES)
KIND = cached("kind")
SLURM = packages.slurm_root(Shape.release)


def fill(target, build):
    """Build a directory unless it is whole, and drop its older versions."""
    if not (target / ".complete").exists():
        for old in HOME.glob(f"{target.name.rpartition('-')[0]}-*"):
            shutil.rmtree(old)
        target.mkdir(parents=True)
        build(target)
        (target / ".complete").touch()


def install_clients():
    with locked(CACHE):
        fill(CLIENTS, partial(packages.conda_install, _CLIENT_PACKAGES))


def install(progress):
    packages.install(Shape.release, progress)
    if not all((target / ".complete").exists() for target in (ENGINE, BASE, WHEELS, CLIENTS, KIND)):
        progress("Fetching Docker, kind, Helm and what the image needs, about two minutes (first run only)")

    def base_and_wheels():
        fill(BASE, partial(packages.bootstrap, "trixie", _BASE_PACKAGES))
        fill(WHEELS, _fetch_wheels)

    with locked(HOME), ThreadPoolExecutor(2) as pool:
        for step in [
            pool.submit(base_and_wheels),
            pool.submit(fill, ENGINE, partial(packages.bootstrap, "trixie", _ENGINE_PACKAGES)),
            pool.submit(fill, KIND, partial(packages.bootstrap, "forky", ["kind"], variant="extract")),
            pool.submit(install_clients),
        ]:
            step.result()


def _fetch_wheels(target):
    """With the image's own Python, and the authorities that this machine trusts."""
    (target / "pins.txt").write_text("\n".join(_PINS))
    script = f"""
        mount --bind {target} {BASE}/mnt
        mount --bind {ssl.get_default_verify_paths().cafile} {BASE}/etc/ssl/certs/ca-certificates.crt
        exec chroot {BASE} pip wheel --no-cache-dir --wheel-dir=/mnt --constraint=/mnt/pins.txt "$@"
    """
    run("unshare", "--mount", "sh", "-ec", script, "sh", *_REQUIREMENTS, timeout=None)
