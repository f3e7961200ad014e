import pytest

from bridge.kube.demands import demand_of
from bridge.kube.pods import read_pod
from bridge.model.demand import selects

STAMP = "sbridge=1 gang=pod/p job=7 submitted=9 restarts=0 seat=0"


def container(cpu, name="c", **more):
    return {"name": name, "resources": {"requests": {"cpu": str(cpu)}}, **more}


def sidecar(cpu):
    return container(cpu, "side", restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "status", "cpus"),
    [
        ({"containers": [container(1), container(2)]}, {}, 3),
        ({"containers": [container(1)], "initContainers": [container(4), container(2)]}, {}, 4),
        ({"containers": [container(2)], "initContainers": [sidecar(1)]}, {}, 3),
        ({"containers": [container(1)], "initContainers": [sidecar(1), container(4)]}, {}, 5),
        ({"containers": [container(1)], "initContainers": [container(4), sidecar(1)]}, {}, 4),
        (
            {"containers": [container(1)], "resources": {"requests": {"cpu": "6"}}, "overhead": {"cpu": "1"}},
            {},
            7,
        ),
        ({"containers": [{"resources": {"limits": {"cpu": 2}}}]}, {}, 2),
        (
            {"containers": [container(1)]},
            {"containerStatuses": [{"name": "c", "allocatedResources": {"cpu": "3"}}]},
            3,
        ),
    ],
    ids=["sum", "init", "sidecar", "sidecar-first", "sidecar-last", "pod-level", "limits-only", "resizing"],
)
def test_requests_follow_the_kubelets_formula(spec, status, cpus):
    assert dict(demand_of(spec, "team", status).requests) == {"cpu": cpus * 1000}


def test_an_absurd_quantity_is_refused_and_breaks_nothing():
    assert "not a quantity" in demand_of({"containers": [container("1e999")]}, "team").unsupported


def test_node_affinity_terms_are_alternatives_and_can_name_a_node():
    by_label = {"matchExpressions": [{"key": "cores", "operator": "Gt", "values": ["8"]}]}
    by_name = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}
    required = {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [by_label, by_name, {}]}
    }
    (terms,) = demand_of({"affinity": {"nodeAffinity": required}}, "team").node_terms
    nodes = [{"cores": "16"}, {"/metadata.name": "n1"}, {"cores": "4"}, {}]
    assert [any(selects(term, labels) for term in terms) for labels in nodes] == [True, True, False, False]


def version(phase, *, deleted=False, stamp=STAMP, before=None):
    metadata = {"uid": "u", "annotations": {"sbridge.dev/binding": stamp}}
    metadata |= {"deletionTimestamp": "2027-01-01T00:00:00Z"} if deleted else {}
    return read_pod({"metadata": metadata, "spec": {"nodeName": "n"}, "status": {"phase": phase}}, before)


def test_a_pod_that_exits_cleanly_when_deleted_has_not_succeeded():
    assert not version("Succeeded", deleted=True, before=version("Running", deleted=True)).succeeded
    assert version("Succeeded", deleted=True, before=version("Succeeded")).succeeded


def test_an_edited_stamp_changes_nothing():
    assert version("Running", stamp="forged", before=version("Running")).stamp.job_id == 7
