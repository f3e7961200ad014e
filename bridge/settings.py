"""Settings, read from `SBRIDGE_*` environment variables."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FilePath,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from bridge.model.errors import Refusal
from bridge.model.resources import use_table

Names = Annotated[
    tuple[str, ...],
    NoDecode,
    BeforeValidator(lambda value: value.replace(",", " ").split() if isinstance(value, str) else value),
    Field(min_length=1),
]


def _lower(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(str.lower, names))


def _pairs(value: object) -> object:
    if not isinstance(value, str):
        return value
    words = re.sub(r"\s*=[ \t]*", "=", value).replace(",", " ").split()
    if odd := [word for word in words if not re.fullmatch(r"[^=]+=[\w.:*+-]*", word)]:
        raise ValueError(f"{odd[0]!r} is not RESOURCE=GRES")
    return dict(word.split("=") for word in words)


def _http_url(text: str) -> str:
    if not text.lower().startswith(("http://", "https://")):
        raise ValueError("it must start with http:// or https://")
    return text


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SBRIDGE_", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _trim(cls, given: dict[str, object]) -> dict[str, object]:
        """An env file saved on Windows ends each value, even an empty one, with a carriage return."""
        trimmed = {name: value.strip() if isinstance(value, str) else value for name, value in given.items()}
        return {name: value for name, value in trimmed.items() if value != ""}

    slurm_url: str
    """Where slurmrestd listens: `http://host:port`, `https://host:port` or `unix:///path`. Or `pyslurm://`."""
    slurm_jwt_key_file: FilePath | None = None
    """Slurm's HS256 key, from which the bridge makes its own short-lived tokens."""
    slurm_token_file: FilePath | None = None
    """A token for SlurmUser, instead of the key. It is read again when it changes."""
    slurm_ca_file: FilePath | None = None
    """The certificate authority that signed slurmrestd's certificate."""
    slurm_user: str = "slurm"
    """The name of SlurmUser. Nothing is ever charged to it."""
    slurm_helper_python: str | None = None
    """A command that starts Python where libslurm or pyslurm is installed. By default, our own Python."""
    slurm_controller: str | None = Field(None, pattern=r"^[\w.-]+(:\d{1,5})?$")
    """slurmctld's `host` or `host:port`, for libslurm. By default from `slurm.conf`, else from slurmrestd."""
    slurm_node_path: str = "/usr/local/bin:/usr/bin:/bin"
    """The `PATH` of placeholder jobs. It must lead to `srun`, `squeue` and `scontrol` on compute nodes."""
    slurm_timeout: float = Field(20, gt=0)
    """Seconds to wait for one answer from Slurm. Keep it above Slurm's `MessageTimeout`."""
    slurm_kill_wait: int = Field(30, gt=0)
    """Slurm's `KillWait` in seconds, for releases that do not report it."""
    slurm_mcs_label: str | None = None
    """An MCS label for the bridge's jobs, which lets GPU pods share a node that runs slurmd."""

    context: str | None = None
    """The kubeconfig context to use."""
    cluster_id: str | None = Field(None, pattern=r"^[A-Za-z0-9._-]{1,63}$")
    """Names this Kubernetes cluster in job tags. By default, taken from the uid of `kube-system`."""
    scheduler_names: Names = ("sbridge",)
    """The scheduler names to answer to, separated by commas. Admission sets the first."""
    lease_namespace: str = "kube-system"
    """The namespace of the Lease by which replicas choose their leader."""
    lease_name: str = "sbridge"
    """The name of that Lease."""
    gres: Annotated[dict[str, str], NoDecode, BeforeValidator(_pairs)] = {}
    """More entries for the table from Kubernetes resources to GRES, as `example.com/fpga=fpga,...`."""
    poll_interval: float = Field(0.2, gt=0)
    """Seconds between two looks at the states of Slurm's jobs."""
    dead_node_wait: int = Field(300, ge=0)
    """Seconds that a deleted pod may outstay its grace period before its node is drained."""
    vanish_limit: int = Field(2, ge=0)
    """If more running jobs than this vanish at once, unconfirmed by accounting, no pod is stopped for it."""
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"
    """The least important messages that are logged."""

    listen: str = Field("127.0.0.1:8080", pattern=r"^\S*:\d{1,5}$")
    """The `host:port` of the health, metrics and status pages."""
    tls_cert_file: Path | None = None
    """The service's certificate. Without it, admission is off."""
    tls_key_file: Path | None = None
    """The certificate's private key."""
    tls_ca_file: Path | None = None
    """The authority that signed the certificate, for the API server. By default, the certificate itself."""

    api_listen: str = Field(":8444", pattern=r"^\S*:\d{1,5}$")
    """Where spod and the hooks are served over TLS. Without a certificate they use `SBRIDGE_LISTEN`."""
    spod_lease: float = Field(300, gt=0)
    """Seconds without a word from a step's spod after which its pods are stopped."""

    admission_listen: str = Field(":8443", pattern=r"^\S*:\d{1,5}$")
    """The `host:port` of the admission webhook. With no host, every interface."""
    admission_url: str | None = Field(None, pattern=r"^https://[^\s/?#@]+/?$")
    """Where the API server reaches the webhook, as `https://host:port`."""
    admission_service: str | None = Field(None, pattern=r"^[a-z0-9-]+/[a-z0-9-]+(:\d{1,5})?$")
    """The same as a Service: `namespace/name`, with `:port` unless it is 443."""
    admission_name: str = Field("sbridge", pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$")
    """The name of the webhook configuration and of the policy that the bridge writes."""
    admission_owner: str | None = None
    """A ClusterRole that owns those objects, so that they are deleted with it."""
    admission_exempt_namespaces: Annotated[Names, AfterValidator(_lower)] = ("kube-system",)
    """Namespaces whose pods may run on managed nodes without Slurm, separated by commas."""

    register_nodes: bool = True
    """Register managed nodes that Slurm does not know, as dynamic external nodes."""
    node_partition: str | None = None
    """The partition of a registered node that names none. By default the queues' only one, else Slurm's."""
    reconfigure_slurm: bool = True
    """Reconfigure Slurm when GraceTime has stranded a static external node. Nothing else brings it back."""

    prometheus_url: Annotated[SecretStr, BeforeValidator(_http_url)] | None = None
    """The Prometheus that scrapes the DCGM exporter, for idle reclamation and used GPU hours."""
    prometheus_token_file: FilePath | None = None
    """A bearer token for that Prometheus."""
    gpu_metric: str = Field("DCGM_FI_DEV_GPU_UTIL", pattern=r"^[A-Za-z_:][\w:]*(\{.*\})?$")
    """The metric with each GPU's utilisation in percent, with any label matchers."""
    gpu_sample_gap: int = Field(120, ge=1)
    """A GPU that goes unmeasured for this many seconds is not idle. Keep it above the scrape interval."""
    idle_interval: float = Field(60, gt=0)
    """Seconds between two looks for idle GPUs."""
    idle_hook_url: Annotated[SecretStr, BeforeValidator(_http_url)] | None = None
    """Gets a POST when an idle workload is warned, and when it is stopped."""


def load_settings(**overrides: object) -> Settings:
    try:
        settings = Settings(**overrides)  # type: ignore[arg-type]
    except ValidationError as error:
        causes = (
            f"SBRIDGE_{str(e['loc'][0]).upper()}: {e['msg'].removeprefix('Value error, ')}"
            for e in error.errors()
        )
        raise Refusal("; ".join(causes)) from None
    use_table(settings.gres)
    return settings
