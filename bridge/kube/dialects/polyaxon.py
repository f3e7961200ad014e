"""Polyaxon runs. Their pods belong to a Job or to a Kubeflow or Ray kind, which gives the gang."""

from bridge.kube.dialects.base import Stated
from bridge.kube.dialects.lineage import Lineage

PROJECT = "operation.polyaxon.com/project"
NAME = "operation.polyaxon.com/name"


def options(lineage: Lineage) -> Stated:
    """The run's own name, since its objects are named after a UUID."""
    project, name = lineage.annotation(PROJECT), lineage.annotation(NAME)
    return {"job-name": " ".join(f"{project}/{name}".split())[:200] if project and name else None}
