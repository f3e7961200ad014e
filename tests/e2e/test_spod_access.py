"""Who may call spod's API, and as whom pods are charged."""

import time
from pathlib import Path

import jwt
import pytest
import urllib3

from bridge.lab.kube_api import ApiError
from bridge.lab.shape import BUSYBOX
from bridge.model import names
from bridge.model.marks import StepMark
from tests.support.objects import pod
from tests.support.spod import SPOD, Users
from tests.support.waiting import eventually

STEP = "0123456789"


@pytest.fixture
def users(lab, cluster, bridge, tmp_path):
    return Users(lab, cluster, f"http://{bridge.listen}", tmp_path)


def token_of(cluster, user):
    return cluster.slurm("scontrol", "token", user=user).partition("=")[2]


def call(bridge, method, job, token, rest="", **body):
    url = f"http://{bridge.listen}/spod/v1/jobs/{job}/steps/{STEP}{rest}"
    headers = {"Authorization": f"Bearer {token}"}
    reply = urllib3.request(method, url, headers=headers, json={"image": BUSYBOX} | body, retries=False)
    return reply.status, reply.data.decode()


@pytest.mark.parametrize("checked_by", [pytest.param("key", marks=pytest.mark.one_release), "slurm"])
def test_only_a_jobs_own_user_can_use_it(cluster, bridge, users, tmp_path, checked_by):
    if checked_by == "slurm":
        (tmp_path / "token").write_text(cluster.slurm("scontrol", "token", "username=slurm"))
        bridge.restart(SBRIDGE_SLURM_JWT_KEY_FILE=None, SBRIDGE_SLURM_TOKEN_FILE=tmp_path / "token")
    users.allow("hybrid")
    job = users.allocate("--partition=hybrid")
    alice, bob = token_of(cluster, "alice"), token_of(cluster, "bob")
    claims = {"sun": "alice", "exp": int(time.time()) + 600}
    wrong = ["", "junk", jwt.encode(claims, "another key" * 4), jwt.encode(claims, None, "none")]

    assert [call(bridge, "PUT", job, token)[0] for token in wrong] == [401] * 4
    assert call(bridge, "PUT", job, bob) == (403, f"bob has no job {job}\n")
    assert call(bridge, "PUT", job, token_of(cluster, "root"))[0] == 403
    assert call(bridge, "PUT", job, alice, env={"BIG": "x" * 2**20})[0] == 413
    assert cluster.pods() == {}

    assert [call(bridge, "PUT", job, alice)[0] for _ in range(2)] == [200, 200]
    [name] = cluster.pods()
    for method, rest in ("GET", ""), ("GET", "/logs/0"), ("POST", "/signals/INT"):
        assert call(bridge, method, job, bob, f"/in/{cluster.namespace}{rest}")[0] == 404
    call(bridge, "DELETE", job, bob)
    assert not cluster.is_stopping(name)

    cluster.slurm("scancel", job)
    assert call(bridge, "PUT", job, alice) == (403, f"job {job} is CANCELLED, not RUNNING\n")
    eventually(cluster.pods, {})
    assert alice not in bridge.log


@pytest.mark.one_release
def test_refusals_name_their_cause(cluster, users):
    job = users.allocate()
    assert "no SlurmQueue with a spod section" in users.inside(job, SPOD).result()[1][0]

    users.allow(hostPaths=[{"path": "/tmp"}])
    tenants = cluster.new_namespace()
    shared = cluster.queue("gpu", namespaces=[tenants], spod={"namespace": tenants})
    refusals = {
        f"{SPOD} -c2": f"where job {job} has cpu=1",
        f"{SPOD} --mount /etc": "does not list the host path /etc",
        f"echo 'spec: {{hostPID: true, containers: [{{}}]}}' | {SPOD} -f -": "spec.hostPID",
        f"{SPOD} --queue {shared}": "tenants could pose as you",
        f"SLURM_JOB_ID= {SPOD}": "run spod inside sbatch or salloc",
        f"SBRIDGE_TOKEN_FILE=/etc/hosts {SPOD}": "gave no Slurm token",
    }
    for command, why in refusals.items():
        status, [line] = users.inside(job, command).result()
        assert status == 1 and why in line
    assert cluster.pods() == {}


@pytest.mark.one_release
def test_a_site_that_hands_out_tokens_itself(lab, cluster, bridge, users):
    lab.add_slurm_conf("AuthAltParameters=jwt_key=/etc/slurm/jwt.key,disable_token_creation")
    lab.put("/srv/token", cluster.slurm("scontrol", "token", "username=alice") + "\r\n")
    users.allow()
    job, command = users.allocate(), f"{SPOD} -- echo hello"

    assert "set SLURM_JWT or SBRIDGE_TOKEN_FILE" in users.inside(job, command).result()[1][0]
    assert users.inside(job, command, SBRIDGE_TOKEN_FILE="/srv/token").result() == (0, ["hello"])


def marked_as_bobs(queue):
    mark = StepMark("bob", STEP, "", 1, 1, 0, 0, 1, 1, 1, 0)
    return pod("forged", queue, annotations={names.SPOD_STEP: str(mark)})


@pytest.mark.one_release
def test_with_a_certificate_the_token_travels_over_tls_only(lab, cluster, bridge, users, tls_settings):
    address = cluster.address
    bridge.restart(**tls_settings, SBRIDGE_ADMISSION_URL=f"https://{address}:8443")
    lab.put("/srv/ca.crt", Path(tls_settings["SBRIDGE_TLS_CERT_FILE"]).read_text())
    queue, job = users.allow("pods"), users.allocate()
    command, secure = f"{SPOD} -Q --queue {queue} -n2 -- echo hello", f"https://{address}:8444"

    assert "over https only, on port 8444" in users.inside(job, command).result()[1][0]
    assert "certificate is not trusted" in users.inside(job, command, SBRIDGE_URL=secure).result()[1][0]
    trusting = users.inside(job, command, SBRIDGE_URL=secure, SBRIDGE_CA_FILE="/srv/ca.crt")
    assert trusting.result() == (0, ["hello"] * 2)
    assert bridge.get("/metrics").status == 200

    def refusal():
        try:
            cluster.request("POST", cluster.path("Pod") + "?dryRun=All", marked_as_bobs(queue))
        except ApiError as error:
            return f"only the bridge writes the annotation {names.SPOD_STEP}" in str(error)

    eventually(refusal)
