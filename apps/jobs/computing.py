"""Computes in a fresh process, which frees all memory at its end and turns a crash into a readable failure."""

import json
import os
import signal
import subprocess
import threading
from pathlib import Path
from typing import Any

from apps.core.processes import start_child, stop_child
from apps.jobs.states import Attempt
from ml.contract import Metrics

OUTPUT_TAIL_BYTES = 4000


class JobFailed(Exception):
    """Carries the message that the analyst reads."""


def compute(attempt: Attempt, request: dict[str, Any], scratch: Path, over: threading.Event) -> Metrics:
    """Run the request and store what it reports. The process is killed as soon as `over` is set."""
    request_file, output_file = scratch / "request.json", scratch / "output.log"
    request_file.write_text(json.dumps(request))
    read_end, write_end = os.pipe()
    with os.fdopen(read_end, "rb") as messages:
        with os.fdopen(write_end, "wb"), output_file.open("wb") as output:
            child = start_child(
                "apps.jobs.child",
                str(request_file),
                str(write_end),
                pass_fds=[write_end],
                stdout=output,
                stderr=subprocess.STDOUT,
                # OpenMP's threads spin by default, which slows a job tenfold once anything else wants a core.
                env={"OMP_WAIT_POLICY": "PASSIVE", **os.environ, "TMPDIR": str(scratch)},
            )
        threading.Thread(target=_kill_when, args=(over, child), daemon=True).start()
        try:
            # A line without its end was cut short by the death of the process.
            for message in (json.loads(line) for line in messages if line.endswith(b"\n")):
                match message.pop("type"):
                    case "result":
                        return dict(message["metrics"])
                    case "error":
                        raise JobFailed(message["message"])
                    case "progress" | "device":
                        attempt.update(**message)
                    case event:
                        attempt.add_event({"type": event, **message})
            status = child.wait()
        finally:
            stop_child(child)
    if last_words := output_file.read_bytes()[-OUTPUT_TAIL_BYTES:].replace(b"\0", b""):
        attempt.log(last_words.decode(errors="replace"))
    raise JobFailed(_explain(status))


def _kill_when(over: threading.Event, child: subprocess.Popen[bytes]) -> None:
    over.wait()
    child.kill()


def _explain(status: int) -> str:
    if status == -signal.SIGKILL:
        return "The job's process was killed, most likely because the machine ran out of memory. Try less data."
    if status < 0:
        return f"The job's process crashed ({signal.strsignal(-status)})."
    return f"The job's process ended with status {status} and no result. Its log may say why."
