"""Calls libslurm's slurm_complete_job for each line of input, or slurm_ping for a line with no job."""

from __future__ import annotations

import ctypes
import json
import os
import sys
from pathlib import Path
from typing import Any

NO_VAL = 0xFFFFFFFE
OLDEST_API = 42  # 24.11
FIRST_API_WITH_STEP_ID = 44  # 25.11
SITE_CONFS = ("/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf")


class StepId(ctypes.Structure):
    _fields_ = (
        ("sluid", ctypes.c_uint64),
        ("job_id", ctypes.c_uint32),
        ("step_het_comp", ctypes.c_uint32),
        ("step_id", ctypes.c_uint32),
    )


def load(newest: int) -> tuple[ctypes.CDLL, int]:
    """The controller understands its own release and the three before it."""
    fitting = range(newest, max(newest - 3, OLDEST_API) - 1, -1)
    private = [str(path) for path in Path("/usr").glob("lib*/*-linux-gnu/slurm*/libslurmfull.so")]
    for name in [*(f"libslurm.so.{api}" for api in fitting), "libslurm.so", *private]:
        try:
            library = ctypes.CDLL(name, ctypes.RTLD_GLOBAL, use_errno=True)
        except OSError:
            continue
        api = library.slurm_api_version() >> 16
        if api not in fitting:
            sys.exit(f"{name} has API version {api}, and slurmctld needs {fitting[-1]} to {newest}")
        return library, api
    sys.exit(f"libslurm is not installed (API version {fitting[-1]} to {newest})")


def configuration(setup: dict[str, Any]) -> bytes | None:
    """None leaves libslurm to find the site's own file."""
    if setup["prefer_site_conf"] and ("SLURM_CONF" in os.environ or any(map(os.path.exists, SITE_CONFS))):
        return None
    descriptor = os.memfd_create("slurm.conf")
    os.write(descriptor, "".join(f"{line}\n" for line in setup["conf"]).encode())
    return f"/dev/fd/{descriptor}".encode()


def main() -> None:
    setup = json.loads(input())
    os.environ["SLURM_JWT"] = setup["token"]
    library, api = load(setup["api"])
    library.slurm_strerror.restype = ctypes.c_char_p
    library.slurm_init(configuration(setup))
    print("{}", flush=True)
    for line in sys.stdin:
        question = json.loads(line)
        ctypes.set_errno(0)
        if "job" in question:
            step = ctypes.byref(StepId(0, question["job"], NO_VAL, NO_VAL))
            job = step if api >= FIRST_API_WITH_STEP_ID else ctypes.c_uint32(question["job"])
            result = library.slurm_complete_job(job, ctypes.c_uint32(question["status"]))
        else:
            result = library.slurm_ping(0)
        number = (ctypes.get_errno() or -1) if result == -1 else result
        print(json.dumps({"number": number, "text": library.slurm_strerror(number).decode()}), flush=True)


if __name__ == "__main__":
    main()
