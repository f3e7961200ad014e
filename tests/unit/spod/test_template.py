import pytest

from bridge.model.errors import Refusal
from bridge.model.spod import SpodSpec
from bridge.spod.request import StepRequest, read_request
from bridge.spod.template import template_of

ALLOWED = SpodSpec(
    namespace="jobs",
    secrets=["key"],
    hostPaths=[{"path": "/data/", "readOnly": True}],
    volumeClaims=["scratch"],
)


def read(text, **options):
    return template_of(StepRequest(template=text, image="image", **options), ALLOWED)


@pytest.mark.parametrize(
    ("spec", "container", "cause"),
    [
        ("hostNetwork: true", "", "spec.hostNetwork: spod does not allow"),
        ("host_network: true", "", "does not allow"),
        ("serviceAccountName: admin", "", "serviceAccountName"),
        ("nodeName: other", "", "nodeName"),
        ("priorityClassName: system-node-critical", "", "priorityClassName"),
        ("securityContext: {supplementalGroups: [0]}", "", "securityContext"),
        ("restartPolicy: Always", "", "restartPolicy"),
        ("tolerations: [{operator: Exists}]", "", "key"),
        ("imagePullSecrets: [{name: other}]", "", "secret other; it lists key"),
        ("volumes: [{name: v, projected: {}}]", "", "projected"),
        ("volumes: [{name: v, hostPath: {path: /data/mine}}]", "", "host path /data/mine"),
        ("volumes: [{name: v, hostPath: {path: /data/../etc}}]", "", "host path"),
        ("volumes: [{name: v, hostPath: {path: /data, type: DirectoryOrCreate}}]", "", "type"),
        ("volumes: [{name: v, secret: {secretName: other}}]", "", "secret other"),
        ("volumes: [{name: v, configMap: {name: c}}]", "", "config map c; it lists none"),
        ("volumes: [{name: v, persistentVolumeClaim: {claimName: other}}]", "", "claim other"),
        ("initContainers: [{image: i, envFrom: [{secretRef: {name: other}}]}]", "", "secret other"),
        ("initContainers: [{image: i, restartPolicy: Always}]", "", "restartPolicy"),
        ("", "securityContext: {privileged: true}", "securityContext"),
        ("", "ports: [{containerPort: 1, hostPort: 1}]", "hostPort"),
        ("", "volumeMounts: [{name: v, mountPath: /v, subPath: x}]", "subPath"),
        ("", "env: [{name: A, valueFrom: {secretKeyRef: {name: other, key: k}}}]", "secret other"),
        ("", "env: [{name: NVIDIA_VISIBLE_DEVICES, value: all}]", "--gpus-per-task"),
        ("", "resources: {limits: {example.com/fpga: 1}}", "example.com/fpga"),
    ],
)
def test_what_is_not_listed_is_refused(spec, container, cause):
    with pytest.raises(Refusal, match=cause):
        read(f"spec: {{containers: [{{{container}}}], {spec}}}")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("metadata: {annotations: {sbridge.dev/queue: q}}\nspec: {containers: [{}]}", "metadata key"),
        ("spec:\n\tcontainers", "not YAML in line 2"),
        ("a: 1\n---\nb: 2", "one Pod"),
        ("# nothing", "one Pod"),
        ("kind: Job\nspec: {containers: [{}]}", "kind"),
        ("a: &a x\nb: [" + "*a, " * 40 + "]", "aliases"),
        ("[" * 1000 + "]" * 1000, "cannot be read"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused_with_the_cause(text, cause):
    with pytest.raises(Refusal, match=cause):
        read(text)


def test_a_read_only_path_stays_so():
    template = read(None, mounts=[{"source": "/data", "target": "/mnt"}])
    assert template.spec.containers[0].volume_mounts[0].read_only


def test_the_command_line_stays_text_and_the_template_is_kubernetes_own():
    text = "spec: {containers: [{args: [old], env: [{name: A, value: $(RANK)}, {name: B, value: true}]}]}"
    [main] = read(text, command=["echo", "$(RANK)"]).spec.containers
    assert (main.command, main.args) == (("echo", "$$(RANK)"), None)
    assert [variable.value for variable in main.env] == ["$(RANK)", "true"]


def test_a_request_past_a_limit_is_refused():
    with pytest.raises(Refusal, match=r"ntasks: .* 4096"):
        read_request(b'{"ntasks": 5000}')


def test_an_unquoted_value_stays_as_it_was_written():
    words = ["1.10", "0755", "1:30:00", "no", "True", "2026-03-01"]
    spec = read(
        f"spec: {{terminationGracePeriodSeconds: 5, containers: [{{args: [{', '.join(words)}]}}]}}"
    ).spec
    assert (list(spec.containers[0].args), spec.termination_grace_period_seconds) == (words, 5)
