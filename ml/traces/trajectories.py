"""Trajectories as every linker reads them, in an order that depends on neither ids nor the order of rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np
import pandas as pd

from ml.traces.geometry import cartesian, distance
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
    def trajectory_index(self) -> np.ndarray:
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

    def thin(self, most: int) -> Self:
        kept = np.minimum(self.lengths, most)
        records = self.records.iloc[_evenly_spaced(self.starts, self.lengths, kept)].reset_index(drop=True)
        return type(self)(self.table.assign(kept=kept), records)

    def truncate(self, lengths: np.ndarray) -> Self:
        """The first records of each trajectory."""
        records = self.records.iloc[np.repeat(self.starts, lengths) + positions_within(lengths)]
        return type(self)(self.table.assign(kept=lengths), records.reset_index(drop=True))

    def part(self, *names: str) -> Self:
        return self.take(self.table["part"].isin(names))

    def concat(self, other: Self) -> Self:
        tables, records = [self.table, other.table], [self.records, other.records]
        return type(self)(pd.concat(tables, ignore_index=True), pd.concat(records, ignore_index=True))

    def assign(self, **columns: object) -> Self:
        return replace(self, table=self.table.assign(**columns))

    def with_venues(self, venues: np.ndarray) -> Self:
        return replace(self, records=self.records.assign(venue=venues))

    def anonymous(self) -> Self:
        """Without people, ids or dates of starting, so that code which must not read them cannot."""
        return replace(self, table=self.table[["kept"]])

    def labels(self, people: pd.Index) -> np.ndarray:
        """Each trajectory's person as a position in ``people``, or -1."""
        return people.get_indexer(self.table["person"])


class CutSettings(Protocol):
    @property
    def cut_hours(self) -> int: ...
    @property
    def cut_kilometres(self) -> float: ...
    @property
    def max_length(self) -> int: ...


def cut_trajectories(dataset: Traces, settings: CutSettings, *, keep_split: bool) -> Trajectories:
    if not keep_split:  # it still tells apart trajectories whose ids start again in each part
        split = dataset.records["split"].where(dataset.records["trajectory"].notna())
        dataset = replace(dataset, records=dataset.records.assign(split=split))
    records = cut_records(dataset, hours=settings.cut_hours, kilometres=settings.cut_kilometres)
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
    return trajectories.assign(name=unique_names(trajectories.table["file_id"]))


def _starts(lengths: pd.Series) -> np.ndarray:
    return (lengths.cumsum() - lengths).to_numpy()


def _evenly_spaced(starts: np.ndarray, lengths: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """``kept`` rows of each trajectory, its first and its last among them."""
    stride = (lengths - 1) / np.maximum(kept - 1, 1)
    return np.repeat(starts, kept) + np.rint(positions_within(kept) * np.repeat(stride, kept)).astype(np.int64)


CUT_HOURS, CUT_KILOMETRES = 6, 50
TRAJECTORY_KEY = ["person", "split", "trajectory"]
ORDER = ["instant", "longitude", "latitude", "venue"]  # place breaks ties in time, so that row order never does


def cut_records(traces: Traces, *, hours: int = CUT_HOURS, kilometres: float = CUT_KILOMETRES) -> pd.DataFrame:
    """The records in order, with their ``local`` time and the ``number`` of their trajectory, counted from 0.

    Records with a trajectory id stay together; ids may restart for each person. The others are cut at the end of each
    period of ``hours``, counted from a local midnight, and wherever the next record is more than ``kilometres`` away.
    No trajectory spans two people or two parts of a split. Records with neither person nor trajectory are left out.
    """
    records = traces.records.assign(local=traces.local_times())
    records = records[records["person"].notna() | records["trajectory"].notna()]
    records = records.assign(number=records.groupby(TRAJECTORY_KEY, dropna=False).ngroup())
    records = records.sort_values(["number", *ORDER], ignore_index=True)

    points = cartesian(records)
    cut_by_rule = steps_to_cut(records["local"], distance(points[:-1], points[1:]), hours, kilometres)
    has_no_id = records["trajectory"].isna().to_numpy()[1:]
    starts_anew = (np.diff(records["number"]) != 0) | (has_no_id & cut_by_rule)
    return records.assign(number=np.concatenate([[0], np.cumsum(starts_anew)])[: len(records)])


def steps_to_cut(
    local_times: pd.Series, metres: np.ndarray, hours: int = CUT_HOURS, kilometres: float = CUT_KILOMETRES
) -> np.ndarray:
    """For the step from each record to the next, whether it enters another period or goes too far."""
    periods = local_times.to_numpy("datetime64[h]").view(np.int64) // hours
    return (np.diff(periods) != 0) | (metres > kilometres * 1000)


def positions_within(lengths: np.ndarray) -> np.ndarray:
    """[2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def unique_names(file_ids: pd.Series) -> pd.Series:
    """The file's own ids if they tell trajectories apart. If not, a running number is added, or stands alone."""
    if file_ids.notna().all() and file_ids.is_unique:
        return file_ids
    numbers = pd.Series(np.arange(1, len(file_ids) + 1)).astype("str")
    return (file_ids + " #" + numbers).fillna(numbers)
