"""The answers to spod that are neither a refusal nor an outage."""

from bridge.model.errors import BridgeError


class Unproven(BridgeError):
    """The caller's token proves nothing. A new one may."""


class Forbidden(BridgeError):
    """The caller is known, and may not do this."""


class Busy(BridgeError):
    """The step fits its job, but not until other pods have stopped."""


class Missing(BridgeError):
    """The caller has no such step or task, or no longer."""
