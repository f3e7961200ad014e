"""What the API server is told: when to call the webhook, and how to guard managed nodes."""

import base64
import json
from collections.abc import Iterable

from bridge.kube.kinds import Json
from bridge.model import names
from bridge.model.demand import HOSTNAME_LABEL
from bridge.model.errors import Refusal
from bridge.model.node import Node
from bridge.model.options import SLINKY_PREFIX
from bridge.settings import Settings

API_VERSION = "admissionregistration.k8s.io/v1"
PLURALS = {
    "MutatingWebhookConfiguration": "mutatingwebhookconfigurations",
    "ValidatingAdmissionPolicy": "validatingadmissionpolicies",
    "ValidatingAdmissionPolicyBinding": "validatingadmissionpolicybindings",
}
WEBHOOK_PATH = "/pods"

_WRITTEN_BY_BRIDGE = [names.STAMP, names.JOB_ID]
# The labels and annotations by which a pod names its gang and its queue.
_MEMBERSHIP = [
    names.QUEUE,
    names.GANG,
    "scheduling.x-k8s.io/pod-group",
    "scheduling.k8s.io/group-name",
    "pod-group-name",
    "kueue.x-k8s.io/pod-group-name",
]
_NAMES_PER_LIST = 300  # an expression holds 100,000 characters, and a name with its namespace 317
_MARKS = [names.STAMP, names.SPOD_STEP]


def _cel(value: object) -> str:
    """A string or a list of strings as a CEL literal."""
    return json.dumps(value, ensure_ascii=False)


def _object(kind: str, settings: Settings, **body: object) -> Json:
    metadata = {"name": settings.admission_name, "labels": {"app.kubernetes.io/managed-by": "sbridge"}}
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, **body}


def _rule(operations: list[str], *resources: str) -> Json:
    return {"apiGroups": [""], "apiVersions": ["v1"], "operations": operations, "resources": resources}


def _named(**expressions: str) -> list[Json]:
    return [{"name": name, "expression": " ".join(text.split())} for name, text in expressions.items()]


def webhook_address(settings: Settings) -> Json:
    if settings.admission_service and not settings.admission_url:
        namespace, _, rest = settings.admission_service.partition("/")
        name, _, port = rest.partition(":")
        service = {"namespace": namespace, "name": name, "port": int(port or 443), "path": WEBHOOK_PATH}
        return {"service": service}
    if settings.admission_url and not settings.admission_service:
        return {"url": settings.admission_url.rstrip("/") + WEBHOOK_PATH}
    raise Refusal("with a certificate, set either SBRIDGE_ADMISSION_URL or SBRIDGE_ADMISSION_SERVICE")


def webhook_configuration(settings: Settings, authority: bytes, granted: Iterable[tuple[str, str]]) -> Json:
    """A pod that names the bridge and only a queue that `granted` pairs with its namespace needs no call."""
    named = f"object.spec.schedulerName in {_cel(settings.scheduler_names)}"
    annotations = "object.metadata.?annotations.orValue({})"
    option = f"key.startsWith({_cel(names.PREFIX)}) && !(key in {_cel(_WRITTEN_BY_BRIDGE)})"
    annotated = f"{annotations}.exists(key, {option})"
    pairs = sorted(map("/".join, granted))[:_NAMES_PER_LIST]
    unchecked = f"""{annotations}.exists(key, key == {_cel(names.QUEUE)}
        ? !(request.namespace + '/' + object.metadata.annotations[key] in {_cel(pairs)})
        : key.startsWith({_cel(SLINKY_PREFIX)}) || ({option}))"""

    def webhook(name: str, ours: str, on_failure: str) -> Json:
        return {
            "name": f"{name}.pods.{names.GROUP}",
            "clientConfig": webhook_address(settings) | {"caBundle": base64.b64encode(authority).decode()},
            "rules": [_rule(["CREATE"], "pods")],
            "matchConditions": _named(unbound="!has(object.spec.nodeName)", ours=ours),
            "failurePolicy": on_failure,
            "timeoutSeconds": 5,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }

    # While the bridge is down, a pod that names it can wait for it; any other would go to the wrong
    # scheduler. In this order, no pod is sent to both.
    webhooks = [
        webhook("named", f"{named} && {unchecked}", "Ignore"),
        webhook("annotated", f"!({named}) && {annotated}", "Fail"),
    ]
    return _object("MutatingWebhookConfiguration", settings, webhooks=webhooks)


def _may(verb: str, group: str, resource: str, subresource: str) -> str:
    """Whether the caller has a right in every namespace, which no tenant has."""
    path = f"group('{group}').resource('{resource}').subresource('{subresource}')"
    return f"authorizer.{path}.check('{verb}').allowed()"


def _tolerates(pod: str) -> str:
    return f"""{pod}.spec.?tolerations.orValue([]).exists(t,
        t.?key.orValue('') in ['', {_cel(names.MANAGED)}] && t.?effect.orValue('') in ['', 'NoSchedule'])"""


def _unchanged(keys: list[str], *parts: str) -> str:
    same = " && ".join(f"object.metadata.?{part}[?k] == oldObject.metadata.?{part}[?k]" for part in parts)
    return f"{_cel(keys)}.all(k, {same})"


def _lists(prefix: str, values: Iterable[str]) -> dict[str, str]:
    ordered = sorted(set(values))
    starts = range(0, len(ordered), _NAMES_PER_LIST)
    return {f"{prefix}{start}": _cel(ordered[start : start + _NAMES_PER_LIST]) for start in starts}


def _within(value: str, lists: Iterable[str]) -> str:
    return "(" + (" || ".join(f"{value} in variables.{name}" for name in lists) or "false") + ")"


def _variables(settings: Settings, managed: list[Node]) -> list[Json]:
    # A policy cannot look a node up, so it carries their names.
    nodes = _lists("nodes", (node.name for node in managed))
    hosts = _lists("hosts", (node.labels.get(HOSTNAME_LABEL, node.name) for node in managed))
    spellings = sorted({"true", *(node.labels[names.MANAGED] for node in managed)})
    return _named(
        **nodes,
        **hosts,
        binding="request.kind.kind == 'Binding'",
        pod="dyn(object)",  # else the type checker warns that a Binding has no spec
        creating="request.operation == 'CREATE'",
        node="(variables.binding ? dyn(object).target.?name : variables.pod.spec.?nodeName).orValue('')",
        managed=_within("variables.node", nodes),
        host=f"variables.pod.spec.?nodeSelector[?{_cel(HOSTNAME_LABEL)}].orValue('')",
        terms="""variables.pod.spec.?affinity.?nodeAffinity
            .?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])""",
        keptOff=f"""(variables.host != '' && !{_within("variables.host", hosts)})
            || (size(variables.terms) > 0 && variables.terms.all(term,
                term.?matchExpressions.orValue([]).exists(e, e.key == {_cel(names.MANAGED)}
                    && (e.operator == 'DoesNotExist'
                        || (e.operator == 'NotIn' && {_cel(spellings)}.all(v, v in e.values))))))""",
        # Anyone can write an owner or the mirror annotation, so the caller must be able to be that owner.
        system=f"""request.namespace in {_cel(settings.admission_exempt_namespaces)}
            || (object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'DaemonSet')
                && {_may("update", "apps", "daemonsets", "status")})
            || (object.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue()
                && ('system:nodes' in request.userInfo.groups || {_may("patch", "", "nodes", "status")}))""",
        stamped=f"!variables.creating && oldObject.metadata.?annotations[?{_cel(names.STAMP)}].hasValue()",
    )


def _validations(settings: Settings) -> list[Json]:
    use_a_queue = f"to run there, remove it and set the annotation {names.QUEUE}"
    rules = {
        f"spec.nodeName names a node that Slurm schedules; {use_a_queue}": """
            variables.binding || !variables.creating || !variables.managed || variables.system""",
        "Slurm schedules this node, so only the bridge binds pods to it": f"""
            !variables.binding || !variables.managed || {_may("create", "", "pods", "binding")}""",
        f"a toleration covers the taint {names.MANAGED} of the nodes that Slurm schedules; {use_a_queue}; "
        f"to run elsewhere, narrow it, or require the node affinity '{names.MANAGED} DoesNotExist'": f"""
            variables.binding || variables.node != '' || !{_tolerates("variables.pod")}
            || variables.pod.spec.schedulerName in {_cel(settings.scheduler_names)}
            || (!variables.creating && {_tolerates("dyn(oldObject)")})
            || variables.keptOff || variables.system""",
        **{
            f"only the bridge writes the annotation {mark}": f"""variables.creating
                ? !object.metadata.?annotations[?{_cel(mark)}].hasValue()
                : {_unchanged([mark], "annotations")}"""
            for mark in _MARKS
        },
        "a pod that has a Slurm allocation cannot change its gang, its queue or its job id": f"""
            !variables.stamped || {_unchanged([*_MEMBERSHIP, names.JOB_ID], "labels", "annotations")}""",
        "a pod that has a Slurm allocation cannot be resized": """
            !variables.stamped || request.?subResource.orValue('') != 'resize'""",
    }
    return [
        {"expression": " ".join(rule.split()), "message": message, "reason": "Forbidden"}
        for message, rule in rules.items()
    ]


def _is_plain() -> str:
    """The commonest writes, which break no rule above. Evaluating the rules copies the pod three times."""
    return f"""request.operation == 'CREATE'
        ? request.kind.kind == 'Pod' && !has(dyn(object).spec.nodeName) && !{_tolerates("dyn(object)")}
            && !{_cel(_MARKS)}.exists(mark, object.metadata.?annotations[?mark].hasValue())
        : request.?subResource.orValue('') == 'status'
            && object.metadata.?labels == oldObject.metadata.?labels
            && object.metadata.?annotations == oldObject.metadata.?annotations"""


def guard(settings: Settings, bridge_user: str, nodes: Iterable[Node]) -> list[Json]:
    """A policy, and its binding, that keep tenants from getting round Slurm. It needs no running bridge."""
    rules = [
        _rule(["CREATE"], "pods", "pods/binding", "bindings"),
        _rule(["UPDATE"], "pods", "pods/status", "pods/resize"),  # a status update can change metadata
    ]
    policy = {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": rules},
        "matchConditions": _named(
            others=f"request.userInfo.username != {_cel(bridge_user)}", unusual=f"!({_is_plain()})"
        ),
        "variables": _variables(settings, [node for node in nodes if node.managed]),
        "validations": _validations(settings),
    }
    binding = {"policyName": settings.admission_name, "validationActions": ["Deny"]}
    return [
        _object("ValidatingAdmissionPolicy", settings, spec=policy),
        _object("ValidatingAdmissionPolicyBinding", settings, spec=binding),
    ]
