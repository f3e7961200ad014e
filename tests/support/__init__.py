"""What cluster tests are written with. The fixtures are in tests/conftest.py."""

import pytest

pytest.register_assert_rewrite("tests.support.cluster", "tests.support.slurm_commands")

from tests.support.objects import POD_GROUP, batch_job, gang, on_nodes, pod, pod_group  # noqa: E402
from tests.support.waiting import consistently, eventually  # noqa: E402

__all__ = ["POD_GROUP", "batch_job", "consistently", "eventually", "gang", "on_nodes", "pod", "pod_group"]
