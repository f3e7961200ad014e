"""`sbridge serve`."""


def serve() -> None:
    """Run the bridge. Its settings come from SBRIDGE_* environment variables."""
    import uvloop

    from bridge.logs import configure_logs
    from bridge.service import run_service
    from bridge.settings import load_settings

    settings = load_settings()
    configure_logs(settings.log_level)
    uvloop.run(run_service(settings))
