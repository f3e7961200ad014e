"""The API that Slurm's hooks call. It takes no credential, and tells nothing but job ids."""

from aiohttp import web

from bridge.server.spod import GetDesk, answered_by
from bridge.spod.desk import Desk

_JOB = "/hooks/v1/jobs/{job:[0-9]{1,10}}"


def hook_routes(desk: GetDesk) -> list[web.RouteDef]:
    return [
        web.post(_JOB + "/changed", answered_by(desk, _changed)),
        web.get(_JOB + "/{when:prolog|epilog}/{node}", answered_by(desk, _fence)),
    ]


async def _changed(request: web.Request, desk: Desk) -> web.Response:
    desk.hooks.notify(int(request.match_info["job"]))
    return web.Response(status=202)


async def _fence(request: web.Request, desk: Desk) -> web.Response:
    named = request.match_info
    ask = desk.hooks.holding_before if named["when"] == "prolog" else desk.hooks.holding_after
    jobs = await ask(named["node"], int(named["job"]))
    return web.Response(text=f"held {','.join(map(str, sorted(jobs)))}" if jobs else "clear")
