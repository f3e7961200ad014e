"""Ends external jobs with an exit code, which only libslurm can do."""

import asyncio
import time
from contextlib import suppress

import orjson
import structlog

from bridge.fence import check_fence
from bridge.model.errors import BridgeError, Unavailable
from bridge.settings import Settings
from bridge.slurm import transport
from bridge.slurm.controller import Controller
from bridge.slurm.failures import JOB_OVER, failure
from bridge.slurm.helper import Helper
from bridge.slurm.tokens import Tokens

log = structlog.get_logger()
CANCELLED = 0xFFFFFFFE  # in place of a wait status
RETRY_AFTER = 30  # seconds


class Libslurm:
    def __init__(self, settings: Settings, controller: Controller, tokens: Tokens | None) -> None:
        self._settings, self._controller, self._tokens = settings, controller, tokens
        self._helper = Helper(settings, "complete.py")
        self._turn = asyncio.Lock()
        self._problem: str | None = None
        self._recovery: asyncio.Task[None] | None = None

    async def complete(self, job_id: int, status: int) -> bool:
        """False if the library is of no use here."""
        return await self._try({"job": job_id, "status": status}) is None

    async def problem(self) -> str | None:
        return await self._try({})

    async def _try(self, question: transport.Json) -> str | None:
        try:
            async with asyncio.timeout(3 * self._settings.slurm_timeout):
                await self._turn.acquire()
        except TimeoutError:
            raise Unavailable("Slurm is slow to end jobs") from None
        try:
            check_fence()
            if self._problem:
                return self._problem
            for _ in range(2):
                try:
                    await self._ask(question)
                    return None
                except BridgeError as error:
                    cause = str(error)
                # This raises if Slurm is what fails: an outage must not cost a job its outcome.
                await self._controller.calls.send(transport.STATES)
            log.warning("external jobs will show as CANCELLED in sacct", cause=cause)
            self._problem, self._recovery = cause, asyncio.create_task(self._recover())
            return cause
        finally:
            self._turn.release()

    async def _recover(self) -> None:
        """In the background, because a blocked route would hold up every release for the whole time limit."""
        while self._problem:
            await asyncio.sleep(RETRY_AFTER)
            with suppress(BridgeError):
                await self._ask({})
                self._problem = None

    async def _ask(self, question: transport.Json) -> None:
        ping = await self._controller.ping()
        named = self._settings.slurm_controller
        host, _, port = (named or "").partition(":")
        setup = {
            "token": self._tokens and self._tokens.current(),
            "api": await self._controller.calls.version(),
            "prefer_site_conf": not named,
            "conf": [
                f"ClusterName={ping.meta.slurm.cluster}",
                *(f"SlurmctldHost={name}" for name in ([host] if host else [p.hostname for p in ping.pings])),
                f"SlurmctldPort={port or 6817}",
            ],
        }
        started = time.monotonic()
        try:
            async with asyncio.timeout(self._settings.slurm_timeout):
                answer = orjson.loads(await self._helper.ask(setup, question))
        except TimeoutError:
            raise Unavailable("libslurm got no answer from slurmctld") from None
        failed = answer["number"] and answer["number"] not in JOB_OVER
        error = failure(answer["number"], f"{answer['text']} (libslurm)") if failed else None
        self._controller.calls.report("complete", started, error)
        if error:
            raise error

    async def close(self) -> None:
        if self._recovery:
            self._recovery.cancel()
            await asyncio.wait([self._recovery])
        await self._helper.close()
