"""The result of one check."""

from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    OK = "ok"
    NOTE = "note"  # it works, and could work better; or it could not be checked
    WARNING = "warning"
    FAILED = "FAILED"


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    verdict: Verdict
    detail: str
    fix: str | None = None


def expect(
    name: str, holds: object, good: str, bad: str, fix: str, otherwise: Verdict = Verdict.FAILED
) -> Check:
    return Check(name, Verdict.OK, good) if holds else Check(name, otherwise, bad, fix)
