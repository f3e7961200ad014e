"""Contract tests of the Slurm interface on real Slurm, once for each transport."""

import contextlib
import os
import shlex
import subprocess

import pytest

from bridge.settings import load_settings
from bridge.slurm import connect


@pytest.fixture(scope="session")
def has_pyslurm(lab):
    python = shlex.split(os.environ["SBRIDGE_SLURM_HELPER_PYTHON"])
    return subprocess.run([*python, "-c", "import pyslurm"], capture_output=True).returncode == 0


@pytest.fixture(params=["rest", "pyslurm"])
def transport(request, has_pyslurm):
    if request.param == "pyslurm" and not has_pyslurm:
        pytest.skip("pyslurm is not installed beside the lab's Slurm: it has to be built for that release")
    return request.param


@pytest.fixture
async def client(cluster):
    """Makes clients with the lab's settings and any others."""
    async with contextlib.AsyncExitStack() as stack:

        def make(observer=None, **settings):
            slurm = connect(load_settings(**settings), observer)
            stack.push_async_callback(slurm.close)
            return slurm

        yield make


@pytest.fixture
def slurm(transport, client):
    return client(slurm_url="pyslurm://") if transport == "pyslurm" else client()


@pytest.fixture
def rest(client):
    """For what pyslurm cannot do."""
    return client()
