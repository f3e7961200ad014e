"""The read-only page, in Chromium. Set SBRIDGE_SCREENSHOT to a file name to keep a picture of it."""

import os

import pytest
from playwright.sync_api import expect

from tests.support import eventually, gang, pod

pytestmark = pytest.mark.one_release
expect.set_options(timeout=30_000)

MARKUP = "<img src=x onerror=alert(1)>"
RBAC = "rbac.authorization.k8s.io"


def token_for(cluster, name, binding=None):
    """A service account's token. `binding` is the kind of binding that lets it list pods."""
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
    if binding:
        role = binding.removesuffix("Binding")
        common = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": f"{name}-{cluster.namespace}"}}
        rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]
        reference = {"apiGroup": RBAC, "kind": role, "name": common["metadata"]["name"]}
        subjects = [{"kind": "ServiceAccount", "name": name, "namespace": cluster.namespace}]
        cluster.create(common | {"kind": role, "rules": rules})
        cluster.create(common | {"kind": binding, "roleRef": reference, "subjects": subjects})
    return cluster.request("POST", f"{cluster.path('ServiceAccount', name)}/token", {})["status"]["token"]


def sign_in(page, token):
    page.get_by_label("Kubernetes token").fill(token)
    page.get_by_role("button", name="Show names").click()


def test_names_go_only_to_those_who_may_list_the_pods(cluster, bridge):
    other = cluster.new_namespace()
    tokens = {
        kind: token_for(cluster, f"v{n}", kind)
        for n, kind in enumerate([None, "RoleBinding", "ClusterRoleBinding"])
    }
    cluster.create(gang("mine", 2, cluster.queue("gpu", "alice"))[0])
    cluster.create(gang("theirs", 2, cluster.queue("gpu", "bob", namespaces=[other]))[0], other)
    cluster.sbatch("sleep 99", "--job-name=batchwork", user="bob")
    names = {"mine", cluster.namespace, "phys", "theirs", other, "bio", "batchwork", "bob"}

    def shown(token):
        status = bridge.get(
            "/status.json", headers={"Authorization": f"Bearer {token}"} if token else {}
        ).json()
        return {name for name in names if name in str(status | {"viewer": None})}

    eventually(lambda: shown(tokens["ClusterRoleBinding"]), names)
    assert shown(tokens["RoleBinding"]) == {"mine", cluster.namespace, "phys"}
    assert shown(tokens[None]) == shown(None) == set()
    assert bridge.get("/status.json", headers={"Authorization": "Bearer not-a-token"}).status == 401
    assert not any(token in bridge.log for token in tokens.values())


def test_the_page_in_a_browser(cluster, bridge, browser_page):
    page, requests, complaints = browser_page, [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("console", lambda message: complaints.append(message.text))
    token = token_for(cluster, "admin", "ClusterRoleBinding")
    queue, shared = cluster.queue("gpu", "alice"), cluster.queue("hybrid", "alice")
    cluster.sbatch("sleep 99", "-p", "hybrid", "-c24", "--gres=gpu:4", "-w", "hyb1", "-J", "fold", user="bob")
    cluster.sbatch("sleep 99", "-p", "cpu", "-c2", "-J", "align", user="bob")
    cluster.create([*gang("pretrain", 3, queue, cpu=48, gpus=8), pod("notebook", queue, cpu=8, gpus=2)])
    cluster.create(pod("etl", shared, cpu=20))
    cluster.wait_for_phase("Running", count=5)
    cluster.create([*gang("finetune", 2, queue, cpu=32, gpus=8), gang("evaluate", 4, queue)[0]])

    page.goto(f"http://{bridge.listen}/")
    rows = page.locator("#queue tr")
    expect(rows).to_have_count(7)
    expect(rows.first).to_contain_text("Resources")
    expect(page.locator(".node", has_text="hyb1")).to_contain_text("GPU4/8")
    expect(page.locator("#totals")).to_contain_text("30 / 48")
    assert "pretrain" not in page.content()

    sign_in(page, f" {token}\n")
    expect(rows.first).to_contain_text("group/finetune")
    expect(page.locator("#shares")).to_contain_text("phys")
    if file := os.environ.get("SBRIDGE_SCREENSHOT"):
        page.screenshot(path=file, full_page=True)

    cluster.sbatch("sleep 99", "--hold", f"--job-name={MARKUP}")
    expect(rows.filter(has_text="JobHeldUser")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0
    assert complaints == []
    assert all(url.startswith(f"http://{bridge.listen}/") for url in requests)

    page.get_by_role("button", name="Hide names").click()
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("does not accept this token")
    assert "pretrain" not in page.content()
