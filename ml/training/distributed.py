"""Runs one training in several processes, for DistributedDataParallel. The job's own process is rank 0.

Every other rank is this module run as a program, on this machine or by a worker of the cluster.
"""

import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Protocol

import psutil
import torch
from torch import distributed

from ml.contract import InputError, Interrupted
from ml.training.devices import best_device, usable_gpus

LOOPBACK = "127.0.0.1"
START_TIMEOUT = timedelta(minutes=5)
EXIT_SECONDS = 2  # for the news that a rank has ended, once its connection has

TrainRank = Callable[[torch.device], object]  # it must be picklable


def rank_and_world_size() -> tuple[int, int]:
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)


def ipv4_addresses() -> dict[str, str]:
    """Of this machine, by network interface."""
    interfaces = psutil.net_if_addrs().items()
    return {name: each.address for name, found in interfaces for each in found[::-1] if each.family == socket.AF_INET}


@dataclass(frozen=True)
class Rendezvous:
    """Where the ranks meet. They talk on one interface, and listen on no other."""

    host: str
    port: int
    interface: str
    world_size: int

    @contextmanager
    def process_group(self, store: distributed.Store, rank: int, device: torch.device) -> Iterator[None]:
        os.environ.update(GLOO_SOCKET_IFNAME=self.interface, NCCL_SOCKET_IFNAME=f"={self.interface}")
        threads = torch.get_num_threads()
        if self.host == LOOPBACK:  # the ranks share this machine's cores
            torch.set_num_threads(max(1, threads // self.world_size))
        backend = "nccl" if device.type == "cuda" else "gloo"
        distributed.init_process_group(backend, store=store, rank=rank, world_size=self.world_size)
        try:
            yield
        finally:
            distributed.destroy_process_group()
            torch.set_num_threads(threads)


@dataclass(frozen=True)
class RankRequest:
    train: TrainRank
    rank: int
    device: torch.device  # a GPU with no index is the machine's first usable one
    rendezvous: Rendezvous

    def run(self) -> None:
        device = best_device() if self.device.type == "cuda" and self.device.index is None else self.device
        if device.type == "cuda":
            torch.cuda.set_device(device)
        store = distributed.TCPStore(self.rendezvous.host, self.rendezvous.port, timeout=START_TIMEOUT)
        store.add("ready", 1)
        with self.rendezvous.process_group(store, self.rank, device):
            self.train(device)


@contextmanager
def rank_process(request: RankRequest) -> Iterator[subprocess.Popen[bytes]]:
    """It ends when its input is closed, as it is when this process dies."""
    with subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE) as process:
        assert process.stdin
        try:
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            yield process
        finally:
            process.kill()


class Launcher(Protocol):
    def __call__(self, requests: Sequence[RankRequest], stack: ExitStack) -> Callable[[], bool]:
        """Start these ranks, until the stack closes. Returns a function that says whether any has ended."""


def launch_here(requests: Sequence[RankRequest], stack: ExitStack) -> Callable[[], bool]:
    processes = [stack.enter_context(rank_process(request)) for request in requests]
    return lambda: any(process.poll() is not None for process in processes)


@dataclass(frozen=True)
class Ranks:
    """The processes of a training."""

    world_size: int = 1
    launch: Launcher = launch_here
    interface: str = ""  # the loopback, unless ranks are on other machines

    @property
    def are_local(self) -> bool:
        return self.launch is launch_here

    @contextmanager
    def start(self, device: torch.device, train: TrainRank) -> Iterator[None]:
        """Start the other ranks. The body of the ``with`` runs as rank 0, which can reach the job's reporter."""
        if self.world_size == 1:
            yield
            return
        store, rendezvous = self._listen()
        devices = list(usable_gpus()) if device.type == "cuda" and self.are_local else None
        requests = [
            RankRequest(train, rank, devices[rank] if devices else torch.device(device.type), rendezvous)
            for rank in range(1, self.world_size)
        ]
        with ExitStack() as stack:
            has_ended, deadline = self.launch(requests, stack), time.monotonic() + START_TIMEOUT.total_seconds()
            while store.add("ready", 0) < len(requests):  # torch would wait half an hour for a rank that has died
                if has_ended() or time.monotonic() > deadline:
                    raise Interrupted("A training process did not start. It may lack memory, or a route to the job.")
                time.sleep(0.05)
            with rendezvous.process_group(store, 0, device):
                try:
                    yield
                except RuntimeError as error:  # torch has no class of its own for a lost peer
                    time.sleep(EXIT_SECONDS)
                    if has_ended():
                        raise Interrupted("One of the training's processes was lost.") from error
                    raise

    def _listen(self) -> tuple[distributed.Store, Rendezvous]:
        addresses = ipv4_addresses()
        interface = self.interface or next(name for name, address in addresses.items() if address == LOOPBACK)
        if interface not in addresses:
            raise InputError(f"This machine has no network interface “{interface}” with an IPv4 address.")
        listener = socket.create_server((addresses[interface], 0))  # torch's own would listen on every interface
        host, port = listener.getsockname()
        store = distributed.TCPStore(
            host, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
        )
        return store, Rendezvous(host, port, interface, self.world_size)


ONE_RANK = Ranks()


def _exit_when_input_closes() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    request = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_when_input_closes, daemon=True).start()
    request.run()
