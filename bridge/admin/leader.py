"""Whether the service is at work, as its Lease shows."""

import time

from bridge.kube.client import ApiError, Kube
from bridge.kube.lease import DURATION, LEASES
from bridge.kube.pods import timestamp
from bridge.settings import Settings


async def leader(kube: Kube, settings: Settings) -> str | None:
    """The replica that leads. None if there is none, or the caller may not know."""
    # An admin's shell rarely has the setting that the chart gives the service.
    namespace = settings.lease_namespace if "lease_namespace" in settings.model_fields_set else None
    try:
        named = {"fieldSelector": f"metadata.name={settings.lease_name}"}
        if namespace:
            leases = [await kube.get(LEASES.path(namespace, settings.lease_name)) or {}]
        else:
            leases = (await kube.call("GET", LEASES.path(), params=named))["items"]
    except ApiError:
        return None
    for spec in (lease.get("spec", {}) for lease in leases):
        if spec.get("holderIdentity") and time.time() < timestamp(spec["renewTime"]) + DURATION:
            return str(spec["holderIdentity"])
    return None
