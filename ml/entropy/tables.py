"""A job's rows, as tables for its pages and as downloads."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ml.entropy.routes import Routes
from ml.outputs import table_file, write_download
from ml.progress import ProgressCallback, silent

ZONES_FILE = "zones.csv"
HEADERS = {"trajectory": "trajectory_id", "person": "user_id"}


def write_with_headers(file: Path, table: pd.DataFrame, progress: ProgressCallback = silent) -> None:
    write_download(file, table.rename(columns=HEADERS), progress)


def write_table(out: Path, name: str, table: pd.DataFrame, **lists: pa.Array) -> None:
    """Whole numbers become integers, and a missing figure null."""
    columns = {}
    for column, values in table.items():
        is_whole, is_real = pd.api.types.is_integer_dtype(values), pd.api.types.is_float_dtype(values)
        columns[column] = pa.array(values, pa.int32() if is_whole else pa.float64() if is_real else pa.string())
    pq.write_table(pa.table(columns | lists), table_file(out, name))


def per_point(routes: Routes, values: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(np.append(routes.starts, len(values)), pa.array(values))


def listed(routes: Routes, is_chosen: np.ndarray) -> list[str]:
    """For each trajectory, the chosen points as text. A trajectory's first point is 0."""
    points = np.flatnonzero(is_chosen)
    groups = np.split(routes.positions[points], np.searchsorted(points, routes.starts[1:]))
    return [" ".join(map(str, group.tolist())) for group in groups]
