"""A data set's moves, found once at import, and counted between whichever zones a page asks for."""

import io
import tempfile
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import pandas as pd
import pyarrow as pa

from apps.catalog import storage
from apps.catalog.models import Dataset, ZoneSet
from apps.catalog.tables import Table
from ml.traces.profiling.flows import Flows, count_flows
from ml.traces.profiling.measuring import MOVES_FOLDER
from ml.traces.zones import Cells, Zones

# Moves are only ever read whole, so a row is a Parquet file. Unlike one in storage, it commits with the records.
MOVES = Table("moves", "chunk bigint GENERATED ALWAYS AS IDENTITY, file bytea STORAGE EXTERNAL")
SCHEMA = pa.schema({"file": pa.binary()})

Zoning = ZoneSet | int  # or a resolution of H3


def load(dataset: Dataset, measured: Path) -> int:
    files = (measured / MOVES_FOLDER).iterdir()
    return MOVES.load(dataset, SCHEMA, (pa.record_batch([[path.read_bytes()]], SCHEMA) for path in files))


def flows(dataset: Dataset, zoning: Zoning) -> Flows:
    return _flows(dataset, dataset.digest, zoning)


@lru_cache(maxsize=2)
def zones(zoning: Zoning) -> Zones:
    if isinstance(zoning, int):
        return Cells(zoning)
    with tempfile.TemporaryDirectory() as folder:
        storage.fetch(zoning.folder, zoning.files, Path(folder))
        return Zones.read(Path(folder))


@lru_cache(maxsize=8)
def _flows(dataset: Dataset, digest: str, zoning: Zoning) -> Flows:
    """The digest is there for the cache's key: erasing a person changes it."""
    return count_flows(_chunks(dataset), zones(zoning))


def _chunks(dataset: Dataset) -> Iterator[pd.DataFrame]:
    for chunk in MOVES.select(dataset, "SELECT chunk FROM {table}"):
        [(file,)] = MOVES.select(dataset, "SELECT file FROM {table} WHERE chunk = %s", chunk)
        yield pd.read_parquet(io.BytesIO(file))
