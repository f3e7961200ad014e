"""The bridge's CRDs, generated from their models: `python -m bridge.operator.crds DIRECTORY`."""

import sys
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from bridge.kube import kinds
from bridge.kube.kinds import Endpoint, Json
from bridge.model.queue import QueueSpec
from bridge.operator.schemas import HoldSpec, QueueStatus

_HEADER = "# Generated from the models by `make crds`. Do not edit.\n"
_INT_OR_STRING = "x-kubernetes-int-or-string"
_READY = '.status.conditions[?(@.type=="Ready")]'


class _Generator(GenerateJsonSchema):
    def nullable_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])  # in Kubernetes, an unset field is left out

    def function_after_schema(self, schema: Any) -> Json:
        # Text that a parser checks is a duration or a quantity, and YAML makes a number of a bare `90`.
        inner = self.generate_inner(schema["schema"])
        return {_INT_OR_STRING: True} if inner.get("type") == "string" else inner


def _structural(schema: Json, definitions: Json) -> Json:
    """The subset of JSON Schema that the API server takes."""
    schema = dict(schema)
    if reference := schema.pop("$ref", None):
        schema = definitions[reference.rpartition("/")[2]] | schema
    schema.pop("title", None)
    if schema.get("default") in (None, "", []):
        schema.pop("default", None)
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if exclusive in schema:
            schema |= {bound: schema[exclusive], exclusive: True}
    for nested in ("items", "additionalProperties"):
        if isinstance(schema.get(nested), dict):
            schema[nested] = _structural(schema[nested], definitions)
    if fields := schema.get("properties"):
        schema["properties"] = {name: _structural(field, definitions) for name, field in fields.items()}
    return schema


def schema_of(model: type[BaseModel]) -> Json:
    schema = model.model_json_schema(schema_generator=_Generator)
    definitions = schema.pop("$defs", {})
    return _structural(schema, definitions)


def _column(name: str, path: str, kind: str = "string", *, wide: bool = False) -> Json:
    return {"name": name, "type": kind, "jsonPath": path} | ({"priority": 1} if wide else {})


def _crd(
    endpoint: Endpoint, kind: str, scope: str, about: str, columns: list[Json], **parts: type[BaseModel]
) -> Json:
    group, _, version = endpoint.api_version.partition("/")
    schema = {
        "description": about,
        "type": "object",
        "required": ["spec"],
        "properties": {name: schema_of(model) for name, model in parts.items()},
    }
    served = {
        "name": version,
        "served": True,
        "storage": True,
        **({"subresources": {"status": {}}} if "status" in parts else {}),
        "additionalPrinterColumns": [*columns, _column("Age", ".metadata.creationTimestamp", "date")],
        "schema": {"openAPIV3Schema": schema},
    }
    names = {"kind": kind, "singular": kind.lower(), "plural": endpoint.plural, "categories": ["sbridge"]}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{endpoint.plural}.{group}"},
        "spec": {"group": group, "scope": scope, "names": names, "versions": [served]},
    }


def definitions() -> list[Json]:
    queue_columns = [
        _column("User", ".spec.user"),
        _column("Account", ".spec.account"),
        _column("Partition", ".spec.partition"),
        _column("QoS", ".spec.qos", wide=True),
        _column("Ready", f"{_READY}.status"),
        _column("Reason", f"{_READY}.reason"),
        _column("Pending", ".status.pending", "integer"),
        _column("Running", ".status.running", "integer"),
        _column("FairShare", ".status.fairShare.factor", "number", wide=True),
        _column("Message", f"{_READY}.message", wide=True),
    ]
    hold_columns = [
        _column("Kind", ".spec.workload.kind"),
        _column("Workload", ".spec.workload.name"),
        _column("Job", ".spec.jobId", "integer"),
        _column("Reason", ".spec.reason"),
    ]
    queue = "Who may run pods through Slurm, and whom Slurm charges for them."
    hold = "Keeps a workload's new pods waiting after Slurm ended its job. `sbridge resume` deletes it."
    return [
        _crd(kinds.QUEUES, "SlurmQueue", "Cluster", queue, queue_columns, spec=QueueSpec, status=QueueStatus),
        _crd(kinds.HOLDS, "SlurmHold", "Namespaced", hold, hold_columns, spec=HoldSpec),
    ]


def files() -> dict[str, str]:
    """The text of each generated file, by name."""
    return {
        f"{crd['spec']['names']['plural']}.yaml": _HEADER + yaml.safe_dump(crd, sort_keys=False, width=110)
        for crd in definitions()
    }


if __name__ == "__main__":
    for file_name, text in files().items():
        Path(sys.argv[1], file_name).write_text(text)
