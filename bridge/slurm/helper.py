"""A child process that runs Slurm's C library, which may block, exit or crash, away from the bridge.

It speaks lines of JSON. Its program travels on the command line, so the Python that runs it may be
in another root or container and needs nothing of the bridge's installed.
"""

import asyncio
import shlex
import sys
from collections import deque
from contextlib import suppress
from importlib.resources import files

import orjson

from bridge.model.errors import Refusal, Unavailable
from bridge.settings import Settings
from bridge.slurm.transport import Json

_LONGEST_REPLY = 1 << 30


class Helper:
    def __init__(self, settings: Settings, program: str) -> None:
        try:
            self._python = shlex.split(settings.slurm_helper_python or "") or [sys.executable]
        except ValueError as error:
            raise Refusal(f"SBRIDGE_SLURM_HELPER_PYTHON: {error}") from None
        self._program = program
        self._process: asyncio.subprocess.Process | None = None
        self._listener: asyncio.Task[None] | None = None
        self._complaints: deque[str] = deque(maxlen=3)
        self._setup: Json | None = None
        self._turn = asyncio.Lock()

    async def ask(self, setup: Json, question: Json) -> bytes:
        """`setup` is a process's first line. The library reads it once, so a change takes a new process."""
        async with self._turn:
            try:
                if self._process is None or self._process.returncode is not None or setup != self._setup:
                    await self.close()
                    await self._start(setup)
                return await self._exchange(question)
            except BaseException:
                # Its late answer would be taken for that of the next question.
                await self.close()
                raise

    async def _start(self, setup: Json) -> None:
        source = files("bridge.slurm").joinpath("helpers", self._program).read_text()
        pipe = asyncio.subprocess.PIPE
        try:
            self._process = await asyncio.create_subprocess_exec(
                *self._python, "-c", source, stdin=pipe, stdout=pipe, stderr=pipe, limit=_LONGEST_REPLY
            )
        except OSError as error:
            raise Unavailable(f"cannot start {self._python[0]}: {error.strerror}") from None
        assert self._process.stderr
        self._listener = asyncio.create_task(self._listen(self._process.stderr))
        self._setup = setup
        await self._exchange(setup)

    async def _listen(self, stderr: asyncio.StreamReader) -> None:
        async for line in stderr:
            self._complaints.append(line.decode(errors="replace").strip())

    async def _exchange(self, message: Json) -> bytes:
        assert self._process and self._process.stdin and self._process.stdout and self._listener
        self._complaints.clear()
        with suppress(RuntimeError):  # uvloop's word for a pipe that is closed
            self._process.stdin.write(orjson.dumps(message) + b"\n")
        answer = await self._process.stdout.readline()
        if not answer.endswith(b"\n"):
            await asyncio.wait([self._listener], timeout=1)
            raise Unavailable("; ".join(self._complaints) or "the helper process for Slurm's library ended")
        return answer

    async def close(self) -> None:
        process, listener, self._process = self._process, self._listener, None
        if process and process.stdin and listener:
            process.stdin.close()  # this also ends a Python that a wrapper command has forked
            listener.cancel()
            with suppress(ProcessLookupError):
                process.kill()
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), 1)
