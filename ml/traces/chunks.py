"""Works on a data set a chunk of whole people at a time, in memory that does not grow with its records."""

from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter

import pyarrow as pa

from ml import resources
from ml.parallel.executors import Result, ordered_map
from ml.progress import ProgressCallback, silent, tracked
from ml.traces.records import Origin, Source, Traces, count_records, read_description, read_owner_tables

RECORDS_PER_PROCESS = 2_000_000  # fewer are done before another process has started
PROCESS_BYTES = 500 * 2**20


def map_chunks(
    function: Callable[[Traces], Result], source: Source, progress: ProgressCallback = silent
) -> Iterator[Result]:
    """``function`` of each chunk, in order. It may run in another process or on the cluster, so it changes nothing.

    The chunks depend on the records alone, and not on the executor.
    """
    if isinstance(source, Traces):
        yield function(source)
        return
    total, task = count_records(source), partial(_apply, function, *read_description(source))
    processes = min(total // RECORDS_PER_PROCESS, resources.affordable_processes(PROCESS_BYTES))
    results = ordered_map(task, map(_without_empty_columns, read_owner_tables(source)), processes)
    yield from map(itemgetter(1), tracked(results, total, progress, itemgetter(0)))


def _without_empty_columns(table: pa.Table) -> pa.Table:
    """They would double what is sent, and ``Traces`` puts them back."""
    return table.select([name for name in table.column_names if table[name].null_count < len(table)])


def _apply(function: Callable[[Traces], Result], timezone: str, origin: Origin, table: pa.Table) -> tuple[int, Result]:
    return len(table), function(Traces(table.to_pandas(), timezone, origin))
