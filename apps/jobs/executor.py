"""Runs an entry point in a fresh process, which frees all memory at its end and turns a crash into a message."""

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
from apps.jobs.limits import MB, ResourceLimits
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
    """The process ended with neither a result nor an error, or it lost one that did part of its work."""


class Listener:
    """Receives what the process reports. This base class discards it; the runner's subclass stores it."""

    def progress(self, share: float, stage: str) -> None: ...

    def update(self, **fields: Any) -> None: ...

    def add_event(self, data: dict[str, Any]) -> None: ...

    def keep_checkpoint(self, file: Path) -> None: ...


def make_request(
    kind: Kind,
    entry_point: str,
    parameters: dict[str, Any],
    inputs: Mapping[str, Asset],
    scratch: Path,
    with_records: bool = True,
) -> dict[str, Any]:
    """Stage the inputs, and say what the process is to do. It writes to `scratch / OUT_FOLDER`."""
    for name in (OUT_FOLDER, RESUMED_FOLDER, HANDOVER_FOLDER):
        (scratch / name).mkdir()
    staged = {
        spec.name: [str(stage(asset, scratch, with_records)), spec.type is Dataset and not spec.as_folder]
        for spec in kind.inputs
        if (asset := inputs.get(spec.name)) and not spec.grows
    }
    return {
        "entry_point": entry_point,
        "parameters_class": f"{kind.parameters.__module__}:{kind.parameters.__name__}",
        "parameters": kind.own_values(parameters),
        "inputs": staged,
        "arguments": kind.arguments(inputs) if kind.arguments else {},
        "out": str(scratch / OUT_FOLDER),
        "resumed": str(scratch / RESUMED_FOLDER),
        "handover": str(scratch / HANDOVER_FOLDER),
    }


@contextmanager
def time_limit(seconds: float, stop: threading.Event) -> Iterator[None]:
    """Sets `stop` after this many seconds, for a process that no job's heartbeat watches."""
    (timer := threading.Timer(seconds, stop.set)).start()
    try:
        yield
    finally:
        timer.cancel()


def compute(
    listener: Listener, request: dict[str, Any], scratch: Path, stop: threading.Event, limits: ResourceLimits
) -> Metrics:
    """Run the request and pass on what it reports. The process is killed as soon as `stop` is set."""
    (scratch / REQUEST_FILE).write_text(json.dumps(request | {"memory": limits.memory_mb * MB}))
    (output_file := scratch / OUTPUT_FILE).touch()
    read_end, write_end = os.pipe()
    with os.fdopen(read_end, "rb") as messages:
        with os.fdopen(write_end, "wb"):
            child = JobProcess(request["entry_point"], scratch, write_end)
        (watchdog := _Watchdog(child, stop, limits)).start()
        has_exited = False
        try:
            # A line without a newline was cut short when the process died.
            for message in (json.loads(line) for line in messages if line.endswith(b"\n")):
                match message.pop("type"):
                    case "result":
                        return dict(message["metrics"])
                    case "error":
                        raise JobFailed(message["message"])
                    case "interrupted":
                        raise Crashed(message["message"])
                    case "progress":
                        listener.progress(**message)
                    case "device":
                        listener.update(**message)
                    case "checkpoint":
                        listener.keep_checkpoint(file := scratch / HANDOVER_FOLDER / message["name"])
                        file.unlink()
                    case event:
                        listener.add_event({"type": event, **message})
            has_exited = True  # the process closed the pipe itself, and its exit status says why
        finally:
            if not has_exited:
                child.kill()
            status = child.wait()
            watchdog.is_needed = False
    if watchdog.violation:
        raise JobFailed(watchdog.violation)
    if output_tail := output_file.read_bytes()[-OUTPUT_TAIL_BYTES:].replace(b"\0", b""):
        listener.add_event({"type": "log", "message": output_tail.decode(errors="replace")})
    raise Crashed(_describe_exit(status))


class _Watchdog(threading.Thread):
    """Kills the process when `stop` is set, or when it uses too much memory."""

    violation = ""
    is_needed = True

    def __init__(self, child: JobProcess, stop: threading.Event, limits: ResourceLimits) -> None:
        super().__init__(daemon=True)
        self.child, self.stop, self.limits = child, stop, limits

    def run(self) -> None:
        while not (self.violation or self.stop.wait(WATCH_SECONDS)) and self.is_needed and self.child.pid:
            self.violation = self.limits.memory_violation(self.child.pid)
        self.child.kill()


def _describe_exit(status: int) -> str:
    if status == -signal.SIGKILL:
        return "The job's process was killed, most likely because the machine ran out of memory."
    if status < 0:
        return f"The job's process crashed ({signal.strsignal(-status)})."
    return f"The job's process ended with status {status} and no result. Its log may say why."
