"""`mobilityweb worker`: workers that share only the database, Redis and storage with the dashboard."""

import argparse
import threading
from collections.abc import Callable
from contextlib import suppress

from mobilityweb.cli.services import require_current, services
from mobilityweb.cli.supervisor import Process, add_worker_flags, supervise, workers


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("mobilityweb worker", description="Run jobs. Ctrl-C hands them back.")
    add_worker_flags(parser)
    options = parser.parse_args(argv)
    return keep_running(lambda: workers(options))


def keep_running(plan: Callable[[], list[Process]]) -> int:
    # It never migrates, which would pull the schema from under a dashboard of an older version.
    with suppress(KeyboardInterrupt), services(migrate=False):
        require_current()
        with supervise(processes := plan()):
            print(f"Running {', '.join(process.name for process in processes)}. Ctrl-C stops it.", flush=True)
            threading.Event().wait()
    return 0
