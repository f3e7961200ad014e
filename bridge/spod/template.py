"""The pod that a caller may describe. A field that is not listed here is refused."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Literal

import yaml
from pydantic import ConfigDict, Field, ValidationError

from bridge.model.errors import Refusal
from bridge.model.resources import WHOLE_GPUS
from bridge.model.schema import Resource
from bridge.model.spod import SpodSpec
from bridge.spod.request import StepRequest

_MOST_ALIASES = 32  # each may stand for the whole template
# NVIDIA's runtime gives a container whatever devices this names.
VISIBLE_DEVICES = "NVIDIA_VISIBLE_DEVICES"


class _AsWritten(yaml.SafeLoader):
    """Leaves it to each field to read its value. YAML would make 1.1 of `1.10`, and false of `no`."""


for _tag in ("bool", "int", "float", "timestamp"):
    _AsWritten.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


class Listed(Resource):
    model_config = ConfigDict(extra="forbid", populate_by_name=False, frozen=False)


class Named(Listed):
    name: str


class Source(Named):
    optional: bool | None = None


class KeyRef(Source):
    key: str


class FieldRef(Listed):
    field_path: str


class ValueFrom(Listed):
    secret_key_ref: KeyRef | None = None
    config_map_key_ref: KeyRef | None = None
    field_ref: FieldRef | None = None


class Variable(Named):
    value: str | None = None
    value_from: ValueFrom | None = None


class EnvFrom(Listed):
    prefix: str | None = None
    secret_ref: Source | None = None
    config_map_ref: Source | None = None


class VolumeMount(Named):
    # No subPath: the kubelet would follow it, and create it, as root.
    mount_path: str
    read_only: bool | None = None


class Port(Listed):
    container_port: int
    name: str | None = None
    protocol: str | None = None


class Resources(Listed):
    requests: dict[str, str] = Field(default_factory=dict)
    limits: dict[str, str] = Field(default_factory=dict)


class Container(Listed):
    name: str = "main"
    image: str | None = None
    image_pull_policy: str | None = None
    command: tuple[str, ...] | None = None
    args: tuple[str, ...] | None = None
    working_dir: str | None = None
    env: tuple[Variable, ...] = ()
    env_from: tuple[EnvFrom, ...] = ()
    ports: tuple[Port, ...] = ()
    volume_mounts: tuple[VolumeMount, ...] = ()
    resources: Resources = Field(default_factory=Resources)


class EmptyDir(Listed):
    medium: Literal["", "Memory"] | None = None
    size_limit: str | None = None


class HostPath(Listed):
    path: str
    type: Literal["Directory", "File"] = "Directory"


class Claim(Listed):
    claim_name: str
    read_only: bool | None = None


class SecretVolume(Listed):
    secret_name: str
    optional: bool | None = None


class Volume(Named):
    empty_dir: EmptyDir | None = None
    host_path: HostPath | None = None
    persistent_volume_claim: Claim | None = None
    secret: SecretVolume | None = None
    config_map: Source | None = None


class Toleration(Listed):
    key: str = Field(min_length=1)
    operator: str | None = None
    value: str | None = None
    effect: str | None = None


class Spec(Listed):
    containers: tuple[Container, ...] = Field(min_length=1, max_length=1)
    init_containers: tuple[Container, ...] = Field((), max_length=8)
    volumes: tuple[Volume, ...] = ()
    image_pull_secrets: tuple[Named, ...] = ()
    node_selector: dict[str, str] | None = None
    tolerations: tuple[Toleration, ...] = ()
    restart_policy: Literal["Never"] = "Never"
    termination_grace_period_seconds: int = Field(30, ge=1)
    active_deadline_seconds: int | None = None

    @property
    def every_container(self) -> tuple[Container, ...]:
        return *self.init_containers, *self.containers

    @property
    def shares_storage(self) -> bool:
        return any(volume.host_path or volume.persistent_volume_claim for volume in self.volumes)


class Metadata(Listed):
    name: str | None = None  # the bridge names each pod
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)


class Template(Listed):
    api_version: Literal["v1"] = "v1"
    kind: Literal["Pod"] = "Pod"
    metadata: Metadata = Field(default_factory=Metadata)
    spec: Spec


def literal(text: str) -> str:
    """str in which the kubelet expands no `$(NAME)`."""
    return text.replace("$", "$$")


def template_of(request: StepRequest, allowed: SpodSpec) -> Template:
    """The request's template with its options laid over it, if the queue allows all that it uses."""
    template = _parse(request.template or "spec: {containers: [{}]}")
    spec, main = template.spec, template.spec.containers[0]
    main.image = request.image or main.image
    main.working_dir = request.chdir or main.working_dir
    if request.command:
        main.command, main.args = tuple(map(literal, request.command)), None
    main.env += tuple(Variable(name=name, value=literal(value)) for name, value in request.env.items())
    for number, mount in enumerate(request.mounts):
        name = f"spod-mount-{number}"
        spec.volumes += (Volume.model_validate({"name": name, "hostPath": {"path": mount.source}}),)
        placed = {"name": name, "mountPath": mount.target, "readOnly": mount.read_only}
        main.volume_mounts += (VolumeMount.model_validate(placed),)
    for container in spec.every_container:
        _check_container(container)
    for what, name, listed in _uses(template, allowed):
        if name not in listed:
            choices = f"it lists {', '.join(listed)}" if listed else "it lists none"
            raise Refusal(f"the queue's spod section does not list the {what} {name}; {choices}")
    _keep_read_only(spec, allowed)
    return template


def _parse(text: str) -> Template:
    try:
        if sum(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text)) > _MOST_ALIASES:
            raise Refusal(f"it has more than {_MOST_ALIASES} aliases")
        documents = [document for document in yaml.load_all(text, _AsWritten) if document is not None]
    except yaml.MarkedYAMLError as error:
        line = f" in line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise Refusal(f"the template is not YAML{line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise Refusal(f"the template cannot be read: {error}") from None
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise Refusal("the template must be one Pod")
    try:
        return Template.model_validate(documents[0])
    except ValidationError as failure:
        problem = failure.errors()[0]
        cause = "spod does not allow this field" if problem["type"] == "extra_forbidden" else problem["msg"]
        raise Refusal(f"the template's {'.'.join(map(str, problem['loc']))}: {cause}") from None


def _check_container(container: Container) -> None:
    if not container.image:
        raise Refusal(f"container {container.name} has no image; give --image")
    if any(variable.name == VISIBLE_DEVICES for variable in container.env):
        raise Refusal(f"{VISIBLE_DEVICES} cannot be set; ask for GPUs with --gpus-per-task")
    for resource in (*container.resources.requests, *container.resources.limits):
        if resource not in ("cpu", "memory", *WHOLE_GPUS):
            raise Refusal(f"the template asks for {resource}, which is not part of a Slurm allocation")


def _uses(template: Template, allowed: SpodSpec) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    """Each thing outside the pod that it names, and the names that the queue lists for such things."""
    spec = template.spec
    for key in (*template.metadata.labels, *template.metadata.annotations):
        yield "metadata key", key, allowed.metadata_keys
    secrets: list[Named | None] = [*spec.image_pull_secrets]
    config_maps: list[Named | None] = [volume.config_map for volume in spec.volumes]
    for container in spec.every_container:
        sources = [variable.value_from for variable in container.env if variable.value_from]
        secrets += [s.secret_key_ref for s in sources] + [s.secret_ref for s in container.env_from]
        config_maps += [s.config_map_key_ref for s in sources] + [
            s.config_map_ref for s in container.env_from
        ]
    yield from (("secret", secret.name, allowed.secrets) for secret in secrets if secret)
    yield from (("config map", each.name, allowed.config_maps) for each in config_maps if each)
    for volume in spec.volumes:
        if volume.secret:
            yield "secret", volume.secret.secret_name, allowed.secrets
        if volume.persistent_volume_claim:
            yield "volume claim", volume.persistent_volume_claim.claim_name, allowed.volume_claims
        if volume.host_path:
            # Never a path below a listed one: its user could make it a link to anywhere.
            yield "host path", _tidy(volume.host_path.path), tuple(_tidy(p.path) for p in allowed.host_paths)


def _keep_read_only(spec: Spec, allowed: SpodSpec) -> None:
    paths = {_tidy(listed.path) for listed in allowed.host_paths if listed.read_only}
    volumes = {v.name for v in spec.volumes if v.host_path and _tidy(v.host_path.path) in paths}
    for container in spec.every_container:
        for mount in container.volume_mounts:
            mount.read_only = mount.read_only or mount.name in volumes


def _tidy(path: str) -> str:
    return str(PurePosixPath(path))
