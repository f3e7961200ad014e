"""Telling the site's own service about an idle workload."""

import aiohttp
import structlog

from bridge.kube.kinds import Json
from bridge.settings import Settings

log = structlog.get_logger()

_TIMEOUT = aiohttp.ClientTimeout(total=10)


async def call_hook(settings: Settings, notice: Json) -> None:
    """One try. The address is often a secret itself, so no error quotes it."""
    if not settings.idle_hook_url:
        return
    url = settings.idle_hook_url.get_secret_value()
    try:
        async with aiohttp.request(
            "POST", url, json=notice, timeout=_TIMEOUT, allow_redirects=False
        ) as reply:
            problem = f"HTTP {reply.status}" if reply.status >= 300 else None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        problem = type(error).__name__
    if problem:
        log.warning("the idle hook failed", error=problem, workload=notice["workload"])
