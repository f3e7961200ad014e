"""`sbridge demo`: the bridge at work on the lab, from start to clean-up."""

from bridge.cli.lab import Release, ReleaseOption, progress_printer


def demo(release: ReleaseOption = Release.NEW) -> None:
    """Start the lab, run gangs and batch jobs on it, and clean up. Needs root."""
    from bridge.lab.demo import run_demo

    run_demo(release.value, progress_printer())
