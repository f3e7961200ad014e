"""How busy each pod's GPUs were, from the DCGM exporter's metrics in Prometheus."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import aiohttp
import msgspec
from yarl import URL

from bridge.model.errors import Refusal, Unavailable
from bridge.settings import Settings

# Prometheus renames the exporter's labels when its own target has a namespace and a pod.
_NAMESPACE = "namespace, exported_namespace"
# Without `job` and `instance`, so that a GPU which is scraped twice counts once.
_GPU = f"{_NAMESPACE}, pod, exported_pod, Hostname, gpu, UUID, GPU_I_ID"
_SAMPLES_PER_PERIOD = 2000
_TIMEOUT = aiohttp.ClientTimeout(total=60, connect=5)


class GpuHours(NamedTuple):
    allocated: float  # while the exporter saw the GPU in a pod
    used: float  # the same, weighted by utilisation


class GpuCount(NamedTuple):
    idle: int
    seen: int


class _Series(msgspec.Struct):
    metric: dict[str, str]
    value: tuple[float, str]

    def label(self, name: str) -> str:
        return self.metric.get(f"exported_{name}") or self.metric.get(name, "")


class _Reply(msgspec.Struct):
    class Data(msgspec.Struct):
        result: list[_Series]

    data: Data | None = None
    error: str = ""


class GpuMetrics:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._percent = settings.gpu_metric

    @classmethod
    def configured(cls, settings: Settings) -> "GpuMetrics | None":
        return cls(settings) if settings.prometheus_url else None

    async def hours(self, since: int, until: int, step: int | None = None) -> dict[str, GpuHours]:
        """By namespace, from a sample every `step` seconds."""
        step = step or max((until - since) // _SAMPLES_PER_PERIOD, 1)
        gpus = f"max by ({_GPU}) ({self._percent} <= 100)"  # DCGM marks a failed reading with a huge number

        async def integral(of: str) -> Counter[str]:
            query = f"sum_over_time(({of} by ({_NAMESPACE}) ({gpus}))[{until - since}s:{step}s])"
            sums: Counter[str] = Counter()
            for series in await self._ask(query, until):
                sums[series.label("namespace")] += round(float(series.value[1]) * step)
            return sums

        allocated, percent = await integral("count"), await integral("sum")
        return {name: GpuHours(allocated[name] / 3600, percent[name] / 360_000) for name in allocated}

    async def idle(self, percent: float, seconds: int, now: float) -> dict[tuple[str, str], GpuCount]:
        """By namespace and pod. A GPU is idle if it was measured all along, and never reached `percent`."""
        gap = min(self._settings.gpu_sample_gap, seconds)
        present = f"max by ({_GPU}) (count_over_time({self._percent}[{gap}s]))"
        quiet = f"max by ({_GPU}) (max_over_time({self._percent}[{seconds}s])) < {percent:f}"
        # Steps fall on multiples of `gap`, so the two ends of the span are checked separately.
        marks = int(now // gap - (now - seconds) // gap)
        unbroken = f"count_over_time(({present})[{seconds}s:{gap}s]) >= {marks}"
        at_first = f"max by ({_GPU}) (count_over_time({self._percent}[{gap}s] offset {seconds}s))"
        idle = Counter(_pods(await self._ask(f"{quiet} and {unbroken} and {at_first} and {present}", now)))
        seen = Counter(_pods(await self._ask(present, now)))
        return {pod: GpuCount(idle[pod], count) for pod, count in seen.items()}

    async def _ask(self, query: str, moment: float) -> list[_Series]:
        url, token_file = self._settings.prometheus_url, self._settings.prometheus_token_file
        assert url
        try:
            address = URL(url.get_secret_value()) / "api/v1/query"
            token = token_file and token_file.read_text("utf-8-sig", "replace").strip()
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            form = {"query": query, "time": f"{moment:.3f}"}
            async with aiohttp.request(
                "POST", address, data=form, headers=headers, timeout=_TIMEOUT
            ) as reply:
                status, body = reply.status, await reply.read()
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # Other errors may quote the address, with its password.
            cause = error if isinstance(error, aiohttp.ClientConnectorError) else type(error).__name__
            raise Unavailable(f"cannot ask Prometheus ({cause}); check SBRIDGE_PROMETHEUS_URL") from None
        try:
            answer = msgspec.json.decode(body, type=_Reply)
        except msgspec.DecodeError:
            raise Unavailable(f"Prometheus answered HTTP {status}; check SBRIDGE_PROMETHEUS_URL") from None
        if answer.data is None:
            raise Refusal(f"Prometheus refused a query on SBRIDGE_GPU_METRIC: {answer.error}")
        return answer.data.result


def _pods(found: list[_Series]) -> Iterator[tuple[str, str]]:
    return ((series.label("namespace"), series.label("pod")) for series in found)
