"""Ways to run the product that keep a measurement apart from everything else."""

import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import httpx
import psutil

from ml.contract import Metrics, Parameters, Reporter

COMMAND = [sys.executable, "-P", "-m", "mobilityweb"]
POLL_SECONDS = 0.1
Measured = tuple[Metrics, float, float]


def alone(job: Callable[..., Metrics], parameters: Parameters, out: Path, **inputs: Path) -> Measured:
    """A job's metrics, seconds and peak megabytes, in a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measured, job, parameters, out, inputs).result()


def _measured(job: Callable[..., Metrics], parameters: Parameters, out: Path, inputs: dict[str, Path]) -> Measured:
    start = time.perf_counter()
    metrics = job(parameters, out, Reporter(), **inputs)
    # getrusage would report the parent's peak, which a process inherits.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return metrics, time.perf_counter() - start, int(peak) / 1024


class Usage(NamedTuple):
    metrics: Metrics
    seconds: float
    cpu_seconds: float
    megabytes: float


def with_its_processes(job: Callable[..., Metrics], *arguments: object, **inputs: object) -> Usage:
    """What a job and the processes that it starts use together. Memory is polled, and leaves out mapped files."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        process, peak = psutil.Process(executor.submit(os.getpid).result()), 0
        future = executor.submit(_timed, job, arguments, inputs)
        while not wait([future], POLL_SECONDS).done:
            peak = max(peak, sum(map(_anonymous_kilobytes, [process, *process.children(recursive=True)])))
        return Usage(*future.result(), peak / 1024)


def _timed(job: Callable[..., Metrics], arguments: tuple, inputs: dict[str, object]) -> tuple[Metrics, float, float]:
    before = os.times()
    metrics, after = job(*arguments, **inputs), os.times()
    return metrics, after.elapsed - before.elapsed, sum(after[:4]) - sum(before[:4])


def _anonymous_kilobytes(process: psutil.Process) -> int:
    with suppress(OSError, IndexError):  # it has ended
        return int(Path(f"/proc/{process.pid}/status").read_text().partition("RssAnon:")[2].split()[0])
    return 0


def own_home(folder: str) -> Path:
    """Point this process and its commands at the folder, so that no real installation is touched."""
    for variable in ("DATABASE_URL", "REDIS_URL", "MOBILITYWEB_STORAGE_URL", "MOBILITYWEB_URL"):
        os.environ.pop(variable, None)
    os.environ |= {"MOBILITYWEB_HOME": folder, "DJANGO_SETTINGS_MODULE": "mobilityweb.settings"}
    return Path(folder)


@contextmanager
def installation(**variables: str) -> Iterator[Path]:
    """A new home with its servers, for this process and its commands. Django allows a process only one."""
    with TemporaryDirectory() as home:
        own_home(home)  # before Django reads its settings
        os.environ |= variables
        from mobilityweb.cli.services import services

        with services():
            yield Path(home)


@contextmanager
def signed_in(*flags: str) -> Iterator[httpx.Client]:
    with subprocess.Popen([*COMMAND, "up", "--port", "0", *flags], stdout=subprocess.PIPE, text=True) as up:
        try:
            link = next(line.strip() for line in up.stdout or [] if "token=" in line)
            with httpx.Client(base_url=link.partition("/sign-in/")[0], trust_env=False, timeout=600) as client:
                client.get(link)
                yield client
        finally:
            up.terminate()
