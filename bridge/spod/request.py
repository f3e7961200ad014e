"""What spod asks for. It is all the caller's word."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from bridge.model.errors import Refusal

MAX_REQUEST = 2**20  # bytes
MAX_TEMPLATE = 2**16  # characters
MAX_TASKS = 4096

Count = Annotated[int, Field(ge=1, le=MAX_TASKS)]


class Mount(BaseModel):
    source: str
    target: str
    read_only: bool = False


class StepRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    template: str | None = Field(None, max_length=MAX_TEMPLATE)
    image: str | None = None
    command: tuple[str, ...] = ()
    env: dict[str, str] = {}
    mounts: tuple[Mount, ...] = ()
    chdir: str | None = None

    ntasks: Count | None = None
    nodes: Count | None = None
    ntasks_per_node: Count | None = None
    job_tasks: tuple[Annotated[int, Field(ge=0, le=2**16)], ...] = ()  # the job's own, on each of its nodes
    cpus_per_task: int | None = Field(None, ge=1, lt=2**16)
    mem_per_task: int | None = Field(None, ge=1, lt=2**31)  # MiB
    gpus_per_task: int | None = Field(None, ge=0, lt=2**16)
    rendezvous: bool = True

    queue: str | None = None
    qos: str | None = None
    time: str | None = None


def read_request(body: bytes) -> StepRequest:
    try:
        return StepRequest.model_validate_json(body)
    except ValidationError as failure:
        error = failure.errors()[0]
        where = ".".join(map(str, error["loc"])).replace("_", "-") or "the request"
        raise Refusal(f"{where}: {error['msg']}") from None
