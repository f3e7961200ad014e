"""The options that a gang sets through annotations."""

import difflib
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from bridge.model import names, units
from bridge.model.errors import Refusal
from bridge.model.group import MAX_GANG

MAX_VALUE_LENGTH = 1024
UNLIMITED = 2**32 - 1  # Slurm's own number for it
SLINKY_PREFIX = "slurmjob.slinky.slurm.net/"

# Slinky slurm-bridge's annotations that mean one of our options.
SLINKY_OPTIONS = {
    "account": "account",
    "constraints": "constraint",
    "exclusive": "exclusive",
    "job-name": "job-name",
    "licenses": "licenses",
    "partition": "partition",
    "qos": "qos",
    "reservation": "reservation",
    "timelimit": "time-limit",
    "user-id": "user",
    "wckey": "wckey",
}


def minutes(text: str) -> int:
    if text.lower() in ("unlimited", "infinite"):
        return UNLIMITED
    limit = math.ceil(units.seconds(text) / 60)
    if limit > 10 * 365 * 24 * 60:
        raise Refusal(f"{text!r} is more than ten years; say unlimited")
    return limit or UNLIMITED  # as in sbatch, 0 means no limit


Lower = Annotated[str, BeforeValidator(str.lower), Field(pattern=r"^[a-z0-9_][a-z0-9_.@-]*$")]
Word = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.@-]*$")]
Line = Annotated[str, Field(pattern=r"^[^\x00-\x1f\x7f]+$")]


class Options(BaseModel):
    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"), frozen=True, use_attribute_docstrings=True
    )

    queue: Lower | None = None
    """The SlurmQueue. It may be left out where the namespace can use only one."""
    group: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=253)] | None = None
    """The name of a gang that has no PodGroup."""
    group_size: int | None = Field(None, ge=1, le=MAX_GANG)
    """How many pods that gang needs."""
    qos: Lower | None = None
    """The QoS, from the queue's `allowedQos`."""
    time_limit: Annotated[int, BeforeValidator(minutes)] | None = None
    """`90m`, `2h`, or Slurm's spellings. By default `activeDeadlineSeconds`, else the queue's."""
    reservation: Line | None = None
    """As `sbatch --reservation`."""
    constraint: Line | None = None
    """As `sbatch --constraint`."""
    licenses: Line | None = None
    """As `sbatch --licenses`."""
    exclusive: bool = False
    """Take, and pay for, whole nodes."""
    nice: int | None = Field(None, ge=0, le=2147483645)
    """As `sbatch --nice`. It can only lower the priority."""
    job_name: Annotated[Line, Field(max_length=200)] | None = None
    """The job's name. By default the namespace and the gang."""
    wckey: Word | None = None
    """As `sbatch --wckey`."""
    switches: int | None = Field(None, ge=1, le=MAX_GANG)
    """The most leaf switches to spread over, as `sbatch --switches`."""
    switch_wait: Annotated[int, BeforeValidator(units.seconds), Field(lt=2**31)] | None = None
    """How long to wait for so few switches."""
    segment: int | None = Field(None, ge=1, le=MAX_GANG)
    """The nodes in each segment of a block topology, as `sbatch --segment`."""
    account: Lower | None = None
    """Picks among the namespace's queues. It cannot override the queue."""
    partition: Word | None = None
    """Picks among the namespace's queues. It cannot override the queue."""
    user: Word | None = None
    """Picks among the namespace's queues. It cannot override the queue."""


OPTION_NAMES = tuple(str(field.alias) for field in Options.model_fields.values())
_WRITTEN_BY_BRIDGE = (names.JOB_ID, names.STAMP)

Stated = tuple[tuple[str, str], ...]


def stated(annotations: Mapping[str, str]) -> dict[str, str]:
    """The options among some annotations, by name. Ours win over Slinky's."""
    ours, slinky = {}, {}
    for key, value in annotations.items():
        if key.startswith(names.PREFIX):
            if key not in _WRITTEN_BY_BRIDGE:
                ours[key.removeprefix(names.PREFIX)] = value
        elif key.startswith(SLINKY_PREFIX) and (name := SLINKY_OPTIONS.get(key.removeprefix(SLINKY_PREFIX))):
            slinky[name] = value
    return slinky | ours


def parse_options(options: Mapping[str, str]) -> Options:
    for name, value in options.items():
        if len(value) > MAX_VALUE_LENGTH:
            raise Refusal(f"{names.PREFIX}{name} is longer than {MAX_VALUE_LENGTH} characters")
    return _parse(tuple(options.items()))


@lru_cache(maxsize=1024)
def _parse(options: Stated) -> Options:
    values = {name: value.strip() for name, value in options}
    for name in values.keys() - OPTION_NAMES:
        near = difflib.get_close_matches(name.lower(), OPTION_NAMES, n=1)
        advice = f"did you mean {names.PREFIX}{near[0]}?" if near else f"there are {', '.join(OPTION_NAMES)}"
        raise Refusal(f"{names.PREFIX}{name} is not an option; {advice}")
    try:
        parsed = Options.model_validate({name: value for name, value in values.items() if value})
    except ValidationError as failure:
        error = failure.errors()[0]
        name = str(error["loc"][0])
        if error["type"] == "value_error":
            raise Refusal(f"{names.PREFIX}{name}: {error['ctx']['error']}") from None
        cause = "has a character that is not allowed" if "pattern" in error["type"] else error["msg"]
        raise Refusal(f"{names.PREFIX}{name}: {values[name]!r} {cause.removeprefix('Input ')}") from None
    if (parsed.group is None) != (parsed.group_size is None):
        raise Refusal(f"{names.GANG} and {names.GANG_SIZE} go together; one is missing")
    return parsed
