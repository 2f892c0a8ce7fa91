"""Restarts Celery's processes and the private servers when they die, and cleans up this machine's disk."""

import argparse
import logging
import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from django.conf import settings
from django.db import Error, connection

from apps.core.processes import start_child, stop_child
from apps.jobs import machines
from mobilityweb.embedded import servers
from mobilityweb.home import StartError

QUEUES = ("io", "cpu", "gpu")
POLL_SECONDS = 3
# Threads are enough: a task only watches over the subprocess that computes.
WORKER = ["worker", "--pool=threads", "--without-gossip", "--without-mingle", "--without-heartbeat"]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Process:
    """A worker for some queues or, with none, beat."""

    role: str
    queues: str = ""
    slots: int = 1
    gpus: list[machines.Gpu] = field(default_factory=list)

    @property
    def name(self) -> str:
        from apps.jobs.models import Worker

        return Worker.name_for(self.role, os.getpid())

    def start(self) -> subprocess.Popen[bytes]:
        command = ["beat", "--scheduler=celery.beat:Scheduler"]
        if self.queues:
            command = [*WORKER, f"--queues={self.queues}", f"--concurrency={self.slots}", f"--hostname={self.name}"]
            command.append("--disable-prefetch")  # a busy worker would sit on a job that a free one could take
        environment = os.environ | {"MOBILITYWEB_HOME": str(settings.HOME)}
        if self.gpus or self.queues != "gpu":
            environment["CUDA_VISIBLE_DEVICES"] = ",".join(gpu.uuid for gpu in self.gpus)
        # In the home, because a worker imports from its current folder.
        return start_child("mobilityweb.celery", "--quiet", *command, cwd=settings.HOME, env=environment)


BEAT_PROCESSES = [Process("upkeep", "upkeep"), Process("beat")]


def add_worker_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--queues", type=_queues, default=QUEUES, help=f"which of {','.join(QUEUES)} to serve here (default: all)"
    )
    parser.add_argument("--slots", type=_count, default=2, help="how many io and cpu jobs run at once (default: 2)")
    parser.add_argument("--gpus-per-job", type=_count, default=1, help="how many GPUs make one slot (default: 1)")


def _queues(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if not set(names) <= set(QUEUES):
        raise argparse.ArgumentTypeError(f"give some of {','.join(QUEUES)}")
    return names


def _count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 12:
        raise argparse.ArgumentTypeError("give a whole number from 1 to 12")
    return int(text)


def workers(options: argparse.Namespace) -> list[Process]:
    """Trainings have processes of their own, so that no short job waits behind one."""
    from apps.jobs.queues import CPU_TRAINING

    processes = _gpu_workers(options.gpus_per_job) if "gpu" in options.queues else []
    if short := [queue for queue in ("io", "cpu") if queue in options.queues]:
        processes.append(Process("-".join(short), ",".join(short), options.slots))
    if "cpu" in options.queues:
        processes.append(Process(CPU_TRAINING, CPU_TRAINING))
    return processes


def _gpu_workers(gpus_per_slot: int) -> list[Process]:
    gpus = _gpus_to_use()
    if len(gpus) % gpus_per_slot or (gpus_per_slot > 1 and not gpus):
        raise StartError(f"This machine has {len(gpus)} GPUs to use, which do not make slots of {gpus_per_slot}.")
    slots = [gpus[first : first + gpus_per_slot] for first in range(0, len(gpus), gpus_per_slot)]
    return [Process(f"gpu{slot[0].index}", "gpu", gpus=slot) for slot in slots] or [Process("gpu", "gpu")]


def _gpus_to_use() -> list[machines.Gpu]:
    """An old card's slot would take trainings to the CPU while a good card stands idle."""
    gpus = machines.gpus()
    if len(gpus) < 2 or len(faults := machines.gpu_faults()) == len(gpus):
        return gpus
    for gpu in gpus:
        if gpu.uuid in faults:
            logger.warning("GPU %s, the %s, gets no slot, because %s.", gpu.index, gpu.name, faults[gpu.uuid])
    return [gpu for gpu in gpus if gpu.uuid not in faults]


@contextmanager
def supervise(processes: list[Process]) -> Iterator[None]:
    from apps.jobs import sweeper

    def restart_exited() -> None:
        while not stopping.wait(POLL_SECONDS):
            with _log_errors():
                servers.revive(settings.HOME)
            for index, child in enumerate(children):
                if child.poll() is not None:
                    logger.warning("Starting %s again", processes[index].name)
                    with _log_errors():
                        stop_child(child)
                        children[index] = processes[index].start()

    def clean_up() -> None:  # apart, because it waits for a database that is down
        while not stopping.wait(POLL_SECONDS):
            with _log_errors():
                sweeper.clean_up_home()
            connection.close()

    children, stopping = [process.start() for process in processes], threading.Event()
    (watcher := threading.Thread(target=restart_exited, daemon=True)).start()
    threading.Thread(target=clean_up, daemon=True).start()
    try:
        yield
    finally:
        stopping.set()
        watcher.join()
        for child in children:
            stop_child(child)
        connection.close()  # it has lain idle, and the server may have restarted since
        with suppress(Error):  # the sweeper finds them later
            sweeper.release_workers([process.name for process in processes])


@contextmanager
def _log_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logger.warning("Trying again shortly: %s", error)
