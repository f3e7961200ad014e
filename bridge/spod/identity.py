"""Who is calling: the user that a Slurm token names, once Slurm's key or Slurm itself vouches for it."""

import asyncio
import re
import time
from contextlib import suppress
from dataclasses import dataclass

import jwt

from bridge.model.errors import Refusal, Unavailable
from bridge.settings import Settings
from bridge.slurm.failures import BadCredential
from bridge.slurm.rest import Rest
from bridge.slurm.transport import PARTITIONS
from bridge.spod.errors import Unproven

_USER = re.compile(r"\w[\w.@$-]{0,127}", re.ASCII)
_REMEMBERED = 4096
_REMEMBER_SECONDS = 60
_CONCURRENT_CHECKS = 4
_NOT_VALID = "the Slurm token is not valid, or has expired"


@dataclass(frozen=True, slots=True)
class _OneToken:
    token: str

    def current(self) -> str:
        return self.token

    def forget(self) -> None:
        pass


class Identities:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._vouched: dict[str, float] = {}  # until when
        self._checks = asyncio.Semaphore(_CONCURRENT_CHECKS)
        self._refuses_forgeries = False

    async def user_of(self, token: str) -> str:
        try:
            claims = jwt.decode(
                token, options={"verify_signature": False, "verify_exp": True, "require": ["exp"]}
            )
            algorithm = jwt.get_unverified_header(token).get("alg")
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError):
            raise Unproven(_NOT_VALID) from None
        user = claims.get("sun") or claims.get("username")
        if not isinstance(user, str) or not _USER.fullmatch(user):
            raise Unproven("the Slurm token names no user in its `sun` or `username` claim")
        if self._vouched.get(token, 0) < time.monotonic():
            if not (self._signed(token) if self._has_key(algorithm) else await self._ask_slurm(token, user)):
                raise Unproven(_NOT_VALID)
            if len(self._vouched) >= _REMEMBERED:
                self._vouched.clear()
            self._vouched[token] = time.monotonic() + _REMEMBER_SECONDS
        return user

    def _has_key(self, algorithm: object) -> bool:
        return algorithm == "HS256" and self._settings.slurm_jwt_key_file is not None

    def _signed(self, token: str) -> bool:
        assert self._settings.slurm_jwt_key_file
        try:
            key = self._settings.slurm_jwt_key_file.read_bytes()
        except OSError as error:
            raise Unavailable(f"the bridge cannot read Slurm's key: {error.strerror}") from None
        with suppress(jwt.PyJWTError):
            return bool(jwt.PyJWS().decode(token, key, ["HS256"]))
        return False

    async def _ask_slurm(self, token: str, user: str) -> bool:
        if not self._settings.slurm_url.lower().startswith(("http", "unix")):
            raise Refusal("without slurmrestd, the bridge needs SBRIDGE_SLURM_JWT_KEY_FILE to check a token")
        async with self._checks:
            if not await self._accepted(token, user):
                return False
            # A proxy that adds its own credential would vouch for anything.
            if not self._refuses_forgeries:
                signed, _, signature = token.rpartition(".")
                forged = f"{signed}.{'B' if signature.startswith('A') else 'A'}{signature[1:]}"
                if await self._accepted(forged, user):
                    raise Refusal("slurmrestd accepts a token with a wrong signature, so it proves nobody")
                self._refuses_forgeries = True
        return True

    async def _accepted(self, token: str, user: str) -> bool:
        """slurmctld checks the token on every request, and slurmrestd only passes it on."""
        as_caller = self._settings.model_copy(update={"slurm_user": user})
        rest = Rest(as_caller, _OneToken(token))
        try:
            async with asyncio.timeout(self._settings.slurm_timeout):
                await rest.send(PARTITIONS, "", None, user)
        except BadCredential:
            return False
        except TimeoutError:
            raise Unavailable("Slurm did not answer") from None
        finally:
            await rest.close()
        return True
