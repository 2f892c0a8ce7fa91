"""A data set as an entry point gets it: a job streams it from its folder, and a notebook passes it whole."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ml.metadata import Metadata
from ml.progress import ProgressCallback, silent, tracked
from ml.traces.records import CHUNK_ROWS, Origin, Traces, count_records, read_batches, read_chunks, read_description

Source = Traces | Path


def chunks_of(source: Source, rows: int = CHUNK_ROWS, progress: ProgressCallback = silent) -> Iterator[Traces]:
    chunks = [source] if isinstance(source, Traces) else read_chunks(source, rows)
    return tracked(chunks, size_of(source), progress, lambda chunk: len(chunk.records))


def size_of(source: Source) -> int:
    return len(source.records) if isinstance(source, Traces) else count_records(source)


def read_metadata(source: Source) -> Metadata:
    """What a few columns tell."""
    columns = ["person", "trajectory", "probability", "split"]
    tables = (
        [source.records]
        if isinstance(source, Traces)
        else (batch.to_pandas() for batch in read_batches(source, columns=columns))
    )
    counts: Counter[str] = Counter()
    splits: set[str] = set()
    for table in tables:
        counts.update(table[columns].count().to_dict())
        splits.update(table["split"].dropna().unique())
    filled, has_owners = counts["probability"], counts["person"] + counts["trajectory"] > 0
    return Metadata(size_of(source) - filled, filled, has_owners, splits=splits)


def timezone_of(source: Source) -> str:
    return source.timezone if isinstance(source, Traces) else read_description(source)[0]


def origin_of(source: Source) -> Origin:
    return source.origin if isinstance(source, Traces) else read_description(source)[1]
