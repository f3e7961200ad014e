"""The checks of Kubernetes: its version, the service's permissions, the CRDs and admission."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field

from bridge.admin.doctor.check import Check, Verdict, expect
from bridge.admin.leader import leader
from bridge.kube import kinds
from bridge.kube.cache import read_queue
from bridge.kube.client import ApiError, Kube
from bridge.kube.kinds import Json
from bridge.kube.nodes import read_node
from bridge.model import names
from bridge.model.errors import Refusal
from bridge.model.node import Node
from bridge.model.queue import QueueSpec
from bridge.operator import crds, permissions, policies
from bridge.operator.permissions import Permission
from bridge.settings import Settings

_OLDEST = (1, 32)
_REVIEWS = "/apis/authorization.k8s.io/v1/"
_APPLY_CRDS = "run: kubectl apply -R -f crds"


@dataclass(slots=True)
class Facts:
    """What the checks of Slurm need to know of Kubernetes."""

    queues: dict[str, QueueSpec | Refusal] = field(default_factory=dict)
    managed: dict[str, Node] = field(default_factory=dict)  # by Slurm name


async def examine(
    kube: Kube, settings: Settings, service_account: str | None, facts: Facts
) -> AsyncIterator[Check]:
    release = (await kube.call("GET", "/version"))["gitVersion"]
    recent = tuple(map(int, re.findall(r"\d+", release)[:2])) >= _OLDEST
    found = f"release {release} at {kube.configuration.host}"
    yield expect("kubernetes", recent, found, found, "upgrade to Kubernetes {}.{} or later".format(*_OLDEST))
    for definition in crds.definitions():
        yield await _crd(kube, definition)
    try:
        facts.queues = {name: read_queue(body) for name, body in await _listed(kube, kinds.QUEUES)}
    except ApiError as error:
        yield Check(
            "queues", Verdict.FAILED, f"cannot list SlurmQueues: {error}", "see the CRDs and permissions"
        )
    else:
        if not facts.queues:
            yield Check("queues", Verdict.WARNING, "there is no SlurmQueue", "create one, or no pod can run")
    yield await _permissions(kube, settings, service_account, facts)
    yield await _admission(kube, settings)
    name = await leader(kube, settings)
    idle = f"no replica holds the Lease {settings.lease_name}"
    yield expect(
        "service", name, f"{name} leads", idle, "start `sbridge serve`, or read its log", Verdict.WARNING
    )
    nodes = (read_node(body) for _, body in await _listed(kube, kinds.NODES))
    facts.managed = {node.slurm_name: node for node in nodes if node.managed}
    yield expect(
        "managed nodes",
        facts.managed,
        f"{len(facts.managed)} have the label {names.MANAGED}",
        "no node is handed to Slurm",
        f"run: kubectl label node NAME {names.MANAGED}=true",
    )


async def _listed(kube: Kube, endpoint: kinds.Endpoint) -> list[tuple[str, Json]]:
    return [
        (body["metadata"]["name"], body)
        async for page in kube.pages(endpoint.path())
        for body in page["items"]
    ]


async def _crd(kube: Kube, wanted: Json) -> Check:
    name, version = wanted["metadata"]["name"], wanted["spec"]["versions"][0]
    label = f"crd {wanted['spec']['names']['kind']}"
    try:
        found = await kube.get(f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}")
    except ApiError:  # the service itself may not read CRDs, but anyone may ask what is served
        served = await kube.get(f"/apis/{wanted['spec']['group']}/{version['name']}") or {}
        there = any(r["name"] == wanted["spec"]["names"]["plural"] for r in served.get("resources", ()))
        return expect(label, there, "installed", "not installed", _APPLY_CRDS)
    installed = (
        next((v for v in found["spec"]["versions"] if v["name"] == version["name"]), None) if found else None
    )
    if not installed:
        return Check(label, Verdict.FAILED, "not installed", _APPLY_CRDS)
    missing = sorted(
        {*_fields(version["schema"]["openAPIV3Schema"])} - {*_fields(installed["schema"]["openAPIV3Schema"])}
    )
    return expect(
        label, not missing, "installed", f"out of date: it lacks {', '.join(missing[:5])}", _APPLY_CRDS
    )


def _fields(schema: Json, prefix: str = "") -> Iterator[str]:
    for name, inner in schema.get("items", schema).get("properties", {}).items():
        yield prefix + name
        yield from _fields(inner, f"{prefix}{name}.")


async def _permissions(kube: Kube, settings: Settings, service_account: str | None, facts: Facts) -> Check:
    needed = [(permission, "") for permission in permissions.CLUSTER]
    if settings.tls_cert_file:
        needed += ((permission, "") for permission in permissions.ADMISSION)
    spod = {
        spec.spod.namespace for spec in facts.queues.values() if isinstance(spec, QueueSpec) and spec.spod
    }
    needed += ((permission, namespace) for namespace in spod for permission in permissions.SPOD_NAMESPACE)
    subject: Json = {}
    if service_account:
        namespace, _, name = service_account.partition("/")
        groups = ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}"]
        subject = {"user": f"system:serviceaccount:{namespace}:{name}", "groups": groups}
        needed += ((permission, namespace) for permission in permissions.OWN_NAMESPACE)

    async def lacks(permission: Permission, verb: str, namespace: str) -> str | None:
        resource, _, subresource = permission.resource.partition("/")
        name = settings.admission_name if permission.name == permissions.OWN_NAME else permission.name
        asked = {"group": permission.group, "resource": resource, "subresource": subresource}
        spec = subject | {"resourceAttributes": asked | {"verb": verb, "namespace": namespace, "name": name}}
        path = _REVIEWS + ("subjectaccessreviews" if subject else "selfsubjectaccessreviews")
        if (await kube.create(path, {"spec": spec}))["status"]["allowed"]:
            return None
        what = ".".join(filter(None, (permission.resource, permission.group)))
        return f"{verb} {what}{f' in {namespace}' if namespace else ''} (to {permission.reason})"

    answers = await asyncio.gather(
        *(lacks(p, verb, namespace) for p, namespace in needed for verb in p.verbs)
    )
    missing = [answer for answer in answers if answer]
    who = f"service account {service_account}" if service_account else "this identity"
    more = f", and {len(missing) - 5} more" if len(missing) > 5 else ""
    return expect(
        "permissions",
        not missing,
        f"{who} has all {len(answers)} that the service needs",
        f"{who} may not {', '.join(missing[:5])}{more}",
        "grant the rules in the chart's files/rules.yaml, as `helm upgrade` does",
    )


async def _admission(kube: Kube, settings: Settings) -> Check:
    paths = {
        kind: kinds.Endpoint(policies.API_VERSION, plural).path(name=settings.admission_name)
        for kind, plural in policies.PLURALS.items()
    }
    try:
        missing = [kind for kind, path in paths.items() if not await kube.get(path)]
    except ApiError:
        return Check(
            "admission", Verdict.NOTE, "not checked: this identity may not read it", "run as an admin"
        )
    if len(missing) == len(paths) and not settings.tls_cert_file:
        detail = "off: pods must set schedulerName, and nothing keeps tenants from going round Slurm"
        return Check(
            "admission", Verdict.WARNING, detail, "set SBRIDGE_TLS_CERT_FILE and SBRIDGE_TLS_KEY_FILE"
        )
    bad = f"{settings.admission_name} has no {' and no '.join(missing)}"
    return expect("admission", not missing, "installed", bad, "restart `sbridge serve`, which writes them")
