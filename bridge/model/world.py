"""All that the decision knows beyond one gang and its jobs."""

from dataclasses import dataclass

from bridge.model.room import Room
from bridge.model.site import Site


@dataclass(frozen=True, slots=True)
class World:
    now: float
    cluster: str
    site: Site
    room: Room
    dead_node_wait: int = 300
    slurm_error: str | None = None  # set while Slurm's answers are missing or old
