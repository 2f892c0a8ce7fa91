"""A data set as an entry point gets it: a job streams it from its folder, and a notebook passes it whole."""

from collections.abc import Iterator
from pathlib import Path

from ml.traces.records import CHUNK_ROWS, Origin, Traces, count_records, read_chunks, read_description

Source = Traces | Path


def chunks_of(source: Source, rows: int = CHUNK_ROWS) -> Iterator[Traces]:
    return iter([source]) if isinstance(source, Traces) else read_chunks(source, rows)


def size_of(source: Source) -> int:
    return len(source.records) if isinstance(source, Traces) else count_records(source)


def timezone_of(source: Source) -> str:
    return source.timezone if isinstance(source, Traces) else read_description(source)[0]


def origin_of(source: Source) -> Origin:
    return source.origin if isinstance(source, Traces) else read_description(source)[1]
