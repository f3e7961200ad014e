"""`sbridge doctor`."""

import re
from dataclasses import asdict
from typing import Annotated

import typer

from bridge.cli.options import Context, Format, IdleAllNamespaces, IdleNamespace, Output
from bridge.cli.output import dump, is_data, notice, paragraph
from bridge.model.errors import Refusal


def doctor(
    service_account: Annotated[
        str | None,
        typer.Option(metavar="NAMESPACE/NAME", help="Check this account's permissions instead of your own."),
    ] = None,
    slurm_conf: Annotated[
        typer.FileText | None,
        typer.Option(
            metavar="FILE",
            encoding="utf-8-sig",
            errors="replace",
            help="slurm.conf or the output of `scontrol show config`, for Slurm before 26.05; - for stdin.",
        ),
    ] = None,
    output: Output = Format.TABLE,
    context: Context = None,
    _namespace: IdleNamespace = None,
    _all_namespaces: IdleAllNamespaces = False,
) -> None:
    """Check the installation, and say how to mend it.

    It changes nothing. The exit status is 1 if a check failed; warnings and notes do not count.
    """
    from bridge.admin.doctor import examine
    from bridge.admin.doctor.check import Check, Verdict
    from bridge.cli.systems import Systems, run

    if service_account and not re.fullmatch(r"[a-z0-9-]+/[a-z0-9.-]+", service_account):
        raise Refusal("--service-account takes NAMESPACE/NAME, such as sbridge-system/sbridge")
    conf_text = slurm_conf.read() if slurm_conf else None
    if conf_text is not None and "clustername" not in conf_text.lower():
        raise Refusal(
            "--slurm-conf has no ClusterName: give slurm.conf, or the output of `scontrol show config`"
        )

    async def work(systems: Systems) -> list[Check]:
        checks = []
        async for check in examine(
            systems.settings,
            systems.kube,
            systems.slurm,
            service_account=service_account,
            conf_text=conf_text,
        ):
            checks.append(check)
            if not is_data(output):  # at once, since the next may wait for a time-out
                print(paragraph(f"{check.verdict:9}", f"{check.name}: {check.detail}"), flush=True)
                if check.fix:
                    print(paragraph(f"{'':9}fix: ", check.fix))
        return checks

    checks = run(work, context)
    if is_data(output):
        dump({"items": [asdict(check) for check in checks]}, output)
    if failed := sum(check.verdict is Verdict.FAILED for check in checks):
        notice(f"{failed} of {len(checks)} checks failed.")
        raise typer.Exit(1)
