"""The webhook's server: kopf, on a thread and a loop of its own, since it cancels every task when it ends."""

import asyncio
import logging
import ssl
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from typing import Any

import orjson
from aiohttp import web

from bridge.kube.client import Kube
from bridge.kube.kinds import Json
from bridge.model.errors import Refusal, Unavailable
from bridge.operator.policies import WEBHOOK_PATH

# From a new pod and its namespace to the scheduler that it should name. It raises Refusal.
Review = Callable[[Json, str], Coroutine[Any, Any, str]]

_LARGEST_REQUEST = 8 * 2**20  # the API server itself takes 3 MiB


def _gist(request: Json) -> Json:
    """What a review reads of the pod. kopf copies and compares all that it is given."""

    def only(part: str, *fields: str) -> Json:
        given = request["object"][part]
        return {field: given[field] for field in fields if field in given}

    return {
        "metadata": only("metadata", "name", "annotations") | {"namespace": request["namespace"]},
        "spec": only("spec", "schedulerName", "serviceAccountName"),
    }


class Webhook:
    """`review` runs on the webhook's thread."""

    def __init__(self, kube: Kube, listen: str, tls: ssl.SSLContext, review: Review) -> None:
        self.listening = threading.Event()
        self._kube, self._listen, self._tls, self._review = kube, listen, tls, review

    async def serve(self) -> None:
        """Until it is cancelled. It raises Refusal if the port is taken, and Unavailable if kopf fails."""
        credentials = await self._kube.configuration.auth_settings()
        authorization = next((credential["value"] for credential in credentials.values()), "")
        stop = threading.Event()
        try:
            await asyncio.to_thread(lambda: asyncio.run(self._operate(authorization, stop)))
        except Refusal:
            raise
        except Exception as error:
            raise Unavailable(f"the admission webhook failed: {error}") from error
        finally:
            stop.set()

    async def _operate(self, authorization: str, stop: threading.Event) -> None:
        import kopf  # it takes a second, which start-up need not wait for

        # It logs each pod that it admits, and each refusal as an error.
        logging.getLogger("kopf.objects").setLevel(logging.CRITICAL)
        logging.getLogger("kopf").setLevel(logging.ERROR)
        registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
        settings.admission.server = self._server
        settings.scanning.disabled = True  # with that, and no other handler, it watches nothing
        settings.posting.enabled = False
        settings.process.ultimate_exiting_timeout = None

        @kopf.on.login(registry=registry)
        async def login(**_: Any) -> kopf.ConnectionInfo:
            cluster = self._kube.configuration
            scheme, _space, token = authorization.partition(" ")
            return kopf.ConnectionInfo(
                server=cluster.host,
                ca_path=cluster.ssl_ca_cert,
                insecure=not cluster.verify_ssl,
                certificate_path=cluster.cert_file,
                private_key_path=cluster.key_file,
                scheme=scheme or None,
                token=token or None,
                proxy_url=cluster.proxy,
            )

        @kopf.on.mutate("v1", "pods", operations=["CREATE"], registry=registry)
        async def admit(body: kopf.Body, patch: kopf.Patch, **_: Any) -> None:
            try:
                scheduler = await self._review(dict(body), body["metadata"]["namespace"])
            except Refusal as refusal:
                raise kopf.AdmissionError(str(refusal), code=403) from None
            if scheduler != body["spec"].get("schedulerName"):
                patch.spec["schedulerName"] = scheduler

        operator = asyncio.create_task(
            kopf.operator(registry=registry, settings=settings, standalone=True, clusterwide=True)
        )
        # Not kopf's stop flag: its waiter would keep a thread alive after a failure.
        while not operator.done() and not stop.is_set():
            await asyncio.wait([operator], timeout=0.2)
        operator.cancel()
        with suppress(asyncio.CancelledError):
            await operator

    async def _server(self, fn: Any) -> AsyncIterator[Any]:
        """Instead of kopf's own, which stops listening to change its certificate."""

        async def answer(request: web.Request) -> web.Response:
            try:
                review = await request.json(loads=orjson.loads)
                review["request"]["object"] = _gist(review["request"])
            except (ValueError, KeyError, TypeError):
                raise web.HTTPBadRequest(text="expected the AdmissionReview of a new pod") from None
            return web.json_response(await fn(review))

        application = web.Application(client_max_size=_LARGEST_REQUEST)
        application.router.add_post(WEBHOOK_PATH, answer)
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
        await runner.setup()
        host, _, port = self._listen.rpartition(":")
        try:
            await web.TCPSite(runner, host.strip("[]") or None, int(port), ssl_context=self._tls).start()
            self.listening.set()
            yield {}
            await asyncio.Event().wait()
        except (OSError, OverflowError) as error:
            raise Refusal(f"SBRIDGE_ADMISSION_LISTEN: cannot listen on {self._listen}: {error}") from None
        finally:
            self.listening.clear()
            await runner.cleanup()
