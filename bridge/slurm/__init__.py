"""Everything that talks to Slurm."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bridge.model.errors import Refusal

if TYPE_CHECKING:
    from bridge.settings import Settings
    from bridge.slurm.api import Observer, Slurm


def connect(settings: Settings, observer: Observer | None = None) -> Slurm:
    """A client that does no I/O until its first call. `observer` hears of each request that it makes."""
    # Imported late, so that naming the interface does not load an HTTP client.
    from bridge.slurm import direct
    from bridge.slurm.client import Client
    from bridge.slurm.rest import Rest
    from bridge.slurm.tokens import tokens_for

    tokens = tokens_for(settings)
    if settings.slurm_url.lower() == direct.URL:
        return Client(settings, direct.Direct(settings, tokens), tokens, observer)
    if tokens is None:
        raise Refusal("set SBRIDGE_SLURM_JWT_KEY_FILE or SBRIDGE_SLURM_TOKEN_FILE")
    return Client(settings, Rest(settings, tokens), tokens, observer)
