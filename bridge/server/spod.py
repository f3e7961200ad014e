"""The API that `spod` calls. Each failure is one line of text, and its status says what to do next."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import aiohttp
from aiohttp import web

from bridge.kube.client import ApiError
from bridge.model.errors import BridgeError, Unavailable
from bridge.spod.cleanup import stop_step
from bridge.spod.desk import Desk
from bridge.spod.errors import Busy, Forbidden, Missing, Unproven
from bridge.spod.request import MAX_REQUEST, read_request
from bridge.spod.steps import Step, StepKey

GetDesk = Callable[[], Desk | None]
Handler = Callable[[web.Request, Desk], Awaitable[web.StreamResponse]]

ROOT = "/spod/v1"
_NEW_STEP = ROOT + r"/jobs/{job:[1-9][0-9]{0,8}}/steps/{step:[0-9a-f]{8,16}}"
_STEP = _NEW_STEP + "/in/{namespace}"
_STATUSES = {Unproven: 401, Forbidden: 403, Missing: 404, Busy: 409, Unavailable: 503}
_LOOK_AT_CALLER = 10  # seconds of a quiet log after which to check that it still has a reader


def answered_by(desk: GetDesk, handler: Handler) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
    async def answer(request: web.Request) -> web.StreamResponse:
        try:
            if not (leader := desk()):
                raise Unavailable("this bridge is starting, or is not the leader")
            return await handler(request, leader)
        except BridgeError as error:
            status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 422)
            return web.Response(status=status, text=f"{error}\n")

    return answer


def spod_routes(desk: GetDesk) -> list[web.RouteDef]:
    return [
        web.get(ROOT, answered_by(desk, _hello)),
        web.put(_NEW_STEP, answered_by(desk, _launch)),
        web.get(_STEP, answered_by(desk, _status)),
        web.delete(_NEW_STEP, answered_by(desk, _stop)),
        web.post(_STEP + "/signals/{signal}", answered_by(desk, _signal)),
        web.get(_STEP + "/logs/{rank:[0-9]{1,5}}", answered_by(desk, _log)),
    ]


def spod_needs_tls(listen: str) -> list[web.RouteDef]:
    """For the plain port of a bridge that has a certificate. spod asks before it sends a token there."""

    async def refuse(_: web.Request) -> web.Response:
        port = listen.rpartition(":")[2]
        return web.Response(status=426, text=f"the bridge serves spod over https only, on port {port}\n")

    return [web.route("*", ROOT + "{rest:.*}", refuse)]


async def _caller(request: web.Request, desk: Desk) -> str:
    return await desk.identities.user_of(request.headers.get("Authorization", "").removeprefix("Bearer "))


async def _step(request: web.Request, desk: Desk) -> Step:
    named = request.match_info
    key = StepKey(await _caller(request, desk), named["namespace"], int(named["job"]), named["step"])
    if not (step := desk.steps.get(key)):
        raise Missing(f"{key.user} has no step {key.step} in job {key.job_id}")
    return step


async def _hello(_request: web.Request, _desk: Desk) -> web.Response:
    return web.json_response({})


async def _launch(request: web.Request, desk: Desk) -> web.Response:
    user = await _caller(request, desk)
    try:
        asked = read_request(await request.clone(client_max_size=MAX_REQUEST).read())
    except web.HTTPRequestEntityTooLarge:
        return web.Response(status=413, text=f"the request is larger than {MAX_REQUEST} bytes\n")
    key, tasks = await desk.launcher.launch(
        user, int(request.match_info["job"]), request.match_info["step"], asked
    )
    return web.json_response({"namespace": key.namespace, "tasks": tasks})


async def _status(request: web.Request, desk: Desk) -> web.Response:
    step = await _step(request, desk)
    return web.json_response(await desk.running.status(step, request.query.get("seen", "")))


async def _stop(request: web.Request, desk: Desk) -> web.Response:
    """In any namespace, since spod may not have heard the answer that names it."""
    user = await _caller(request, desk)
    for step in desk.steps.of_job(int(request.match_info["job"])):
        if (step.key.user, step.key.step) == (user, request.match_info["step"]):
            await stop_step(desk.view.kube, step)
    return web.json_response({})


async def _signal(request: web.Request, desk: Desk) -> web.Response:
    step = await _step(request, desk)
    return web.json_response(await desk.running.signal(step, request.match_info["signal"]))


async def _log(request: web.Request, desk: Desk) -> web.StreamResponse:
    step, rank, query = await _step(request, desk), int(request.match_info["rank"]), request.query
    response = web.StreamResponse()
    try:
        async with desk.running.log(step, rank, query.get("since"), follow="follow" in query) as log:
            await response.prepare(request)
            await _copy(log.content, response, request)
    except (Unavailable, ApiError, ConnectionError) as error:
        if response.prepared:
            if request.transport:
                request.transport.close()  # with no last chunk, so that spod knows to resume
        elif error.__cause__:  # the API server is away, which says nothing about the kubelet
            raise
        else:
            return web.Response(status=404 if getattr(error, "status", 0) == 404 else 424, text=f"{error}\n")
    return response


async def _copy(source: aiohttp.StreamReader, response: web.StreamResponse, request: web.Request) -> None:
    """Each write waits for the reader, so memory does not grow with the log."""
    while request.transport and not source.at_eof():
        chunk = b""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LOOK_AT_CALLER):
                chunk = await source.read(2**18)
        await response.write(chunk)
