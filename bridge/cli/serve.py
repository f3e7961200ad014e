"""`sbridge serve`."""

import gc
import os
import sys

# The cache is many long-lived objects, which Python's default of 700 would have it search again and again.
_OBJECTS_PER_COLLECTION = 50_000


def serve() -> None:
    """Run the bridge. Its settings come from SBRIDGE_* environment variables."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    import structlog
    import uvloop

    from bridge.kube.lease import Deposed
    from bridge.logs import configure_logs
    from bridge.service import run_service
    from bridge.settings import load_settings

    settings = load_settings()
    configure_logs(settings.log_level)
    try:
        uvloop.run(run_service(settings))
    except Deposed as error:
        # A fresh process is the surest way to forget everything that it knew as the leader.
        structlog.get_logger().warning("starting again as a standby", cause=str(error))
        os.execv(sys.executable, sys.orig_argv)
