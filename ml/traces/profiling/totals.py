"""Counts that add up, so that a delivery can be added to a data set's figures without reading the earlier ones."""

import glob
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, repeat
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from ml.traces.parts import local_times
from ml.traces.profiling.histograms import Calendar
from ml.traces.records import SCHEMA

ACCURACY_DIGITS = 3
# How the counts of a chunk of records are made, as the view `chunk`, and how those of several add up.
COUNTS = {
    "owner_days": """
        SELECT owner, "local"::DATE AS "day",
            count(*) FILTER (is_observed) AS records, count(*) FILTER (is_filled) AS filled,
            min(minute) FILTER (is_observed) AS first_minute, max(minute) FILTER (is_observed) AS last_minute
        FROM chunk WHERE owner IS NOT NULL GROUP BY ALL
    """,
    "hours": """
        SELECT date_diff('hour', 'epoch'::TIMESTAMP, "local") AS "hour", split, count(*) AS records,
            count(venue) AS venue_records, count(utc_offset) AS offset_records
        FROM chunk WHERE is_observed GROUP BY ALL
    """,
    "accuracies": """
        SELECT "local"::DATE AS "day", rounded_accuracy AS accuracy, count(*) AS records
        FROM chunk WHERE is_observed AND rounded_accuracy IS NOT NULL GROUP BY ALL
    """,
    "venues": "SELECT DISTINCT venue FROM chunk WHERE is_observed AND venue IS NOT NULL",
}
SUMS = {
    "owner_days": """
        owner, "day", sum(records)::BIGINT AS records, sum(filled)::BIGINT AS filled,
        min(first_minute) AS first_minute, max(last_minute) AS last_minute
    """,
    "hours": """
        "hour", split, sum(records)::BIGINT AS records,
        sum(venue_records)::BIGINT AS venue_records, sum(offset_records)::BIGINT AS offset_records
    """,
    "accuracies": '"day", accuracy, sum(records)::BIGINT AS records',
    "venues": "venue",
}
OWNERS = """
    SELECT owner AS id, sum(records)::BIGINT AS records,
        coalesce(min("day") FILTER (records + filled > 0), min("day")) AS first_day,
        coalesce(max("day") FILTER (records + filled > 0), max("day")) AS last_day, sum(filled)::BIGINT AS filled
    FROM owner_days GROUP BY ALL
"""
# In the order of a hash, so that the sample only loses people as the data set grows, and stays random.
SAMPLE = f"""
    SELECT id FROM ({OWNERS}) WHERE records > 0
    QUALIFY sum(records) OVER (ORDER BY md5(id) ROWS UNBOUNDED PRECEDING) - records < ?
"""


@dataclass(frozen=True)
class Totals:
    """The tables of ``COUNTS``, as files in a folder and as views of a DuckDB."""

    database: DuckDBPyConnection
    folder: Path

    def count(
        self,
        records: Iterable[pa.Table],
        owner: str,
        timezone: str,
        earlier: Path | None = None,
        withdrawn: Iterable[pa.Table] = (),
    ) -> None:
        """Count ``records`` on top of the totals in the folder ``earlier``.

        The owners of ``withdrawn`` records get rows that count nothing, so that an erasure still finds them.
        """
        files = {name: self.folder / f"{name}.new" for name in COUNTS}
        chunks = chain(zip(records, repeat(True)), zip(withdrawn, repeat(False)))
        with ExitStack() as stack:
            writers: dict[str, pq.ParquetWriter] = {}
            for table, is_counted in chain([next(chunks, (SCHEMA.empty_table(), True))], chunks):
                for name, counts in self._count_chunk(table, owner, timezone, is_counted).items():
                    if name not in writers:
                        writers[name] = stack.enter_context(pq.ParquetWriter(files[name], counts.schema))
                    writers[name].write_table(counts)
        for name, sums in SUMS.items():
            file = self.folder / f"{name}.parquet"
            self._read(files[name], *([earlier / file.name] if earlier else [])).create_view("counts")
            self.database.sql(f"SELECT {sums} FROM counts GROUP BY ALL").write_parquet(str(file), compression="zstd")
            files[name].unlink()
            self._read(file).create_view(name)

    def _read(self, *files: Path) -> DuckDBPyRelation:
        return self.database.read_parquet([glob.escape(str(file)) for file in files], hive_partitioning=False)

    def _count_chunk(self, table: pa.Table, owner: str, timezone: str, is_counted: bool) -> dict[str, pa.Table]:
        local, is_filled = local_times(table, timezone).astype("M8[us]"), table["probability"].is_valid()
        chunk = {
            **{name: table[name] for name in ("venue", "split", "utc_offset")},
            "owner": table[owner],
            "local": local,
            "minute": (local.astype("M8[m]").view(np.int64) % 1440).astype(np.int16),
            "is_observed": pc.and_(pc.invert(is_filled), is_counted),
            "is_filled": pc.and_(is_filled, is_counted),
            "rounded_accuracy": pa.array(_significant(table["accuracy"].to_numpy()), from_pandas=True),
        }
        self.database.register("chunk", pa.table(chunk))
        return {name: self.database.sql(query).to_arrow_table() for name, query in COUNTS.items()}

    def owners(self) -> DuckDBPyRelation:
        return self.database.sql(OWNERS)

    def sample(self, records: int) -> list[str]:
        """People whose records just reach this number, or everyone."""
        return [id for (id,) in self.database.execute(SAMPLE, [records]).fetchall()]

    def people(self) -> int:
        return int(self.database.sql("SELECT count(DISTINCT owner) FROM owner_days WHERE records > 0").fetchall()[0][0])

    def venues(self) -> int:
        return int(self.database.sql("SELECT count(*) FROM venues").fetchall()[0][0])

    def exact_figures(self) -> dict[str, object]:
        """The fields of a profile that need no sample."""
        hours = self.database.sql("FROM hours").df()
        calendar = Calendar()
        calendar.add_counts(hours["hour"].tolist(), hours["records"].tolist())
        return {
            "period": calendar.period(),
            "timeline": calendar.timeline(),
            "week": calendar.week(),
            "week_hours": calendar.week_hours(),
            "splits": sorted(hours["split"].dropna().unique()),
            **{name: int(hours[name].sum()) for name in ("venue_records", "offset_records")},
        }


def _significant(values: np.ndarray) -> np.ndarray:
    scale = 10.0 ** (ACCURACY_DIGITS - 1 - np.floor(np.log10(np.maximum(values.astype(float), 1))))
    return np.round(values * scale) / scale
