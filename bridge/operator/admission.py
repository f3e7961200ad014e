"""Admission: new pods are checked by the scheduler's own rules, and sent to it. It runs on every replica."""

import asyncio
import time
from pathlib import Path

import structlog

from bridge.backoff import backoff
from bridge.kube import kinds
from bridge.kube.cache import Cache, read_queue
from bridge.kube.client import Kube
from bridge.kube.kinds import Endpoint, Json
from bridge.model import access, options
from bridge.model.errors import BridgeError, Refusal, Unavailable
from bridge.model.marks import StepMark
from bridge.model.node import Node
from bridge.operator import policies
from bridge.operator.certificate import Certificate
from bridge.operator.webhook import Webhook
from bridge.settings import Settings
from bridge.waiting import wait_at_most

log = structlog.get_logger()

_APPLY = "application/apply-patch+yaml"
_AS_OWNER = {"fieldManager": "sbridge", "force": "true"}
_CLUSTER_ROLES = Endpoint("rbac.authorization.k8s.io/v1", "clusterroles")
_WHO_AM_I = Endpoint("authentication.k8s.io/v1", "selfsubjectreviews")
_LOOK_INTERVAL = 0.5
_REWRITE_INTERVAL = 60  # puts back an object that someone deleted or edited
_FRESH_QUEUES_TIMEOUT = 3


class Admission:
    def __init__(self, kube: Kube, cache: Cache, settings: Settings, cert_file: Path) -> None:
        policies.webhook_address(settings)  # a missing address stops start-up
        self._kube, self._cache, self._settings = kube, cache, settings
        self.certificate = Certificate(cert_file, settings.tls_key_file, settings.tls_ca_file)
        self._webhook = Webhook(kube, settings.admission_listen, self.certificate.context, self._review)
        self._loop = asyncio.get_running_loop()
        self._listing = asyncio.Lock()
        self._listed: tuple[float, access.Queues] = 0, {}
        self._installed = False
        self._certificate_error = ""
        self._rewrite_at = 0.0
        self._queues_changed = asyncio.Event()
        cache.nodes.listeners.append(self._on_node)
        cache.queues.listeners.append(self._on_queue)

    @property
    def ready(self) -> bool:
        return self._webhook.listening.is_set() and self._installed

    async def run(self) -> None:
        writer = asyncio.create_task(self._keep_installed())
        try:
            while True:
                try:
                    await self._webhook.serve()
                except Unavailable as error:
                    log.warning("restarting admission", error=str(error))
                await asyncio.sleep(1)
        finally:
            writer.cancel()

    async def _review(self, pod: Json, namespace: str) -> str:
        """Runs on the webhook's thread."""
        annotations = pod["metadata"].get("annotations") or {}
        asked, step = options.parse_options(options.stated(annotations)), StepMark.among(annotations)
        spec, schedulers = pod["spec"], self._settings.scheduler_names

        def check(queues: access.Queues) -> None:
            account = spec.get("serviceAccountName", "default")
            access.grant(asked, namespace, account, queues, self._settings.slurm_user, step)

        if asked.queue:  # else it may be on the pod's group or owner, which only the scheduler sees
            try:
                check(self._cache.queues_by_name.copy())
            except Refusal:
                fresh = asyncio.run_coroutine_threadsafe(self._fresh_queues(), self._loop)
                if (queues := await asyncio.wrap_future(fresh)) is not None:
                    check(queues)
        return str(spec["schedulerName"] if spec.get("schedulerName") in schedulers else schedulers[0])

    async def _fresh_queues(self) -> access.Queues | None:
        """The queues as they are now, if that can be known. A flood of refusals shares each listing."""
        asked = time.monotonic()
        try:
            async with asyncio.timeout(_FRESH_QUEUES_TIMEOUT), self._listing:
                if self._listed[0] < asked:
                    started = time.monotonic()
                    items = (await self._kube.call("GET", kinds.QUEUES.path()))["items"]
                    self._listed = started, {item["metadata"]["name"]: read_queue(item) for item in items}
        except (BridgeError, TimeoutError):
            return None
        return self._listed[1]

    def _on_node(self, _key: object, old: Node | None, new: Node | None) -> None:
        before, after = (node.labels if node and node.managed else None for node in (old, new))
        if before != after:
            self._rewrite_at = 0

    def _on_queue(self, *_change: object) -> None:
        self._rewrite_at = 0
        self._queues_changed.set()

    async def _keep_installed(self) -> None:
        failures, authority = 0, b""
        while True:
            pause = backoff(failures, first=1, longest=30) if failures else _LOOK_INTERVAL
            await wait_at_most(self._queues_changed, pause)
            self._queues_changed.clear()
            if not self._webhook.listening.is_set():
                continue
            self._reload_certificate()
            if authority == self.certificate.authority and time.monotonic() < self._rewrite_at:
                continue
            authority, self._rewrite_at = self.certificate.authority, time.monotonic() + _REWRITE_INTERVAL
            try:
                await self._install()
                failures, self._installed = 0, True
            except BridgeError as error:
                failures, self._rewrite_at = failures + 1, 0
                log.warning("cannot write the admission configuration", error=str(error))

    def _reload_certificate(self) -> None:
        try:
            self.certificate.reload()
            self._certificate_error = ""
        except Refusal as error:
            if str(error) != self._certificate_error:
                log.warning("keeping the old certificate", error=str(error))
            self._certificate_error = str(error)

    async def _install(self) -> None:
        me = await self._kube.create(
            _WHO_AM_I.path(), {"apiVersion": _WHO_AM_I.api_version, "kind": "SelfSubjectReview"}
        )
        owners = await self._owners()
        granted = access.granted_to_all(self._cache.queues_by_name, self._settings.slurm_user)
        for body in (
            *policies.guard(self._settings, me["status"]["userInfo"]["username"], self._cache.nodes.values()),
            policies.webhook_configuration(self._settings, self.certificate.authority, granted),
        ):
            body["metadata"]["ownerReferences"] = owners
            endpoint = Endpoint(policies.API_VERSION, policies.PLURALS[body["kind"]])
            path = endpoint.path(name=body["metadata"]["name"])
            await self._kube.call("PATCH", path, body, content_type=_APPLY, params=_AS_OWNER)

    async def _owners(self) -> list[Json]:
        """It fails once the owner is gone, so a bridge that is being uninstalled puts nothing back."""
        if not (name := self._settings.admission_owner):
            return []
        uid = (await self._kube.call("GET", _CLUSTER_ROLES.path(name=name)))["metadata"]["uid"]
        return [{"apiVersion": _CLUSTER_ROLES.api_version, "kind": "ClusterRole", "name": name, "uid": uid}]
