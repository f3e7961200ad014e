"""A last check before each write, so that a leader that has lost its Lease does no harm.

The check is inherited by every task that the leader starts, and by no other.
"""

from collections.abc import Callable
from contextvars import ContextVar

from bridge.model.errors import Unavailable

may_write: ContextVar[Callable[[], bool] | None] = ContextVar("may_write", default=None)


def check_fence() -> None:
    if (allowed := may_write.get()) and not allowed():
        raise Unavailable("this replica could not renew its Lease")
