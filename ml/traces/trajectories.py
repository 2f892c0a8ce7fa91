"""Trajectories as every linker reads them, in an order that depends on neither ids nor the order of rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np
import pandas as pd

from ml.traces.cutting import cut, positions_within, unique_names
from ml.traces.geometry import cartesian
from ml.traces.records import Traces


@dataclass(frozen=True)
class Trajectories:
    """``table`` has a row for each trajectory; ``records`` holds their records, one trajectory after another.

    table: person, part, file_id, name (unique), started, ended, fingerprint (of instants and points),
        utc_offset (at its start, if it has its own), length (as cut), kept (after thinning)
    records: instant, local, longitude, latitude, venue (as linkers know it), file_venue ("" where the file gives none)
    """

    table: pd.DataFrame
    records: pd.DataFrame

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.table["kept"].to_numpy(np.int64)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def owners(self) -> np.ndarray:
        """The row of ``table`` that each record belongs to."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def hours(self) -> np.ndarray:
        return self.records["local"].dt.hour.to_numpy(np.int64)

    @cached_property
    def gaps(self) -> np.ndarray:
        """Seconds from each record to the next of its trajectory, and NaN at the last."""
        gaps = -self.records["instant"].diff(-1).dt.total_seconds().to_numpy()
        gaps[self.starts + self.lengths - 1] = np.nan
        return gaps

    @cached_property
    def points(self) -> np.ndarray:
        return cartesian(self.records)

    def take(self, which: np.ndarray | pd.Series | slice) -> Self:
        """The trajectories picked by a mask, by row numbers or by a slice."""
        rows = np.arange(len(self))[which]
        lengths = self.lengths[rows]
        records = np.repeat(self.starts[rows], lengths) + positions_within(lengths)
        return type(self)(
            self.table.iloc[rows].reset_index(drop=True), self.records.iloc[records].reset_index(drop=True)
        )

    def thinned(self, most: int) -> Self:
        kept = np.minimum(self.lengths, most)
        records = self.records.iloc[_evenly_spaced(self.starts, self.lengths, kept)].reset_index(drop=True)
        return type(self)(self.table.assign(kept=kept), records)

    def heads(self, lengths: np.ndarray) -> Self:
        """The first records of each trajectory."""
        records = self.records.iloc[np.repeat(self.starts, lengths) + positions_within(lengths)]
        return type(self)(self.table.assign(kept=lengths), records.reset_index(drop=True))

    def part(self, *names: str) -> Self:
        return self.take(self.table["part"].isin(names))

    def joined(self, other: Self) -> Self:
        tables, records = [self.table, other.table], [self.records, other.records]
        return type(self)(pd.concat(tables, ignore_index=True), pd.concat(records, ignore_index=True))

    def with_table(self, **columns: object) -> Self:
        return replace(self, table=self.table.assign(**columns))

    def with_venues(self, venues: np.ndarray) -> Self:
        return replace(self, records=self.records.assign(venue=venues))

    def anonymous(self) -> Self:
        """Without people, ids or dates of starting, so that code which must not read them cannot."""
        return replace(self, table=self.table[["kept"]])

    def labels(self, people: pd.Index) -> np.ndarray:
        """Each trajectory's person as a position in ``people``, or -1."""
        return people.get_indexer(self.table["person"])


class Cutting(Protocol):
    @property
    def cut_hours(self) -> int: ...
    @property
    def cut_kilometres(self) -> float: ...
    @property
    def max_length(self) -> int: ...


def cut_trajectories(dataset: Traces, settings: Cutting, *, keep_split: bool) -> Trajectories:
    if not keep_split:  # it still tells apart trajectories whose ids start again in each part
        split = dataset.records["split"].where(dataset.records["trajectory"].notna())
        dataset = replace(dataset, records=dataset.records.assign(split=split))
    records = cut(dataset, hours=settings.cut_hours, kilometres=settings.cut_kilometres)
    if not keep_split:
        records["split"] = None
    lengths = np.bincount(records["number"])
    starts = np.cumsum(lengths) - lengths

    first = records.iloc[starts].reset_index(drop=True)
    hashes = pd.util.hash_pandas_object(
        records[["longitude", "latitude"]].assign(instant=records["instant"].dt.as_unit("us")), index=False
    )
    table = pd.DataFrame(
        {
            "person": first["person"].astype("str"),
            "part": first["split"].astype("str"),
            "file_id": first["trajectory"].astype("str"),
            "started": first["instant"],
            "utc_offset": first["utc_offset"],
            "ended": records["instant"].iloc[starts + lengths - 1].reset_index(drop=True),
            "fingerprint": np.add.reduceat(hashes.to_numpy(), starts),
            "length": lengths,
            "kept": np.minimum(lengths, settings.max_length),
        }
    )
    records = records.iloc[_evenly_spaced(starts, lengths, table["kept"].to_numpy())].reset_index(drop=True)
    venues = records["venue"].astype("str").fillna("")
    records = records[["instant", "local", "longitude", "latitude"]].assign(venue=venues, file_venue=venues)

    # The person orders only trajectories that are alike in every input, which no linker can tell apart.
    inputs = pd.util.hash_pandas_object(records.drop(columns="instant"), index=False)
    route = np.add.reduceat(inputs.to_numpy(), _starts(table["kept"]))
    order = table.assign(route=route).sort_values(["started", "fingerprint", "route", "person"]).index.to_numpy()
    trajectories = Trajectories(table, records).take(order)
    return trajectories.with_table(name=unique_names(trajectories.table["file_id"]))


def _starts(lengths: pd.Series) -> np.ndarray:
    return (lengths.cumsum() - lengths).to_numpy()


def _evenly_spaced(starts: np.ndarray, lengths: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """``kept`` rows of each trajectory, its first and its last among them."""
    stride = (lengths - 1) / np.maximum(kept - 1, 1)
    return np.repeat(starts, kept) + np.rint(positions_within(kept) * np.repeat(stride, kept)).astype(np.int64)
