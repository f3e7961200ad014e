"""The webhook and the guard, as the API server applies them."""

import base64
import re
import socket
import ssl

import pytest

from bridge.lab.certificates import self_signed
from bridge.lab.kube_api import ApiError
from tests.support import roles, sweep
from tests.support.objects import batch_job, pod
from tests.support.waiting import eventually

pytestmark = pytest.mark.one_release

MANAGED = "sbridge.dev/managed"
STAMP = "sbridge.dev/binding"
PORT = 18443
EVERYTHING = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
RBAC = "rbac.authorization.k8s.io"
TOLERATE_ALL = [{"operator": "Exists"}]


@pytest.fixture(scope="module")
def certificate(site, tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("tls") / "webhook", site.address)


@pytest.fixture
def bridge_env(site, certificate):
    return {
        "SBRIDGE_TLS_CERT_FILE": certificate[0],
        "SBRIDGE_TLS_KEY_FILE": certificate[1],
        "SBRIDGE_ADMISSION_LISTEN": f"{site.address}:{PORT}",
        "SBRIDGE_ADMISSION_URL": f"https://{site.address}:{PORT}",
        "SBRIDGE_SCHEDULER_NAMES": "sbridge,volcano",
    }


class Tenant:
    """Someone with every right in the test's namespace, and none outside it."""

    def __init__(self, cluster):
        self.cluster = cluster
        rbac = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": "tenant"}}
        cluster.create(rbac | {"kind": "Role", "rules": EVERYTHING})
        role = {"apiGroup": RBAC, "kind": "Role", "name": "tenant"}
        cluster.create(
            rbac | {"kind": "RoleBinding", "roleRef": role, "subjects": [{"kind": "User", "name": "tenant"}]}
        )

    def attempt(self, method, path, body, content_type="application/json"):
        """The refusal that a write would get, or an empty string."""
        headers = {"Impersonate-User": "tenant", "Content-Type": content_type}
        try:
            self.cluster.request(method, f"{path}?dryRun=All", body, headers)
        except ApiError as error:
            return str(error)
        return ""

    def creating(self, body):
        return self.attempt("POST", self.cluster.path("Pod"), body)

    def patching(self, name, patch, subresource=""):
        path = self.cluster.path("Pod", name) + subresource
        return self.attempt("PATCH", path, patch, "application/strategic-merge-patch+json")

    def binding(self, name, node, path=None, **metadata):
        body = {"kind": "Binding", "metadata": {"name": name, **metadata}, "target": {"name": node}}
        return self.attempt("POST", path or f"{self.cluster.path('Pod', name)}/binding", body)


@pytest.fixture
def tenant(cluster, bridge):
    """The API server takes a moment to act on what the bridge wrote."""
    tenant = Tenant(cluster)
    eventually(lambda: "Slurm schedules" in tenant.creating(pod("probe", nodeName="sim1")))
    eventually(lambda: "does not exist" in tenant.creating(annotated("probe", "missing")))
    return tenant


def annotated(name, queue, **options):
    return pod(name, options={"queue": queue, **options})


def unmanaged_node(cluster):
    cluster.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "plain"}})
    return "plain"


def affinity(*terms):
    required = {"nodeSelectorTerms": [{"matchExpressions": [term]} for term in terms]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}


def test_the_queue_annotation_is_enough(cluster, tenant):
    created = cluster.create(annotated("plain", cluster.queue()))
    assert created["spec"]["schedulerName"] == "sbridge"
    cluster.wait_for_phase("Running", "plain")
    assert cluster.job(cluster.job_id("plain")).user == "alice"


def test_only_the_bridges_pods_are_changed(cluster, tenant):
    named = cluster.create(pod("named", cluster.queue(), schedulerName="volcano"))
    assert named["spec"]["schedulerName"] == "volcano"
    assert cluster.create(pod("other"))["spec"]["schedulerName"] == "default-scheduler"


def test_refusals_name_the_cause(cluster, tenant):
    queue, foreign = cluster.queue(), cluster.queue(namespaces=["elsewhere"])
    for body, cause in [
        (annotated("p", queue, timelimit="2h"), "did you mean sbridge.dev/time-limit?"),
        (pod("p", options={"queu": queue}), "did you mean sbridge.dev/queue?"),
        (pod("p", queue, options={"time-limit": "soon"}), "'soon' is not a duration"),
        (annotated("p", queue, qos="high"), "does not allow the QoS high"),
        (annotated("p", foreign), f"may not use SlurmQueue {foreign}; namespace {cluster.namespace} may use"),
    ]:
        assert cause in tenant.creating(body)


def test_a_pod_may_leave_its_queue_to_its_group(cluster, tenant):
    cluster.queue(), cluster.queue()
    assert tenant.creating(pod("member", schedulerName="sbridge", options={"qos": "high"})) == ""


def test_a_new_queue_can_be_used_at_once(cluster, tenant):
    assert [tenant.creating(annotated("p", cluster.queue())) for _ in range(10)] == [""] * 10


def calls_webhook(tenant, body):
    def calls():
        metrics = tenant.cluster.kubectl("get", "--raw=/metrics")
        return sum(
            map(int, re.findall(r"^apiserver_admission_webhook_request_total.* (\d+)$", metrics, re.M))
        )

    before = calls()
    assert tenant.creating(body) == ""
    return calls() > before


def test_the_webhook_is_not_called_for_what_it_would_surely_admit(cluster, tenant):
    queue = cluster.queue()
    eventually(lambda: calls_webhook(tenant, pod("p", queue)), False)
    assert not calls_webhook(tenant, pod("p", schedulerName="sbridge"))
    assert calls_webhook(tenant, pod("p", queue, options={"time-limit": "1h"}))
    slinky = {"slurmjob.slinky.slurm.net/qos": "high"}
    assert "does not allow the QoS high" in tenant.creating(pod("p", queue, annotations=slinky))
    path = cluster.path("Pod", None, cluster.new_namespace())
    with pytest.raises(ApiError, match="may not use SlurmQueue"):
        cluster.request("POST", path, pod("p", queue))

    cluster.patch("SlurmQueue", queue, {"spec": {"namespaces": ["elsewhere"]}})
    eventually(lambda: "may not use SlurmQueue" in tenant.creating(pod("p", queue)))


def test_a_tenant_cannot_get_round_slurm(cluster, tenant):
    queue = cluster.queue()
    daemon = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1", "controller": True}
    forged = pod("p", nodeName="sim1")
    forged["metadata"]["ownerReferences"] = [daemon]
    kept_off, anywhere = {"key": MANAGED, "operator": "DoesNotExist"}, {"key": "a", "operator": "Exists"}
    for body, cause in [
        (pod("p", queue, nodeName="sim1"), "spec.nodeName"),
        (forged, "spec.nodeName"),
        (pod("p", nodeName="sim1", annotations={"kubernetes.io/config.mirror": "x"}), "spec.nodeName"),
        (pod("p", tolerations=TOLERATE_ALL), "a toleration"),
        (pod("p", tolerations=[{"key": MANAGED, "value": "true", "effect": "NoSchedule"}]), "a toleration"),
        (pod("p", tolerations=TOLERATE_ALL, affinity=affinity(kept_off, anywhere)), "a toleration"),
        (pod("p", tolerations=TOLERATE_ALL, nodeSelector={"kubernetes.io/hostname": "sim1"}), "a toleration"),
        (pod("p", queue, annotations={STAMP: "sbridge=1"}), "only the bridge writes"),
        (pod("p", queue, annotations={"spod.sbridge.dev/step": "sbridge=1"}), "only the bridge writes"),
    ]:
        assert cause in tenant.creating(body), body

    tolerations = cluster.create(pod("waiting", schedulerName="nobody"))["spec"]["tolerations"]
    assert "a toleration" in tenant.patching("waiting", {"spec": {"tolerations": tolerations + TOLERATE_ALL}})
    assert "only the bridge binds" in tenant.binding("waiting", "sim1")
    assert "only the bridge binds" in tenant.binding("waiting", "sim1", cluster.path("Binding"))
    stamped = tenant.binding("waiting", unmanaged_node(cluster), annotations={STAMP: "sbridge=1"})
    assert "only the bridge writes" in stamped

    cluster.create(batch_job("through-a-controller", pod("p", nodeName="sim1")))
    eventually(lambda: any("spec.nodeName" in e["message"] for e in cluster.events("through-a-controller")))


def test_a_bound_pod_stays_in_its_gang(cluster, tenant):
    cluster.create(pod("bound", cluster.queue("pods")))  # a real kubelet, which can resize
    cluster.wait_for_phase("Running", "bound")
    for part, key, value, cause in [
        ("annotations", STAMP, None, "only the bridge writes"),
        ("annotations", STAMP, "sbridge=1", "only the bridge writes"),
        ("annotations", "sbridge.dev/group", "other", "cannot change its gang"),
        ("labels", "scheduling.x-k8s.io/pod-group", "other", "cannot change its gang"),
    ]:
        for subresource in ("", "/status"):
            assert cause in tenant.patching("bound", {"metadata": {part: {key: value}}}, subresource)
    bigger = {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "2"}}}]}}
    assert "cannot be resized" in tenant.patching("bound", bigger, "/resize")
    assert tenant.patching("bound", {"metadata": {"labels": {"a": "b"}, "annotations": {"c": "d"}}}) == ""


def test_other_nodes_are_free_until_they_are_managed(cluster, tenant):
    plain = unmanaged_node(cluster)
    not_true = {"key": MANAGED, "operator": "NotIn", "values": ["true"]}
    for body in [
        pod("p", nodeName=plain, tolerations=TOLERATE_ALL),
        pod("p", tolerations=[{"operator": "Exists", "effect": "NoExecute"}]),
        pod("p", tolerations=TOLERATE_ALL, affinity=affinity({"key": MANAGED, "operator": "DoesNotExist"})),
        pod("p", tolerations=TOLERATE_ALL, affinity=affinity(not_true)),
        pod("p", tolerations=TOLERATE_ALL, nodeSelector={"kubernetes.io/hostname": plain}),
        pod("p", cluster.queue(), tolerations=TOLERATE_ALL),
    ]:
        assert tenant.creating(body) == "", body
    cluster.create(pod("waiting", schedulerName="nobody"))
    assert tenant.binding("waiting", plain) == ""

    cluster.patch("Node", plain, {"metadata": {"labels": {MANAGED: "true"}}})
    eventually(lambda: "spec.nodeName" in tenant.creating(pod("p", nodeName=plain)))


def test_system_pods_and_the_bridges_own_reach_managed_nodes(cluster, tenant):
    roles.allow_spod(cluster, cluster.namespace)
    template = pod("t", labels={"app": "agent"}, restartPolicy="Always", tolerations=TOLERATE_ALL)
    template["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "sim1"}
    daemon_set = batch_job("agent", template, selector={"matchLabels": {"app": "agent"}})
    cluster.create(daemon_set | {"apiVersion": "apps/v1", "kind": "DaemonSet"})
    cluster.wait_for_phase("Running", "agent", count=1)

    def dry_run(body, namespace=None, headers=None):
        return cluster.request("POST", cluster.path("Pod", None, namespace) + "?dryRun=All", body, headers)

    assert dry_run(pod("static", nodeName="sim1", annotations={"kubernetes.io/config.mirror": "x"}))
    assert dry_run(pod("system", nodeName="sim1"), "kube-system")
    policy = cluster.get("ValidatingAdmissionPolicy", "sbridge")
    bridge_user = policy["spec"]["matchConditions"][0]["expression"].split('"')[1]
    assert bridge_user.startswith("system:serviceaccount:")
    prebound = pod("spawned", "any", nodeName="sim1", annotations={STAMP: "sbridge=1"})
    assert dry_run(prebound, headers={"Impersonate-User": bridge_user})


def test_the_policy_passes_the_type_checker(cluster, tenant):
    eventually(lambda: cluster.get("ValidatingAdmissionPolicy", "sbridge")["status"]["typeChecking"], {})


def test_a_replaced_certificate_is_used_without_a_restart(cluster, tenant, certificate, site):
    self_signed(certificate[0].with_suffix(""), site.address)

    def published():
        webhooks = cluster.get("MutatingWebhookConfiguration", "sbridge")["webhooks"]
        return {base64.b64decode(webhook["clientConfig"]["caBundle"]) for webhook in webhooks}

    eventually(published, {certificate[0].read_bytes()})
    served = ssl.get_server_certificate((site.address, PORT))
    assert served == certificate[0].read_text()
    eventually(lambda: "does not exist" in tenant.creating(annotated("p", "missing")))


def test_a_bridge_that_is_down_blocks_nobody_else(cluster, bridge, tenant):
    queue = cluster.queue()
    assert bridge.stop() == 0
    assert tenant.creating(pod("other")) == ""
    assert tenant.creating(pod("named", queue)) == ""
    assert "failed calling webhook" in tenant.creating(annotated("p", queue))
    assert "spec.nodeName" in tenant.creating(pod("p", nodeName="sim1"))


def test_admission_goes_with_its_owner(cluster, another_bridge, bridge_env):
    def installed():
        kinds = (
            "MutatingWebhookConfiguration",
            "ValidatingAdmissionPolicy",
            "ValidatingAdmissionPolicyBinding",
        )
        return [bool(cluster.get(kind, "sbridge")) for kind in kinds]

    cluster.undo.callback(sweep.remove_admission, cluster)
    cluster.create({"apiVersion": f"{RBAC}/v1", "kind": "ClusterRole", "metadata": {"name": "sbridge"}})
    another_bridge.start(**bridge_env, SBRIDGE_ADMISSION_OWNER="sbridge")
    eventually(installed, [True] * 3)
    cluster.delete("ClusterRole", "sbridge")
    eventually(installed, [False] * 3)


def test_a_port_that_is_taken_stops_the_service(cluster, another_bridge, bridge_env):
    with socket.create_server((cluster.address, PORT)):
        another_bridge.start(**bridge_env, wait=False)
        assert another_bridge.wait_for_exit() == 1
    assert "SBRIDGE_ADMISSION_LISTEN: cannot listen" in another_bridge.log
