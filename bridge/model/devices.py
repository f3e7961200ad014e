"""Devices that pods claim through DRA, and which of them an allocation stands for."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bridge.model.job import Allotment
from bridge.model.resources import gres_for


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str


@dataclass(frozen=True, slots=True)
class Device:
    id: DeviceId
    resource: str  # what it counts as, by its class
    index: int | None = None  # its number on the node, which is Slurm's GRES index
    model: str | None = None


class DeviceRequest(NamedTuple):
    name: str
    resource: str
    amount: int


@dataclass(frozen=True, slots=True)
class Claim:
    """A waiting pod's ResourceClaim."""

    name: str
    requests: tuple[DeviceRequest, ...]
    allocated: bool = False  # by an attempt that never got as far as binding the pod


def choose(
    request: DeviceRequest,
    published: Sequence[Device],
    allotments: Sequence[Allotment],
    taken: Collection[DeviceId],
    *,
    must_be_exact: bool,
) -> list[DeviceId] | None:
    """Free devices for a request: too few while some are held, and None if there never will be enough."""
    suitable = [device for device in published if device.resource == request.resource]
    gres = gres_for(request.resource) or ""
    indexes = {
        index
        for allotment in allotments
        for name, numbers in allotment.devices
        if name == gres or name.startswith(gres + ":")
        for index in numbers
    }
    chosen = [device for device in suitable if device.index in indexes]
    is_exact = bool(indexes) and len(chosen) == len(indexes) and ":" not in request.resource
    if not is_exact and (must_be_exact or len(suitable) < request.amount):
        return None
    return [device.id for device in (chosen if is_exact else suitable) if device.id not in taken][
        : request.amount
    ]
