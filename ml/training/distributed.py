"""Runs one training in several processes, for DistributedDataParallel. The job's own process is rank 0."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import torch
from torch import distributed

from ml.training.devices import usable_gpus

JOIN_SECONDS = 10

# Builds a rank's model on its device, and returns the function that trains it. It must be picklable.
RankSetup = Callable[[torch.device], Callable[[], object]]


def rank_and_world_size() -> tuple[int, int]:
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)


def rank_devices(device: torch.device, world_size: int) -> list[torch.device]:
    """A GPU of its own for each rank, or the CPU for all."""
    return list(usable_gpus())[:world_size] if device.type == "cuda" else [device] * world_size


@contextmanager
def spawn_ranks(devices: list[torch.device], setup: RankSetup) -> Iterator[None]:
    """Start a process for each device but the first. The body of the ``with`` runs as rank 0.

    torch.multiprocessing.spawn would start rank 0 too, which then could not reach the job's reporter.
    """
    if (world_size := len(devices)) == 1:
        yield
        return
    spawn = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    with TemporaryDirectory() as folder:
        store_file, ready = f"{folder}/store", spawn.Barrier(world_size)
        processes = [
            spawn.Process(target=_run_rank, args=(setup, devices[rank], store_file, rank, ready), daemon=True)
            for rank in range(1, world_size)
        ]
        try:
            for process in processes:
                process.start()
            while ready.n_waiting < len(processes):  # torch would wait half an hour for a rank that has died
                if not all(process.is_alive() for process in processes):
                    raise RuntimeError("A training process ended as it started, perhaps for lack of memory.")
                time.sleep(0.05)
            ready.wait()
            with _process_group(devices[0], store_file, 0, world_size):
                yield
            for process in processes:
                process.join(JOIN_SECONDS)
        finally:
            for process in processes:
                if process.is_alive():
                    process.kill()


def _run_rank(setup: RankSetup, device: torch.device, store_file: str, rank: int, ready: threading.Barrier) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    train = setup(device)
    ready.wait()
    with _process_group(device, store_file, rank, ready.parties):
        train()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@contextmanager
def _process_group(device: torch.device, store_file: str, rank: int, world_size: int) -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads // world_size))
    store = distributed.FileStore(store_file, world_size)
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, store=store, rank=rank, world_size=world_size)
    try:
        yield
    finally:
        distributed.destroy_process_group()
        torch.set_num_threads(threads)
