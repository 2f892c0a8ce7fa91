"""The columns of an export, which are the same in every format."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.traces.export_format import (
    APOSTROPHE_COLUMN,
    IMPUTED_COLUMN,
    OFFSET_COLUMN,
    ORIGIN_COLUMN,
    PROBABILITY_COLUMN,
    TIMEZONE_COLUMN,
)
from ml.traces.records import TEXT_COLUMNS, Traces, read_batches, read_description

BATCH_ROWS = 100_000
FIRST = {"user_id": "person", "timestamp": "instant", "latitude": "latitude", "longitude": "longitude"}
OPTIONAL = {
    "venue_id": "venue",
    "category": "category",
    "accuracy": "accuracy",
    "trajectory_id": "trajectory",
    "split": "split",
    OFFSET_COLUMN: "utc_offset",
}
USERS_TEXT = [name for name, stored in (FIRST | OPTIONAL).items() if stored in TEXT_COLUMNS]
MEANINGS = {
    "user_id": "The person, as text. Empty in an anonymous data set.",
    "timestamp": "The instant, in UTC.",
    "latitude": "Degrees north (WGS 84).",
    "longitude": "Degrees east (WGS 84).",
    "geometry": "The point (WGS 84).",
    "venue_id": "The venue, as text.",
    "category": "The venue's category.",
    "accuracy": "Metres.",
    "trajectory_id": "The trajectory, as text.",
    "split": "Train, validation or test.",
    OFFSET_COLUMN: "The record's own offset from UTC. Empty where the data set's time zone applies.",
    IMPUTED_COLUMN: "True where a model filled the record in, and false where it was observed.",
    PROBABILITY_COLUMN: "The probability that the model gave the filled record's zone. Empty where it was observed.",
    "local_time": "What the local clock showed. Take hours and days from this.",
    TIMEZONE_COLUMN: "The data set's time zone.",
    ORIGIN_COLUMN: "Says that the records, or some of them, were not observed.",
    APOSTROPHE_COLUMN: "True where text that a spreadsheet would run as a formula has an apostrophe in front.",
}


@dataclass
class Survey:
    """What a writer must know before the first row."""

    records: int = 0
    filled: set[str] = field(default_factory=set)  # the stored columns that hold anything
    time_unit: str = "s"  # the coarsest that loses nothing; one for all rows, since pandas infers one format
    corners: np.ndarray = field(default_factory=lambda: np.array([[np.inf] * 2, [-np.inf] * 2]))


def survey(folder: Path) -> Survey:
    found, step = Survey(), 10**6
    for batch in read_batches(folder, BATCH_ROWS):
        found.records += len(batch)
        found.filled |= {name for name in batch.schema.names if batch[name].null_count < len(batch)}
        step = np.gcd.reduce(batch["instant"].cast(pa.int64()).to_numpy() % 10**6, initial=step)
        ends = [pc.min_max(batch[axis]).as_py() for axis in ("longitude", "latitude")]
        found.corners[0] = np.minimum(found.corners[0], [end["min"] for end in ends])
        found.corners[1] = np.maximum(found.corners[1], [end["max"] for end in ends])
    found.time_unit = "s" if step == 10**6 else "us" if step % 1000 else "ms"
    return found


def export_rows(folder: Path, found: Survey) -> Iterator[pa.RecordBatch]:
    timezone, origin = read_description(folder)
    names = FIRST | {name: stored for name, stored in OPTIONAL.items() if stored in found.filled}
    for batch in read_batches(folder, BATCH_ROWS):
        local = Traces(batch.select(["instant", "utc_offset"]).to_pandas(), timezone).local_times()
        rows = {name: batch[stored] for name, stored in names.items()}
        rows["timestamp"] = rows["timestamp"].cast(pa.timestamp(found.time_unit, "UTC"))
        if "probability" in found.filled:
            rows |= {IMPUTED_COLUMN: batch["probability"].is_valid(), PROBABILITY_COLUMN: batch["probability"]}
        rows["local_time"] = pa.array(local).cast(pa.timestamp(found.time_unit))
        rows[TIMEZONE_COLUMN] = pa.repeat(timezone, len(batch))
        if origin != "observed":
            rows[ORIGIN_COLUMN] = pa.repeat(origin, len(batch))
        yield pa.record_batch(rows)


def distinct_texts(folder: Path) -> Iterator[pa.Array]:
    for batch in read_batches(folder, BATCH_ROWS, TEXT_COLUMNS):
        yield from (column.drop_null().unique() for column in batch.columns)
