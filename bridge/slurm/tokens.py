"""Where SlurmUser's JSON Web Token comes from."""

import math
import re
import time
from pathlib import Path
from typing import Protocol

import jwt

from bridge.model.errors import Refusal, Unavailable
from bridge.settings import Settings

LIFETIME = 600
_TOKEN = re.compile(r"\s*(?:export\s+)?(?:SLURM_JWT=)?[\"']?([\w-]+\.[\w-]+\.[\w-]+)[\"']?\s*", re.ASCII)


class Tokens(Protocol):
    def current(self) -> str: ...

    def forget(self) -> None:
        """Slurm refused the token: read its source again."""


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise Unavailable(f"cannot read Slurm's credential {path}: {error.strerror}") from None


class SignedTokens:
    def __init__(self, key_file: Path, user: str) -> None:
        self._key_file, self._user = key_file, user
        self._token, self._issued = "", -math.inf

    def current(self) -> str:
        now = int(time.time())
        if abs(now - self._issued) > LIFETIME / 2:
            claims = {"sun": self._user, "iat": now, "exp": now + LIFETIME}
            try:
                self._token = jwt.encode(claims, _read(self._key_file), "HS256")
            except jwt.InvalidKeyError:
                raise Unavailable(f"{self._key_file} is not an HS256 key") from None
            self._issued = now
        return self._token

    def forget(self) -> None:
        self._issued = -math.inf


class FileTokens:
    """Reads the file at most once a second."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._token, self._read_at = "", -math.inf

    def current(self) -> str:
        if time.monotonic() - self._read_at > 1:
            found = _TOKEN.fullmatch(_read(self._path).decode("utf-8-sig", "replace"))
            if not found:
                raise Unavailable(f"{self._path} does not hold a token as `scontrol token` prints it")
            self._token, self._read_at = found[1], time.monotonic()
        return self._token

    def forget(self) -> None:
        self._read_at = -math.inf


def tokens_for(settings: Settings) -> Tokens | None:
    if settings.slurm_token_file and settings.slurm_jwt_key_file:
        raise Refusal("set only one of SBRIDGE_SLURM_JWT_KEY_FILE and SBRIDGE_SLURM_TOKEN_FILE")
    if settings.slurm_token_file:
        return FileTokens(settings.slurm_token_file)
    if settings.slurm_jwt_key_file:
        return SignedTokens(settings.slurm_jwt_key_file, settings.slurm_user)
    return None
