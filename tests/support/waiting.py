"""Waiting for a condition, and watching one hold."""

import inspect
import os
import time

PATIENCE = float(os.environ.get("SBRIDGE_TEST_PATIENCE", "30"))  # seconds; less makes failures quicker
_ANY_TRUE_VALUE = object()


def eventually(probe, equals=_ANY_TRUE_VALUE, *, timeout=PATIENCE):
    """Call `probe` until it returns `equals`, or without that anything true, and return its result.

    A probe may assert, or trip over a field that is not there yet. One that asserts ends with `return True`.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.02
    while True:
        try:
            value = probe()
            if _matches(value, equals):
                return value
            cause, seen = None, repr(value)
        except (AssertionError, LookupError) as error:
            cause, seen = error, f"{type(error).__name__}: {error}"
        if time.monotonic() > deadline:
            raise AssertionError(f"not within {timeout} s: {_report(probe, equals, seen)}") from cause
        time.sleep(pause)
        pause = min(pause * 1.3, 0.25)


def consistently(probe, equals=_ANY_TRUE_VALUE, *, seconds=1):
    """Fail if `probe` stops returning `equals`, or without that anything true, within `seconds`."""
    __tracebackhide__ = True
    started = time.monotonic()
    while True:
        elapsed = time.monotonic() - started
        if not _matches(value := probe(), equals):
            raise AssertionError(
                f"stopped holding after {elapsed:.1f} s: {_report(probe, equals, repr(value))}"
            )
        if elapsed > seconds:
            return value
        time.sleep(0.05)


def _matches(value, equals):
    return bool(value) if equals is _ANY_TRUE_VALUE else value == equals


def _report(probe, equals, seen):
    try:
        source = " ".join(inspect.getsource(probe).split())[:300]
    except (OSError, TypeError):
        source = repr(probe)
    wanted = "" if equals is _ANY_TRUE_VALUE else f"\nwanted:    {equals!r}"
    return f"{source}{wanted}\nlast seen: {seen}"
