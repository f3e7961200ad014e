"""Whose names a caller may see. Kubernetes decides: those of the pods that the caller could list."""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import sha256

from bridge.kube.client import Kube
from bridge.kube.kinds import Endpoint, Json

_TOKEN_REVIEWS = Endpoint("authentication.k8s.io/v1", "tokenreviews")
_ACCESS_REVIEWS = Endpoint("authorization.k8s.io/v1", "subjectaccessreviews")
_ANSWERS_LAST = 30  # seconds
_MOST_CALLERS = 256
_REVIEWS_AT_ONCE = 2  # anyone can ask for one, and the scheduler shares the client
_EVERYWHERE = ""


@dataclass(frozen=True, slots=True)
class Viewer:
    name: str | None = None
    sees_all: bool = False
    namespaces: frozenset[str] = frozenset()

    def sees(self, namespace: str) -> bool:
        return self.sees_all or namespace in self.namespaces


@dataclass(slots=True)
class _Caller:
    user: Json | None
    expires: float
    allowed: dict[str, bool] = field(default_factory=dict)


class Access:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._callers: dict[bytes, _Caller] = {}
        self._reviewing = asyncio.Semaphore(_REVIEWS_AT_ONCE)

    async def viewer(self, token: str, namespaces: Iterable[str]) -> Viewer | None:
        """None if Kubernetes does not know the token."""
        caller = await self._caller(token)
        if not (user := caller.user):
            return None
        for namespace in (_EVERYWHERE, *namespaces):
            if namespace not in caller.allowed and not caller.allowed.get(_EVERYWHERE):
                caller.allowed[namespace] = await self._may_list_pods(user, namespace)
        allowed = frozenset(namespace for namespace, yes in caller.allowed.items() if yes)
        return Viewer(user["username"], _EVERYWHERE in allowed, allowed)

    async def _caller(self, token: str) -> _Caller:
        key = sha256(token.encode()).digest()
        caller = self._callers.get(key)
        if not caller or caller.expires < time.monotonic():
            status = await self._review(_TOKEN_REVIEWS, {"token": token})
            if len(self._callers) >= _MOST_CALLERS:
                self._callers.clear()
            user = status["user"] if status.get("authenticated") else None
            caller = self._callers[key] = _Caller(user, time.monotonic() + _ANSWERS_LAST)
        return caller

    async def _may_list_pods(self, user: Json, namespace: str) -> bool:
        spec = {"user": user["username"], **{key: user.get(key) for key in ("uid", "groups", "extra")}}
        spec["resourceAttributes"] = {"verb": "list", "resource": "pods", "namespace": namespace}
        return bool((await self._review(_ACCESS_REVIEWS, spec)).get("allowed"))

    async def _review(self, endpoint: Endpoint, spec: Json) -> Json:
        async with self._reviewing:
            status: Json = (await self._kube.create(endpoint.path(), {"spec": spec})).get("status", {})
            return status
