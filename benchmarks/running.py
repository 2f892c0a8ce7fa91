"""Ways to run the product that keep a measurement apart from everything else."""

import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from ml.contract import Metrics, Parameters, Reporter

COMMAND = [sys.executable, "-P", "-m", "mobilityweb"]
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


def own_home(folder: str) -> Path:
    """Point this process and its commands at the folder, so that no real installation is touched."""
    for variable in ("DATABASE_URL", "REDIS_URL", "MOBILITYWEB_STORAGE_URL", "MOBILITYWEB_URL"):
        os.environ.pop(variable, None)
    os.environ |= {"MOBILITYWEB_HOME": folder, "DJANGO_SETTINGS_MODULE": "mobilityweb.settings"}
    return Path(folder)


@contextmanager
def installation() -> Iterator[Path]:
    """A new home with its servers, for this process and its commands. Django allows a process only one."""
    with TemporaryDirectory() as home:
        own_home(home)  # before Django reads its settings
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
