"""One map, with two executors. Results come in the items' order, so they do not depend on who ran what."""

import logging
import os
import pickle
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from ml.contract import Interrupted
from ml.parallel import cluster

if TYPE_CHECKING:
    from distributed import Client

Item = TypeVar("Item")
Result = TypeVar("Result")

ITEMS_PER_THREAD = 2  # are under way at once, so that no thread waits for its next
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")

logger = logging.getLogger(__name__)
_function: Callable[[Any], Any]  # of a process in the pool


def ordered_map(function: Callable[[Item], Result], items: Iterable[Item], processes: int = 1) -> Iterator[Result]:
    """On the cluster if there is one, or else in this many processes. Only a few items are taken ahead."""
    if cluster.scheduler_address():
        with cluster.connect() as client:
            if workers := client.nthreads():
                logger.info("Workers of the cluster that share this step: %d.", len(workers))
                yield from _on_cluster(client, function, items)
                return
        logger.info("The cluster has no worker, so this step runs on the job's own machine.")
    yield from _in_processes(function, items, processes) if processes > 1 else map(function, items)


def _on_cluster(client: "Client", function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    import cloudpickle

    # As a task of its own, the function travels once to each worker, and is rebuilt if that worker is lost.
    call = partial(client.submit, cluster.call_same_code, cluster.code_digest(), pure=False)
    shared = call(pickle.loads, cloudpickle.dumps(function))
    pending: deque[Any] = deque()
    for item in items:
        pending.append(call(_call_pickled, shared, pickle.dumps(item)))  # as bytes, which Dask does not search
        if len(pending) >= ITEMS_PER_THREAD * sum(client.nthreads().values()):  # workers may join or leave
            yield cluster.result_of(pending.popleft())
    while pending:
        yield cluster.result_of(pending.popleft())


def _call_pickled(function: Callable[[Any], Any], item: bytes) -> Any:
    return function(pickle.loads(item))


def _in_processes(function: Callable[[Item], Result], items: Iterable[Item], processes: int) -> Iterator[Result]:
    import loky  # unlike multiprocessing, it neither forks nor runs a notebook's or a script's main module again

    environment = ONE_THREAD | {"PYTHONSAFEPATH": "1"}
    pool = loky.ProcessPoolExecutor(processes, initializer=_start, initargs=(function, os.getpid()), env=environment)
    pending: deque[Any] = deque()
    try:
        for item in items:
            pending.append(pool.submit(_call, item))
            if len(pending) >= ITEMS_PER_THREAD * processes:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except loky.BrokenProcessPool as error:
        raise Interrupted("One of the job's processes died, most likely for lack of memory.") from error
    finally:
        pool.shutdown()


def _start(function: Callable[[Any], Any], parent: int) -> None:
    global _function
    _function = function

    def exit_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


def _call(item: Any) -> Any:
    return _function(item)
