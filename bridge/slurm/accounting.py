"""Reading a period from Slurm's accounting, a piece at a time, since it has no paging."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import replace

from msgspec import Struct

from bridge.model.accounts import Run
from bridge.slurm import replies, wire
from bridge.slurm.controller import Controller
from bridge.slurm.failures import TooLarge
from bridge.slurm.transport import Endpoint, Lane

_RUNS = Endpoint("runs", Lane.ACCOUNTING, "GET", "jobs/?show_duplicates=true&skip_steps=true", patience=6)
# Asking by final state selects on the end time alone, so no row comes twice and none that only waits.
_ENDED = (
    "COMPLETED,CANCELLED,FAILED,TIMEOUT,NODE_FAIL,PREEMPTED,BOOT_FAIL,DEADLINE,OUT_OF_MEMORY,"
    "REQUEUED,RESIZING,REVOKED"
)
_ROWS_PER_PIECE = 1000
_PIECES_AT_ONCE = 2  # nearly all the time is slurmrestd's, which gives each request one thread
_LOOKUPS_PER_PIECE = 100
_MOST_BYTES = 16 * 2**20  # about 7,000 rows
_FIRST_WIDTH = 600
_WIDEST = 3 * 3600  # slurmrestd builds a whole reply in memory, even one that is then not read
_MOST_EMPTY_PIECES = 400


class _Tres(Struct):
    type: str
    count: int
    name: str = ""


class _Row(wire.AccountedJob, kw_only=True):
    class Time(wire.AccountedJob.Time):
        eligible: int = 0
        elapsed: int = 0
        suspended: int = 0
        limit: wire.Number = wire.Number()

    class Tres(Struct):
        allocated: list[_Tres] = []

    time: Time
    tres: Tres
    working_directory: str = ""

    @property
    def key(self) -> tuple[int, int, int]:
        return self.job_id, self.time.submission, self.time.start


class _Rows(Struct):
    jobs: list[_Row]


class Period:
    def __init__(self, controller: Controller, since: int, until: int) -> None:
        self._controller, self._since, self._until = controller, since, until

    async def runs(self) -> AsyncIterator[tuple[list[Run], float]]:
        since, until = self._since, self._until
        # These first: a job whose end is recorded meanwhile is then seen twice, rather than never.
        rows = await self._select("RUNNING,SUSPENDED", until, until)
        rows = [row for row in rows if not 0 < row.time.end <= until]
        unfinished = {row.key for row in rows}
        for offset in range(0, len(rows), _LOOKUPS_PER_PIECE):
            piece = rows[offset : offset + _LOOKUPS_PER_PIECE]
            await asyncio.gather(*map(self._add_comments, piece))
            yield await self._runs_of(piece), 0

        async with aclosing(self._ended()) as pieces:
            async for rows, end in pieces:
                # Slurm adds a second to some windows.
                rows = [row for row in rows if row.time.end <= end and row.key not in unfinished]
                yield await self._runs_of(rows), (end + 1 - since) / (until + 1 - since)

    async def _ended(self) -> AsyncGenerator[tuple[list[_Row], int], None]:
        """Each window's rows and its end, in order. The width of the windows follows what they hold."""
        unasked, width, burst_before = self._since, _FIRST_WIDTH, 0
        widest = max(_WIDEST, (self._until - self._since) // _MOST_EMPTY_PIECES)
        asked: deque[tuple[int, int, asyncio.Task[list[_Row]]]] = deque()

        async def withdraw() -> None:
            tasks = [task for _, _, task in asked]
            asked.clear()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        try:
            while asked or unasked <= self._until:
                while len(asked) < _PIECES_AT_ONCE and unasked <= self._until:
                    end = min(unasked + width - 1, self._until)
                    call = self._select(_ENDED, unasked, end, _MOST_BYTES if end > unasked else None)
                    asked.append((unasked, end, asyncio.create_task(call)))
                    unasked = end + 1
                start, end, task = asked.popleft()
                width = end - start + 1
                try:
                    rows = await task
                except TooLarge:
                    await withdraw()
                    # Many small replies cost less than another that is too large.
                    unasked, width, burst_before = start, max(width // 32, 1), end
                    continue
                yield rows, end
                most = width if end < burst_before else min(width * 4, widest)
                width = max(min(width * _ROWS_PER_PIECE // (len(rows) + 1), most), 1)
        finally:
            await withdraw()

    async def _add_comments(self, row: _Row) -> None:
        """Accounting gets a job's comments only at its end. The bridge's jobs all start in `/`."""
        if not row.time.end and row.working_directory in ("", "/"):
            for live in await self._controller.components(row.job_id):
                if (live.job_id, live.user_name) == (row.job_id, row.user):
                    row.comment = row.Comment(live.admin_comment, live.comment)

    async def _select(self, states: str, start: int, end: int, most_bytes: int | None = None) -> list[_Row]:
        among = "&".join(f"state={state}" for state in states.split(","))  # it takes no comma here
        query = f"disable_truncate_usage_time=true&{among}&start_time={start}&end_time={end}"
        return await self._ask(query, most_bytes)

    async def _ask(self, query: str, most_bytes: int | None = None) -> list[_Row]:
        endpoint = replace(_RUNS, path=f"{_RUNS.path}&{query}", most_bytes=most_bytes)
        return (await self._controller.calls.read(endpoint, _Rows)).jobs

    async def _runs_of(self, rows: list[_Row]) -> list[Run]:
        return [
            _run_of(row, await self._seconds(row), self._since)
            for row in rows
            if row.tres.allocated
            and 0 < row.time.start < self._until
            and not row.time.start < row.time.end == self._since
        ]

    async def _seconds(self, row: _Row) -> int:
        time = row.time
        if self._since <= time.start and 0 < time.end <= self._until:
            return time.elapsed
        if time.suspended:  # only Slurm knows on which side of the edge
            query = f"step={row.job_id}&start_time={self._since}&end_time={self._until}"
            for cut in await self._ask(query):
                if (cut.job_id, cut.time.submission) == (row.job_id, time.submission):
                    return cut.time.elapsed
        return max(min(time.end or self._until, self._until) - max(time.start, self._since), 0)


def _run_of(row: _Row, seconds: int, since: int) -> Run:
    time = row.time
    return Run(
        job=replies.accounted_job_of(row),
        ending=row.state.current[-1],
        seconds=seconds,
        tres={f"{t.type}/{t.name}" if t.name else t.type: t.count for t in row.tres.allocated if t.count > 0},
        waited=max(time.start - (time.eligible or time.submission), 0) if time.start >= since else None,
        limit=time.limit.value or None,
    )
