"""Computes in a fresh process, which frees all memory at its end and turns a crash into a readable failure."""

import json
import os
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from apps.catalog.models import Asset, Dataset
from apps.catalog.staging import stage
from apps.jobs.child import OUTPUT_FILE, REQUEST_FILE
from apps.jobs.forkserver import JobProcess
from apps.jobs.limits import ResourceLimits
from apps.jobs.registry import Kind
from ml.contract import Metrics

OUT_FOLDER = "out"
RESUMED_FOLDER = "resumed"  # the checkpoints of earlier attempts
HANDOVER_FOLDER = "handover"  # holds a new checkpoint until it is stored
OUTPUT_TAIL_BYTES = 4000
WATCH_SECONDS = 0.25


class JobFailed(Exception):
    """Carries the message that the analyst reads."""


class Crashed(JobFailed):
    """The process ended without a word."""


class Listener:
    """Takes what the process reports. A job's stores it; this one drops it."""

    def progress(self, share: float, stage: str) -> None: ...

    def update(self, **fields: Any) -> None: ...

    def add_event(self, data: dict[str, Any]) -> None: ...

    def keep_checkpoint(self, file: Path) -> None: ...


def make_request(
    kind: Kind, entry_point: str, parameters: dict[str, Any], inputs: Mapping[str, Asset], scratch: Path
) -> dict[str, Any]:
    """Stage the inputs, and say what the process is to do. It writes to `scratch / OUT_FOLDER`."""
    for name in (OUT_FOLDER, RESUMED_FOLDER, HANDOVER_FOLDER):
        (scratch / name).mkdir()
    as_traces = {slot.name: slot.type is Dataset and not slot.as_folder for slot in kind.inputs}
    return {
        "entry_point": entry_point,
        "parameters_class": f"{kind.parameters.__module__}:{kind.parameters.__name__}",
        "parameters": parameters,
        "inputs": {role: [str(stage(asset, scratch)), as_traces[role]] for role, asset in inputs.items()},
        "arguments": kind.arguments(inputs) if kind.arguments else {},
        "out": str(scratch / OUT_FOLDER),
        "resumed": str(scratch / RESUMED_FOLDER),
        "handover": str(scratch / HANDOVER_FOLDER),
    }


@contextmanager
def time_limit(seconds: float, over: threading.Event) -> Iterator[None]:
    """Sets `over` after so long, for a process that no job's heartbeat watches."""
    (timer := threading.Timer(seconds, over.set)).start()
    try:
        yield
    finally:
        timer.cancel()


def compute(
    listener: Listener, request: dict[str, Any], scratch: Path, over: threading.Event, allowance: ResourceLimits
) -> Metrics:
    """Run the request and store what it reports. The process is killed as soon as `over` is set."""
    (scratch / REQUEST_FILE).write_text(json.dumps(request))
    (output_file := scratch / OUTPUT_FILE).touch()
    read_end, write_end = os.pipe()
    with os.fdopen(read_end, "rb") as messages:
        with os.fdopen(write_end, "wb"):
            child = JobProcess(request["entry_point"], scratch, write_end)
        (watch := _Watchdog(child, over, allowance)).start()
        is_ending = False
        try:
            # A line without its end was cut short by the death of the process.
            for message in (json.loads(line) for line in messages if line.endswith(b"\n")):
                match message.pop("type"):
                    case "result":
                        return dict(message["metrics"])
                    case "error":
                        raise JobFailed(message["message"])
                    case "progress":
                        listener.progress(**message)
                    case "device":
                        listener.update(**message)
                    case "checkpoint":
                        listener.keep_checkpoint(file := scratch / HANDOVER_FOLDER / message["name"])
                        file.unlink()
                    case event:
                        listener.add_event({"type": event, **message})
            is_ending = True  # by itself, and its status says how
        finally:
            if not is_ending:
                child.kill()
            status = child.wait()
            watch.needed = False
    if watch.breach:
        raise JobFailed(watch.breach)
    if last_words := output_file.read_bytes()[-OUTPUT_TAIL_BYTES:].replace(b"\0", b""):
        listener.add_event({"type": "log", "message": last_words.decode(errors="replace")})
    raise Crashed(_describe_exit(status))


class _Watchdog(threading.Thread):
    """Kills the process when it is no longer wanted, or holds too much memory."""

    breach = ""
    needed = True

    def __init__(self, child: JobProcess, over: threading.Event, allowance: ResourceLimits) -> None:
        super().__init__(daemon=True)
        self.child, self.over, self.allowance = child, over, allowance

    def run(self) -> None:
        while not (self.breach or self.over.wait(WATCH_SECONDS)) and self.needed and self.child.pid:
            self.breach = self.allowance.memory_violation(self.child.pid)
        self.child.kill()


def _describe_exit(status: int) -> str:
    if status == -signal.SIGKILL:
        return "The job's process was killed, most likely because the machine ran out of memory."
    if status < 0:
        return f"The job's process crashed ({signal.strsignal(-status)})."
    return f"The job's process ended with status {status} and no result. Its log may say why."
