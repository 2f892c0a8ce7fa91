"""Trains in one process or several, through DistributedDataParallel. The job's own process is the first of them."""

import multiprocessing
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import distributed

from ml.forecasting.network import Network
from ml.forecasting.trainer import Course, Learner, Record, Supervisor, Validate
from ml.progress import Progress
from ml.training.devices import usable_gpus

PARTING_SECONDS = 10


def fit(network: Network, course: Course, validate: Validate, progress: Progress, processes: int = 1) -> Record:
    checkpoint = progress.reporter.last_checkpoint(course.checkpoint_name)
    if checkpoint and not course.can_resume(checkpoint):
        progress.reporter.log(f"{course.title}: the checkpoint is of another plan, so this starts from the beginning.")
        checkpoint = None
    devices = list(usable_gpus())[:processes] if network.device.type == "cuda" else [network.device] * processes
    with _helpers(course, checkpoint, devices):
        return Supervisor(Learner(network, course, checkpoint), validate, progress).run()


@contextmanager
def _helpers(course: Course, checkpoint: Path | None, devices: list[torch.device]) -> Iterator[None]:
    if (processes := len(devices)) == 1:
        yield
        return
    spawn = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    with TemporaryDirectory() as folder:
        meeting, ready = f"{folder}/meeting", spawn.Barrier(processes)
        helpers = [
            spawn.Process(target=_help, args=(course, checkpoint, devices[rank], meeting, rank, ready), daemon=True)
            for rank in range(1, processes)
        ]
        try:
            for helper in helpers:
                helper.start()
            while ready.n_waiting < len(helpers):  # torch would wait half an hour for one that died on its way
                if not all(helper.is_alive() for helper in helpers):
                    raise RuntimeError("A training process ended as it started, perhaps for lack of memory.")
                time.sleep(0.05)
            ready.wait()
            with _group(devices[0], meeting, 0, processes):
                yield
            for helper in helpers:
                helper.join(PARTING_SECONDS)
        finally:
            for helper in filter(multiprocessing.process.BaseProcess.is_alive, helpers):
                helper.kill()


def _help(
    course: Course, checkpoint: Path | None, device: torch.device, meeting: str, rank: int, ready: threading.Barrier
) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    network = Network(course.lessons.shape, course.dropout).to(device)  # the first process sends its weights
    ready.wait()
    with _group(device, meeting, rank, ready.parties):
        Learner(network, course, checkpoint).run()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@contextmanager
def _group(device: torch.device, meeting: str, rank: int, processes: int) -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads // processes))
    store = distributed.FileStore(meeting, processes)
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, store=store, rank=rank, world_size=processes)
    try:
        yield
    finally:
        distributed.destroy_process_group()
        torch.set_num_threads(threads)
