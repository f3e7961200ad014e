"""`sbridge doctor`."""

import secrets

import pytest

from bridge.operator import permissions


def failures(checks):
    return {check["name"]: check for check in checks if check["verdict"] == "FAILED"}


def test_the_lab_is_healthy_and_each_broken_queue_gets_its_fix(cluster, cli, tmp_path):
    cluster.queue(name="good")
    checks = {check["name"]: check for check in cli.items("doctor")}
    assert checks["queue good"]["verdict"] == checks["permissions"]["verdict"] == "ok"
    assert checks["service"]["verdict"] == "warning"
    assert "SBRIDGE_SLURM_MCS_LABEL" in checks["gpu sharing"]["fix"]
    if cluster.has_external_nodes:
        assert checks["outcomes"]["verdict"] == checks["AccountingStorageEnforce"]["verdict"] == "ok"
        assert checks["AccountingStoreFlags"]["verdict"] == "ok"
    else:
        assert "--slurm-conf" in checks["slurm.conf"]["fix"]

    cluster.queue(name="account", account="bio")
    cluster.queue("nowhere", name="partition")
    cluster.queue(user="bob", name="qos", allowedQos=["high"])
    (conf := tmp_path / "conf").write_text(cluster.slurm("scontrol", "show", "config"))
    checks = cli.items("doctor", "--slurm-conf", conf, status=1, SBRIDGE_SLURM_MCS_LABEL="pods")
    failed = failures(checks)
    assert failed.keys() == {"queue account", "queue partition", "queue qos", "gpu sharing"}
    assert failed["queue account"]["fix"] == "run: sacctmgr add user alice account=bio"
    assert "qos+=high" in failed["queue qos"]["fix"]
    assert all(check["fix"] for check in checks if check["verdict"] != "ok")


@pytest.mark.one_release
def test_a_missing_permission_and_a_wrong_key_are_both_found(cluster, bridge, cli, tmp_path):
    needed = [*permissions.CLUSTER, *permissions.OWN_NAMESPACE]
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": cluster.namespace}}
    rules = permissions.rules(one for one in needed if one.resource != "pods/binding")
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": cluster.namespace}
    subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": cluster.namespace}]
    cluster.create(rbac | {"kind": "ClusterRole", "rules": rules})
    cluster.create(rbac | {"kind": "ClusterRoleBinding", "roleRef": role, "subjects": subjects})
    (key := tmp_path / "key").write_bytes(secrets.token_bytes(32))

    account = f"{cluster.namespace}/default"
    checks = cli.items("doctor", "--service-account", account, status=1, SBRIDGE_SLURM_JWT_KEY_FILE=key)
    assert any(check["detail"].endswith(f"{bridge.listen} leads") for check in checks)
    failed = failures(checks)
    assert failed.keys() == {"permissions", "slurm"}
    assert failed["permissions"]["detail"].endswith("may not create pods/binding (to put a pod on its node)")
    assert "jwt_key" in failed["slurm"]["fix"]
