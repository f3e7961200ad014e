"""Faults that a real slurmrestd does not produce on demand, from a stand-in."""

import asyncio
import contextlib

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from bridge.model.errors import Refusal, Unavailable
from bridge.model.job import Job, JobState
from bridge.model.marks import Record
from bridge.settings import Settings
from bridge.slurm import connect
from tests.slurm.jobs import TAG, placeholder

PING = {"pings": [], "meta": {"slurm": {"release": "26.05.5", "cluster": "c"}}}


@pytest.fixture
def token(tmp_path):
    (tmp_path / "token").write_text("a.b.c\n")
    return tmp_path / "token"


@pytest.fixture
async def serve(token):
    async with contextlib.AsyncExitStack() as stack:

        async def start(handler, version="v0.0.45"):
            async def route(request):
                if version not in request.path:
                    return web.Response(status=404, text="Unable find requested URL.")
                return web.json_response(PING) if "ping" in request.path else await handler(request)

            server = await stack.enter_async_context(RawTestServer(route))
            slurm = connect(Settings(slurm_url=str(server.make_url("/")), slurm_token_file=token))
            stack.push_async_callback(slurm.close)
            return slurm

        yield start


def answering(body, status=200):
    async def handler(_):
        return web.json_response(body, status=status)

    return handler


async def test_an_old_release_is_refused(serve):
    with pytest.raises(Refusal, match=r"Slurm 24\.11 or later"):
        await (await serve(None, "v0.0.41")).site()


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({}, 200),
        ("<html>", 200),
        ({"jobs": []}, 502),
        ({"jobs": []}, 404),
        ({"jobs": [], "errors": [{"error_number": 1804, "error": "rate limit exceeded"}]}, 500),
        ({"jobs": [], "errors": [{"error_number": 2027, "error": "standby mode"}]}, 422),
    ],
)
async def test_a_failure_is_never_an_empty_result(serve, body, status):
    slurm = await serve(answering(body, status))
    for call in (slurm.states(), slurm.jobs(), slurm.job(1), slurm.accounted(1)):
        with pytest.raises(Unavailable):
            await call


async def test_a_failed_update_that_is_only_a_warning_is_a_failure(serve):
    warning = "Job update resulted in non-zero return-code[2002]: Access/permission denied"
    slurm = await serve(answering({"errors": [], "warnings": [{"description": warning}]}))
    with pytest.raises(Refusal, match="permission denied"):
        await slurm.write_record(Job(1, JobState.RUNNING, 0), Record(TAG))


async def test_a_submission_whose_reply_is_lost_is_sent_once(serve):
    sent = []

    async def hang_up(request):
        sent.append(request.path)
        request.transport.close()
        return web.Response()

    with pytest.raises(Unavailable):
        await (await serve(hang_up)).submit(placeholder())
    assert sent == ["/slurm/v0.0.45/job/submit"]


async def test_stuck_submissions_are_few_and_leave_the_poll_free(serve):
    stuck, arrived, go = [], asyncio.Event(), asyncio.Event()

    async def handler(request):
        if "submit" in request.path:
            stuck.append(request)
            arrived.set()
            await go.wait()
        return web.json_response({"job_id": 1, "jobs": [{"job_id": "1", "state": ["PENDING"]}]})

    slurm = await serve(handler)
    burst = asyncio.gather(*(slurm.submit(placeholder()) for _ in range(150)))
    await arrived.wait()
    assert await slurm.states() == {1: "PENDING"}
    assert len(stuck) <= 4
    go.set()
    assert await burst == [1] * 150


async def test_a_token_file_that_holds_no_token_is_named_but_not_shown(serve, token):
    token.write_text("hunter2")
    with pytest.raises(Unavailable, match="does not hold a token") as caught:
        await (await serve(None)).states()
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("url", ["slurm:6820", "ftp://slurm", "http://", "http://slurm:port", "unix://x"])
def test_a_bad_url_is_refused(url, token):
    with pytest.raises(Refusal, match="SBRIDGE_SLURM_URL"):
        connect(Settings(slurm_url=url, slurm_token_file=token))
