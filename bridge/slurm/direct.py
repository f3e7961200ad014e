"""The transport for sites with no slurmrestd: pyslurm, in helper processes."""

import orjson

from bridge.model.errors import Refusal
from bridge.settings import Settings
from bridge.slurm.failures import failure
from bridge.slurm.helper import Helper
from bridge.slurm.tokens import Tokens
from bridge.slurm.transport import Endpoint, Json, Lane

URL = "pyslurm://"


class Direct:
    def __init__(self, settings: Settings, tokens: Tokens | None) -> None:
        self._tokens = tokens
        self._helpers = {lane: Helper(settings, "with_pyslurm.py") for lane in Lane}

    async def version(self) -> int:
        return 42  # nothing of external jobs or dynamic nodes

    async def send(self, endpoint: Endpoint, subject: str, body: Json | None, user: str | None) -> bytearray:
        setup = {"token": self._tokens and self._tokens.current()}
        question = {"name": endpoint.name, "subject": subject, "body": body, "user": user}
        answer = await self._helpers[endpoint.lane].ask(setup, question)
        if not answer.startswith(b'{"failure"'):
            return bytearray(answer)
        number, text = orjson.loads(answer)["failure"]
        if number is None:
            raise Refusal(text)
        raise failure(number, text, submitting=endpoint.lane is Lane.SUBMIT)

    async def close(self) -> None:
        for helper in self._helpers.values():
            await helper.close()
