"""Child processes that cannot outlive their parent, however it ends."""

import atexit
import gc
import os
import subprocess
import sys
import threading
from typing import Any


def start_child(module: str, *arguments: str, **options: Any) -> subprocess.Popen[bytes]:
    """Start a module that calls `die_with_parent`. Ctrl-C does not reach it: its parent decides when it ends."""
    # -P keeps the current folder off the path, where a stranger's `apps` or `ml` would shadow ours.
    command = [sys.executable, "-P", "-m", module, *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, **options)


def stop_child(child: subprocess.Popen[bytes]) -> None:
    child.kill()
    child.communicate()


def reduce_gc_overhead() -> None:
    """Imports create a million long-lived objects. Scanning them would take a third of start-up and exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def die_with_parent() -> None:
    """Exit when standard input closes, which it does when the parent dies."""

    def watch() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
