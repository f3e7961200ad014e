import time

import jwt
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from bridge.model.errors import Refusal
from bridge.settings import Settings
from bridge.spod.errors import Unproven
from bridge.spod.identity import Identities

KEY = b"k" * 32


def token(seconds=60, **claims):
    return jwt.encode({"exp": int(time.time()) + seconds, **claims}, KEY)


async def test_a_token_needs_a_user_and_an_end_that_has_not_come(tmp_path):
    (tmp_path / "key").write_bytes(KEY)
    identities = Identities(Settings(slurm_url="pyslurm://", slurm_jwt_key_file=tmp_path / "key"))
    assert await identities.user_of(token(username="alice")) == "alice"
    for bad in token(-5, sun="alice"), token(), token(sun="a\nb"), jwt.encode({"sun": "alice"}, KEY), "é.é.é":
        with pytest.raises(Unproven):
            await identities.user_of(bad)


async def test_a_slurmrestd_that_accepts_anything_proves_nobody():
    async def agree(_):
        return web.json_response({"pings": [], "meta": {"slurm": {"release": "26.05.5", "cluster": "c"}}})

    app = web.Application()
    app.router.add_get("/{path:.*}", agree)
    async with TestServer(app) as server:
        with pytest.raises(Refusal, match="wrong signature"):
            await Identities(Settings(slurm_url=str(server.make_url("")))).user_of(token(sun="alice"))
