"""Jobs that misbehave on purpose. Their process has no Django."""

import os
import resource
import signal
import threading


def stop(parameters, out, reporter):
    """Logs its process's id, and succeeds once that process is resumed."""
    reporter.log(str(os.getpid()))
    os.kill(os.getpid(), signal.SIGSTOP)
    return {"resumed": 1}


def crash(parameters, out, reporter):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.kill(os.getpid(), signal.SIGSEGV)


def hold_60_mb_for_ever(parameters, out, reporter):
    _data = b"x" * 60 * 2**20
    threading.Event().wait()


def save_three_checkpoints(parameters, out, reporter):
    earlier = reporter.last_checkpoint("count")
    for number in range(3):
        (out / "count").write_text(str(number))
        reporter.checkpoint(out / "count")
    return {"resumed_from": int(earlier.read_text()), "other": int(reporter.last_checkpoint("other") is not None)}
