"""`sbridge setup`: the chores that the Helm chart runs as Jobs."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated

import typer

from bridge.model.errors import Refusal

if TYPE_CHECKING:
    from bridge.kube.client import Kube

setup = typer.Typer(help="Chores of installing and uninstalling. The chart runs them.", no_args_is_help=True)


@setup.command()
def certificate(
    secret: Annotated[str, typer.Argument(help="An existing Secret, as NAMESPACE/NAME.")],
    hosts: Annotated[list[str], typer.Argument(help="The service's host names and IP addresses.")],
) -> None:
    """Issue the service's certificate into a Secret, or renew it if that is due."""
    from bridge.operator.issuer import keep_current

    namespace, _, name = secret.partition("/")
    if not (namespace and name):
        raise Refusal(f"name the Secret as NAMESPACE/NAME, not {secret!r}")

    async def chore(kube: "Kube") -> None:
        print(f"{secret}: {'renewed' if await keep_current(kube, namespace, name, hosts) else 'current'}")

    _run(chore)


@setup.command()
def untaint() -> None:
    """Remove the bridge's taint and annotation from every node. A running bridge puts them back."""
    from bridge.operator.nodes.release import release_nodes

    async def chore(kube: "Kube") -> None:
        async for node in release_nodes(kube):
            print(f"node/{node} untainted")

    _run(chore)


@setup.command()
def check() -> None:
    """Fail unless Slurm answers with these settings. A standby would not find out until it led."""
    from bridge.cli.systems import run

    print(f"Slurm {run(lambda systems: systems.slurm().site()).release} answers")


def _run(chore: Callable[["Kube"], Awaitable[None]]) -> None:
    import asyncio
    import os

    from bridge.kube.client import Kube

    async def connected() -> None:
        kube = await Kube.connect(os.environ.get("SBRIDGE_CONTEXT") or None)
        try:
            await chore(kube)
        finally:
            await kube.close()

    asyncio.run(connected())
