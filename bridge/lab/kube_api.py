"""A small synchronous Kubernetes client for plain dicts, which shares no code with the bridge's own."""

import base64
import json
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import urllib3
import yaml

from bridge.lab.host import LabError, wait_for

Object = dict[str, Any]
_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "json": "application/json-patch+json",
}


class ApiError(LabError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


def connection_settings(kubeconfig: Path) -> tuple[str, ssl.SSLContext, dict[str, str]]:
    """The server, TLS context and headers of a kubeconfig that has one cluster and a token."""
    config = yaml.safe_load(kubeconfig.read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    embedded = base64.b64decode(cluster.get("certificate-authority-data", "")).decode() or None
    tls = ssl.create_default_context(cafile=cluster.get("certificate-authority"), cadata=embedded)
    return cluster["server"], tls, {"Authorization": f"Bearer {user['token']}"}


class KubeApi:
    """A kind is written `Pod`, or with its API version, `scheduling.x-k8s.io/v1alpha1/PodGroup`."""

    def __init__(self, kubeconfig: Path, namespace: str = "default") -> None:
        self.namespace = namespace
        self._server, tls, self._headers = connection_settings(kubeconfig)
        self._pool = urllib3.PoolManager(ssl_context=tls, maxsize=16, retries=False, timeout=30)
        self._resources: dict[str, tuple[str, str, bool]] = {}

    def request(self, method: str, path: str, body: object = None, headers: Object | None = None) -> Any:
        headers = self._headers | {"Content-Type": "application/json"} | (headers or {})
        data = None if body is None else json.dumps(body)
        reply = self._pool.request(method, self._server + path, body=data, headers=headers)
        is_json = reply.headers.get("Content-Type", "").startswith("application/json")
        content: Any = reply.json() if is_json else reply.data.decode()
        if reply.status >= 400:
            raise ApiError(reply.status, content["message"] if is_json else content)
        return content

    def is_ready(self) -> bool:
        try:
            return bool(self.request("GET", "/readyz"))
        except (ApiError, urllib3.exceptions.HTTPError):
            return False

    def create(self, obj: Object) -> Object:
        path = self.path(f"{obj['apiVersion']}/{obj['kind']}", None, obj["metadata"].get("namespace"))
        created: Object = self.request("POST", f"{path}?fieldValidation=Strict", obj)
        return created

    def apply(self, obj: Object) -> Object:
        metadata = obj["metadata"]
        path = self.path(f"{obj['apiVersion']}/{obj['kind']}", metadata["name"], metadata.get("namespace"))
        headers = {"Content-Type": "application/apply-patch+yaml"}
        applied: Object = self.request("PATCH", f"{path}?fieldManager=lab&force=true", obj, headers)
        return applied

    def get(self, kind: str, name: str, namespace: str | None = None) -> Object | None:
        return self._unless_missing("GET", self.path(kind, name, namespace))

    def patch(
        self,
        kind: str,
        name: str,
        patch: object,
        namespace: str | None = None,
        subresource: str = "",
        type: str = "merge",
    ) -> Object:
        path = f"{self.path(kind, name, namespace)}/{subresource}".rstrip("/")
        patched: Object = self.request("PATCH", path, patch, {"Content-Type": _PATCH_TYPES[type]})
        return patched

    def delete(
        self, kind: str, name: str | None, namespace: str | None = None, grace: int | None = None
    ) -> Object | None:
        """Delete an object, if it exists, or with no name all of its kind."""
        options = {"gracePeriodSeconds": grace, "propagationPolicy": "Background"}
        return self._unless_missing("DELETE", self.path(kind, name, namespace), options)

    def path(self, kind: str, name: str | None = None, namespace: str | None = None) -> str:
        """The namespace `*` means all of them."""
        version, plural, is_namespaced = self._resource(kind)
        scope = f"/namespaces/{namespace or self.namespace}" if is_namespaced and namespace != "*" else ""
        return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{plural}{f'/{name}' if name else ''}"

    def is_namespaced(self, kind: str) -> bool:
        return self._resource(kind)[2]

    def cluster_wide_kinds(self) -> set[str]:
        self._discover()
        return {kind for kind in self._resources if "/" in kind and not self.is_namespaced(kind)}

    def install_crds(self, directory: Path) -> None:
        files = sorted(directory.rglob("*.yaml"))
        for crd in [self.apply(doc) for file in files for doc in yaml.safe_load_all(file.read_text()) if doc]:
            self.wait_until_served(crd)

    def wait_until_served(self, crd: Object) -> None:
        spec = crd["spec"]
        version = next(version["name"] for version in spec["versions"] if version["served"])
        kind = f"{spec['group']}/{version}/{spec['names']['kind']}"

        def is_served() -> bool:
            try:
                return self.list(kind, "*") is not None
            except ApiError:
                return False

        wait_for(f"the API server to serve {kind}", is_served, 30)

    def _unless_missing(self, method: str, path: str, body: object = None) -> Object | None:
        try:
            found: Object = self.request(method, path, body)
        except ApiError as error:
            if error.status == 404:
                return None
            raise
        return found

    def _resource(self, kind: str) -> tuple[str, str, bool]:
        if kind not in self._resources:
            self._discover()
        if kind not in self._resources:
            raise ApiError(404, f"the API server has no kind {kind}")
        return self._resources[kind]

    def _discover(self) -> None:
        accept = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}
        found: dict[str, tuple[str, str, bool]] = {}
        for root in ("/api", "/apis"):
            for group in self.request("GET", root, headers=accept)["items"]:
                for served in group["versions"]:
                    version = f"{group['metadata'].get('name', '')}/{served['version']}".lstrip("/")
                    for resource in served.get("resources", ()):
                        kind = resource["responseKind"]["kind"]
                        entry = (version, resource["resource"], resource["scope"] == "Namespaced")
                        found[f"{version}/{kind}"] = entry
                        found.setdefault(kind, entry)
        self._resources = found

    def list(
        self, kind: str, namespace: str | None = None, labels: str = "", fields: str = ""
    ) -> list[Object]:
        query = urlencode({"labelSelector": labels, "fieldSelector": fields})
        items: list[Object] = self.request("GET", f"{self.path(kind, None, namespace)}?{query}")["items"]
        return items
