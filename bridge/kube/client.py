"""Calls to the API server, in raw JSON. The official client finds the cluster and the credentials."""

from __future__ import annotations

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import aiohttp
import orjson

from bridge.fence import check_fence
from bridge.kube.kinds import Json
from bridge.model.errors import BridgeError, Refusal, Unavailable

MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"

_CALL = aiohttp.ClientTimeout(total=30)
_CONCURRENT_CALLS = 32
_PAGE = 2000
_WATCH_SECONDS = 240
# Bookmarks come about once a minute, so a longer silence means that the connection is dead.
_WATCH = aiohttp.ClientTimeout(total=_WATCH_SECONDS + 30, connect=10, sock_read=75)


class ApiError(BridgeError):
    """The API server refused a call, and changed nothing."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Kube:
    def __init__(self, configuration: Any) -> None:
        self.configuration = configuration
        tls = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
        if configuration.cert_file:
            tls.load_cert_chain(configuration.cert_file, configuration.key_file)
        if not configuration.verify_ssl:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        self._calls = asyncio.Semaphore(_CONCURRENT_CALLS)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls, limit=0),
            proxy=configuration.proxy,
            read_bufsize=2**22,  # a watch event is one line
            headers={"User-Agent": "sbridge", "Accept-Encoding": "identity"},
        )

    @classmethod
    async def connect(cls, context: str | None = None) -> Kube:
        import yaml
        from kubernetes.aio import config
        from kubernetes.aio.client.configuration import Configuration

        configuration = Configuration()
        has_kubeconfig = "KUBECONFIG" in os.environ or Path.home().joinpath(".kube/config").exists()
        try:
            if "KUBERNETES_SERVICE_HOST" in os.environ and not has_kubeconfig:
                config.load_incluster_config(client_configuration=configuration)
            else:
                await config.load_kube_config(context=context, client_configuration=configuration)
            return cls(configuration)
        except config.ConfigException as error:
            raise Refusal(f"no Kubernetes cluster is configured ({error}); set KUBECONFIG") from None
        except TypeError:  # the library takes for granted that the file holds a mapping
            raise Refusal("the kubeconfig is empty, or is not a kubeconfig; check KUBECONFIG") from None
        except (yaml.YAMLError, OSError, ValueError) as error:
            raise Refusal(f"cannot read the kubeconfig or its certificates: {error}") from None

    async def close(self) -> None:
        await self._session.close()

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Mapping[str, str | int] | None = None,
        content_type: str = "application/json",
        accept: str = "application/json",
        timeout: aiohttp.ClientTimeout = _CALL,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response, not yet read."""
        headers = {"Content-Type": content_type, "Accept": accept, **await self._credentials()}
        if method != "GET":
            check_fence()
        try:
            async with self._session.request(
                method,
                self.configuration.host + path,
                data=None if body is None else orjson.dumps(body),
                params=params,
                headers=headers,
                timeout=timeout,
                server_hostname=self.configuration.tls_server_name,
            ) as response:
                if response.status >= 300:
                    is_json = response.content_type == "application/json"
                    status = await response.json() if is_json else {"message": await response.text()}
                    raise _failure(response.status, status.get("message", ""))
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(f"Kubernetes did not answer: {str(error) or 'timed out'}") from error

    async def _credentials(self) -> dict[str, str]:
        return {each["key"]: each["value"] for each in (await self.configuration.auth_settings()).values()}

    async def execute(self, path: str, container: str, *command: str) -> str | None:
        """Run a command through a pod's `exec` path. Returns why it failed, if it did."""
        params = [("container", container), ("stderr", "true"), *(("command", word) for word in command)]
        try:
            async with (
                self._calls,
                asyncio.timeout(_CALL.total),
                self._session.ws_connect(
                    self.configuration.host + path,
                    params=params,
                    protocols=["v4.channel.k8s.io"],
                    headers=await self._credentials(),
                    proxy=self.configuration.proxy,
                    server_hostname=self.configuration.tls_server_name,
                ) as socket,
            ):
                async for message in socket:
                    if message.type is aiohttp.WSMsgType.BINARY and message.data.startswith(b"\x03{"):
                        status = orjson.loads(message.data[1:])
                        return None if status["status"] == "Success" else str(status.get("message"))
        except aiohttp.WSServerHandshakeError as error:
            return f"Kubernetes answered {error.status}"
        except (aiohttp.ClientError, TimeoutError) as error:
            return f"Kubernetes did not answer: {str(error) or 'timed out'}"
        return "Kubernetes did not say how the command ended"

    async def call(self, method: str, path: str, body: object = None, **options: Any) -> Json:
        async with self._calls, self.open(method, path, body, **options) as response:
            reply: Json = orjson.loads(await response.read())
            return reply

    async def get(self, path: str) -> Json | None:
        try:
            return await self.call("GET", path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def create(self, path: str, body: Json) -> Json:
        return await self.call("POST", path, body)

    async def patch(self, path: str, body: object, kind: str = MERGE) -> Json:
        return await self.call("PATCH", path, body, content_type=kind)

    async def pages(self, path: str, **params: str) -> AsyncIterator[Json]:
        """One consistent list, a page at a time."""
        token = ""
        while True:
            page = await self.call("GET", path, params={**params, "limit": _PAGE, "continue": token})
            yield page
            if not (token := page["metadata"].get("continue")):
                return

    async def watch(self, path: str, version: str, **params: str) -> AsyncIterator[tuple[str, Json]]:
        """`OPENED` once connected, then the events after `version`, until the server ends the watch."""
        query = {"watch": "1", "allowWatchBookmarks": "1", "timeoutSeconds": str(_WATCH_SECONDS)}
        query |= {"resourceVersion": version, **params}
        async with self.open("GET", path, params=query, timeout=_WATCH) as response:
            yield "OPENED", {}
            async for line in response.content:
                if not line.endswith(b"\n"):
                    return  # cut in mid-event; the next watch sends it again
                event = orjson.loads(line)
                if event["type"] == "ERROR":
                    raise _failure(event["object"]["code"], event["object"].get("message", ""))
                yield event["type"], event["object"]


def _failure(status: int, message: str) -> BridgeError:
    if status in (401, 408, 429) or status >= 500:
        return Unavailable(f"Kubernetes answered {status}: {message}")
    return ApiError(status, message)
