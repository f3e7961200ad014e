"""Reading a period from Slurm's accounting, a piece at a time, since it has no paging."""

from collections.abc import AsyncIterator
from dataclasses import replace

from msgspec import Struct

from bridge.model.accounts import Run
from bridge.slurm import replies, wire
from bridge.slurm.failures import TooLarge
from bridge.slurm.transport import Calls, Endpoint, Lane

_RUNS = Endpoint("runs", Lane.ACCOUNTING, "GET", "jobs/?show_duplicates=true&skip_steps=true", patience=6)
# Asking by final state selects on the end time alone, so no row comes twice and none that only waits.
_ENDED = (
    "COMPLETED,CANCELLED,FAILED,TIMEOUT,NODE_FAIL,PREEMPTED,BOOT_FAIL,DEADLINE,OUT_OF_MEMORY,"
    "REQUEUED,RESIZING,REVOKED"
)
_ROWS_PER_PIECE = 1000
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

    @property
    def key(self) -> tuple[int, int, int]:
        return self.job_id, self.time.submission, self.time.start


class _Rows(Struct):
    jobs: list[_Row]


class Period:
    def __init__(self, calls: Calls, since: int, until: int) -> None:
        self._calls, self._since, self._until = calls, since, until

    async def runs(self) -> AsyncIterator[tuple[list[Run], float]]:
        since, until = self._since, self._until
        # These first: a job whose end is recorded meanwhile is then seen twice, rather than never.
        rows = await self._select("RUNNING,SUSPENDED", until, until)
        rows = [row for row in rows if not 0 < row.time.end <= until]
        unfinished = {row.key for row in rows}
        yield await self._runs_of(rows), 0

        start, width = since, _FIRST_WIDTH
        widest = max(_WIDEST, (until - since) // _MOST_EMPTY_PIECES)
        while start <= until:
            end = min(start + width - 1, until)
            try:
                rows = await self._select(_ENDED, start, end, _MOST_BYTES if end > start else None)
            except TooLarge as reply:
                width = max((end - start + 1) * _MOST_BYTES // reply.size // 4, 1)
                continue
            # Slurm adds a second to some windows.
            rows = [row for row in rows if row.time.end <= end and row.key not in unfinished]
            yield await self._runs_of(rows), (end + 1 - since) / (until + 1 - since)
            start = end + 1
            width = max(min(width * _ROWS_PER_PIECE // (len(rows) + 1), width * 4, widest), 1)

    async def _select(self, states: str, start: int, end: int, most_bytes: int | None = None) -> list[_Row]:
        query = f"disable_truncate_usage_time=true&state={states}&start_time={start}&end_time={end}"
        return await self._ask(query, most_bytes)

    async def _ask(self, query: str, most_bytes: int | None = None) -> list[_Row]:
        endpoint = replace(_RUNS, path=f"{_RUNS.path}&{query}", most_bytes=most_bytes)
        return (await self._calls.read(endpoint, _Rows)).jobs

    async def _runs_of(self, rows: list[_Row]) -> list[Run]:
        return [
            _run_of(row, await self._seconds(row), self._since)
            for row in rows
            if row.tres.allocated and 0 < row.time.start < self._until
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
