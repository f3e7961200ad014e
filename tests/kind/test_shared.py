"""End-to-end tests of the lab, run against the chart's bridge."""

import pytest

from tests.e2e import test_ending as ending
from tests.e2e import test_submitting as submitting

# Each with the partition that it takes. `pods` is kind's workers.
SHARED = {
    submitting.test_a_distributed_gang_of_real_containers: ["pods"],
    submitting.test_a_single_gpu_pod_runs_under_the_queues_identity: [],
    ending.test_a_failed_member_fails_the_job_with_its_exit_code: ["gpu"],
    ending.test_deleted_pods_keep_their_allocation_until_they_have_stopped: ["gpu"],
    ending.test_scancel_stops_a_job_and_suspends_its_owner: ["gpu"],
    ending.test_the_successor_of_a_preempted_gang_starts_on_neither_node_early: ["gpu"],
}


@pytest.mark.parametrize("test", SHARED, ids=lambda test: test.__name__)
def test_on_kind(cluster, test):
    test(cluster, *SHARED[test])
