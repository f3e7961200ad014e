"""The ways in which a step can fail."""


class BridgeError(Exception):
    """A failure whose message is fit to show to a user."""


class Refusal(BridgeError, ValueError):
    """The request is wrong, and stays wrong until someone changes it or the configuration."""


class InvalidQueue(Refusal):
    """An admin's slip, which must cost no gang its place or its pods."""


class Unavailable(BridgeError):
    """Slurm or Kubernetes gave no usable answer. A write may or may not have happened."""
