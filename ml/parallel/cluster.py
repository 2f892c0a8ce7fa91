"""The Dask cluster at DASK_SCHEDULER_ADDRESS. Its certificates are named in Dask's own configuration.

A worker is sent all that it works on, so it needs no password for the database or the storage, and it keeps nothing.
"""

import hashlib
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ml.contract import InputError, Interrupted

if TYPE_CHECKING:
    from distributed import Client, Future

ADDRESS_VARIABLE = "DASK_SCHEDULER_ADDRESS"
INTERFACE_VARIABLE = "MOBILITYWEB_TRAINING_INTERFACE"
SCHEDULER_LOST = "The connection to the cluster's scheduler was lost."
CONNECT_SECONDS = 10
PATIENCE_SECONDS = 60  # for a result, before asking whether any worker is left


def scheduler_address() -> str:
    return os.environ.get(ADDRESS_VARIABLE, "").strip()


def host_of(address: str) -> str:
    return urlsplit(address if "://" in address else f"tcp://{address}").hostname or ""


def is_loopback(address: str) -> bool:
    """By how it is written. A name could be made to lead elsewhere."""
    try:
        return ip_address(host_of(address)).is_loopback
    except ValueError:
        return host_of(address) == "localhost"


def require_tls(address: str) -> None:
    if not (address.startswith("tls://") or is_loopback(address)):
        raise InputError(
            f"The cluster's address {address} is not encrypted, so no record was sent there. Give the scheduler and "
            f"its workers a certificate, and start {ADDRESS_VARIABLE} with tls://."
        )


@contextmanager
def connect() -> Iterator["Client"]:
    """When it closes, or this process dies, the scheduler drops all that was sent."""
    require_tls(address := scheduler_address())
    from distributed import Client  # takes half a second
    from distributed.comm import CommClosedError

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (TypeError, FileNotFoundError) as error:  # Dask's errors where it has no certificate, or finds no file
        raise InputError(f"Dask's configuration names no usable certificate for {address}: {error}") from error
    except (RuntimeError, ValueError) as error:  # a bad port, or a plain address where encryption is required
        raise InputError(f"Dask cannot use the address {address}: {error}") from error
    except OSError as error:
        raise Interrupted(f"The cluster at {address} cannot be reached: {error.__cause__ or error}") from error
    with client:
        try:
            for worker in client.nthreads():
                require_tls(worker)
            yield client
        except Exception as error:  # a client that has lost its scheduler fails in many ways
            if isinstance(error, CommClosedError) or client.status != "running":
                raise Interrupted(SCHEDULER_LOST) from error
            raise


def result_of(future: "Future") -> Any:
    """Dask gives a lost worker's tasks to the others. With no other, it would wait for ever."""
    from distributed import KilledWorker
    from distributed.client import FutureCancelledError

    while True:
        try:
            return future.result(PATIENCE_SECONDS)
        except TimeoutError:
            if future.status == "error":  # the task's own
                raise
            if not future.client.nthreads():
                raise Interrupted("The cluster has lost all its workers.") from None
        except KilledWorker as error:
            raise Interrupted("The cluster's workers keep dying, perhaps for lack of memory.") from error
        except FutureCancelledError as error:
            raise Interrupted(SCHEDULER_LOST) from error


@cache
def code_digest() -> str:
    """Functions are sent by name, so a worker with other code would give other results."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def call_same_code(digest: str, function: Callable[..., Any], *arguments: Any) -> Any:
    if digest != code_digest():
        raise InputError(
            f"The cluster's worker on {socket.gethostname()} has another version of mobilityweb. "
            "Install the same one on every machine."
        )
    return function(*arguments)
