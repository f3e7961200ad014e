"""Checking an installation. One side's failure does not keep the other from being checked."""

from collections.abc import AsyncIterator, Awaitable, Callable

from bridge.admin.doctor import kubernetes, slurm_conf, slurm_site
from bridge.admin.doctor.check import Check, Verdict
from bridge.admin.doctor.kubernetes import Facts
from bridge.kube.client import Kube
from bridge.model.errors import BridgeError
from bridge.scheduler.inventory import Inventory
from bridge.settings import Settings
from bridge.slurm.api import Slurm

_REACH_KUBERNETES = "check KUBECONFIG and --context, and that `kubectl version` works"
_REACH_SLURM = "check SBRIDGE_SLURM_URL, and that slurmrestd and slurmctld run"
_CREDENTIAL = (
    "SBRIDGE_SLURM_JWT_KEY_FILE must be the jwt_key of AuthAltParameters, or SBRIDGE_SLURM_TOKEN_FILE "
    "a fresh token: scontrol token username=<SlurmUser>"
)


async def examine(
    settings: Settings,
    connect_kube: Callable[[], Awaitable[Kube]],
    connect_slurm: Callable[[], Slurm],
    *,
    service_account: str | None = None,
    conf_text: str | None = None,
) -> AsyncIterator[Check]:
    facts = Facts()
    try:
        async for check in kubernetes.examine(await connect_kube(), settings, service_account, facts):
            yield check
    except BridgeError as error:
        yield Check("kubernetes", Verdict.FAILED, str(error), _REACH_KUBERNETES)
    try:
        slurm = connect_slurm()
        site = await slurm.site()
        await slurm.states()  # a ping is answered whatever the credential
        yield Check(
            "slurm", Verdict.OK, f"release {site.release}, cluster {site.cluster}, as {settings.slurm_user}"
        )
        inventory = Inventory(slurm)
        await inventory.load()
        async for check in slurm_site.examine(slurm, site, inventory, settings, facts):
            yield check
        conf = slurm_conf.parse(conf_text) if conf_text else slurm_conf.read(await slurm.configuration())
        nodes = [inventory.nodes[name] for name in facts.managed if name in inventory.nodes]
        for check in slurm_conf.examine(conf, settings, nodes):
            yield check
    except BridgeError as error:
        is_credential = any(word in str(error).lower() for word in ("token", "credential", "key"))
        yield Check("slurm", Verdict.FAILED, str(error), _CREDENTIAL if is_credential else _REACH_SLURM)
