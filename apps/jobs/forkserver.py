"""Forks each job's process from a server that has already imported its code, which takes seconds.

    worker --> server --> monitor --> job

The server only imports, so it holds no data and no GPU. A monitor tells the worker its job's pid and exit status, and
kills the job when the worker closes the socket or dies.
"""

import gc
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from apps.core.processes import die_with_parent
from apps.jobs import child
from ml import resources

ENVIRONMENT = {
    "OMP_WAIT_POLICY": "PASSIVE",  # OpenMP's threads spin by default, which slows a job tenfold on a busy machine
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # should an import ask for a GPU, CUDA's own check would not survive a fork
}
MAX_MESSAGE_BYTES = 8192

_starting = threading.Lock()
_server: tuple[subprocess.Popen[bytes], socket.socket] | None = None


class JobProcess:
    """Runs `child` in the scratch folder, with `events` as its pipe. `pid` is None if the server died first."""

    def __init__(self, entry_point: str, scratch: Path, events: int) -> None:
        self._socket, monitor_end = socket.socketpair()
        with monitor_end:
            message = json.dumps([entry_point.partition(":")[0], str(scratch)]).encode()
            socket.send_fds(_running_server(), [message], [monitor_end.fileno(), events])
        self._replies = self._socket.makefile()
        self.pid = self._reply()

    def wait(self) -> int:
        """The exit status, as `subprocess` gives it. Call it once."""
        with self._socket, self._replies:
            status = self._reply()
        return -signal.SIGKILL if status is None else status

    def kill(self) -> None:
        with suppress(OSError):  # it has ended
            self._socket.shutdown(socket.SHUT_WR)

    def _reply(self) -> int | None:
        return int(line) if (line := self._replies.readline()) else None


def _running_server() -> socket.socket:
    global _server
    with _starting:
        if _server is None or _server[0].poll() is not None:
            worker_end, server_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with server_end:
                command = [sys.executable, "-P", "-m", __name__]
                environment = ENVIRONMENT | resources.thread_limits() | os.environ
                process = subprocess.Popen(
                    command,
                    stdin=server_end.fileno(),
                    stdout=subprocess.DEVNULL,
                    env=environment,
                    start_new_session=True,
                )
            _server = process, worker_end
        return _server[1]


def _serve() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that monitors leave no zombies
    requests = socket.socket(fileno=os.dup(0))
    while True:
        message, descriptors, *_ = socket.recv_fds(requests, MAX_MESSAGE_BYTES, 2)
        if not message:
            return
        module, scratch = json.loads(message)
        _import(module)
        if os.fork() == 0:
            requests.close()
            _exit_after(_monitor, Path(scratch), *descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def _import(module: str) -> None:
    gc.disable()  # there is nothing to collect yet, and looking takes a third of the time
    with suppress(Exception):  # the job meets the same error, and reports it
        import_module(module)
        if "torch" in sys.modules:
            import_module("torch._dynamo")  # every optimiser loads it
    gc.freeze()  # or a job's first collection would copy all these pages
    gc.enable()


def _monitor(scratch: Path, line: int, events: int) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.dup2(line, 0)
    os.close(line)
    if (pid := os.fork()) == 0:
        _exit_after(_run_job, scratch, events)
    os.close(events)

    def kill_when_hung_up() -> None:
        with suppress(OSError):
            os.read(0, 1)
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)

    threading.Thread(target=kill_when_hung_up, daemon=True).start()
    with suppress(OSError):
        os.write(0, b"%d\n" % pid)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with suppress(OSError):
        os.write(0, b"%d\n" % status)


def _run_job(scratch: Path, events: int) -> None:
    os.setsid()
    os.set_inheritable(events, False)
    die_with_parent()  # ends it with the worker, even if the monitor is gone
    child.main(scratch, events)


def _exit_after(function: Callable[..., None], *arguments: object) -> None:
    """A forked process must never return into the server's loop, and unloading torch is time lost."""
    try:
        function(*arguments)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(1)


if __name__ == "__main__":
    _exit_after(_serve)
