"""The one layout of records, and a data set as a folder."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

Origin = Literal["observed", "simulated", "generated", "imputed"]

RECORDS_FILE = "records.parquet"
DESCRIPTION_FILE = "dataset.json"

SCHEMA = pa.schema(
    [
        ("person", pa.string()),  # null throughout an anonymous data set
        ("instant", pa.timestamp("us", "UTC")),
        ("longitude", pa.float64()),
        ("latitude", pa.float64()),
        ("venue", pa.string()),
        ("category", pa.string()),
        ("accuracy", pa.float32()),  # metres
        ("trajectory", pa.string()),
        ("split", pa.string()),  # train, validation or test
        ("utc_offset", pa.int32()),  # seconds; null where the data set's time zone applies
    ]
)


@dataclass(frozen=True)
class Traces:
    """A data set in memory. ``records`` has columns of ``SCHEMA``, in any row order; absent ones become nulls."""

    records: pd.DataFrame
    timezone: str = "UTC"
    origin: Origin = "observed"

    def __post_init__(self) -> None:
        absent = [field for field in SCHEMA if field.name not in self.records]
        nulls = {field.name: pa.nulls(len(self.records), field.type).to_pandas() for field in absent}
        object.__setattr__(self, "records", self.records.reset_index(drop=True).assign(**nulls)[SCHEMA.names])

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(pd.read_parquet(folder / RECORDS_FILE), *read_description(folder))

    def write(self, folder: Path) -> None:
        write_description(folder, self.timezone, self.origin)
        pq.write_table(pa.Table.from_pandas(self.records, SCHEMA, preserve_index=False), folder / RECORDS_FILE)

    def local_times(self) -> pd.Series:
        """What the clock showed at each record: by its own offset, or else by the data set's time zone."""
        instants = self.records["instant"]
        by_offset = instants.dt.tz_localize(None) + pd.to_timedelta(self.records["utc_offset"], unit="s")
        return by_offset.fillna(instants.dt.tz_convert(self.timezone).dt.tz_localize(None))


def write_description(folder: Path, timezone: str, origin: Origin) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / DESCRIPTION_FILE).write_text(json.dumps({"format": 1, "timezone": timezone, "origin": origin}))


def read_description(folder: Path) -> tuple[str, Origin]:
    description = json.loads((folder / DESCRIPTION_FILE).read_text())
    return description["timezone"], description["origin"]
