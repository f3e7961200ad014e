import pytest

from bridge.kube.client import Kube
from bridge.model.errors import Refusal

KUBECONFIG = """\
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: admin}}]
clusters: [{name: lab, cluster: {server: "https://lab.invalid", insecure-skip-tls-verify: true}}]
users:
  - name: admin
    user: {token: hunter2}
"""


@pytest.fixture
def connect(tmp_path, monkeypatch):
    def connect(text):
        (file := tmp_path / "kubeconfig").write_bytes(text.encode())
        monkeypatch.setenv("KUBECONFIG", str(file))
        # The library reads the variable when it is imported.
        monkeypatch.setattr("kubernetes.aio.config.kube_config.KUBE_CONFIG_DEFAULT_LOCATION", str(file))
        return Kube.connect()

    return connect


async def test_a_kubeconfig_saved_on_windows(connect):
    kube = await connect("\ufeff" + KUBECONFIG.replace("\n", "\r\n"))
    await kube.close()
    assert kube.configuration.host == "https://lab.invalid"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (KUBECONFIG.replace("    user: {", "\tuser: {"), "line 6"),
        (KUBECONFIG.replace("insecure-skip-tls-verify: true", "certificate-authority-data: bm8="), "X509"),
    ],
    ids=["empty", "tab", "certificate"],
)
async def test_a_broken_kubeconfig_is_refused_without_its_secrets(connect, text, cause):
    with pytest.raises(Refusal, match=cause) as refusal:
        await connect(text)
    assert "hunter2" not in str(refusal.value)
