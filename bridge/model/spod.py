"""A queue's `spod` section: what the pods of batch jobs may use."""

from pydantic import Field

from bridge.model.schema import Resource


class HostPath(Resource):
    path: str = Field(pattern=r"^/", max_length=4096)
    """A directory of the node. Pods mount exactly this path, and nothing below it by itself."""
    read_only: bool = False
    """Pods may only read it."""


class SpodSpec(Resource):
    namespace: str = Field(pattern=r"^[a-z0-9]([a-z0-9-]*[a-z0-9])?$", max_length=63)
    """Where the pods are created. Keep tenants out of it."""
    host_paths: tuple[HostPath, ...] = ()
    """The host paths that pods may mount."""
    volume_claims: tuple[str, ...] = ()
    """The PersistentVolumeClaims that pods may mount."""
    secrets: tuple[str, ...] = ()
    """The Secrets that pods may read, or pull images with."""
    config_maps: tuple[str, ...] = ()
    """The ConfigMaps that pods may read."""
    metadata_keys: tuple[str, ...] = ("app",)
    """The labels and annotations that a template may set."""
    trust_image_groups: bool = False
    """Allow host paths and claims on nodes whose runtime adds the groups in the image's /etc/group."""


def gang_prefix(uid: int | None) -> str:
    """Starts the name of each gang of `spod --queue`, so that a job's tag says whose job it must be."""
    return f"spod-{uid}-"
