"""Records reduced to the last zone in each slot. Only slots that hold a record take up memory here."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ml.contract import InputError
from ml.forecasting.sequences import ELSEWHERE, MISSING, Sequences
from ml.traces.clock import Clock
from ml.traces.records import Traces
from ml.traces.zones import Zones

MOST_SLOTS = 150_000_000  # up to 90 bytes each while a job works on them


@dataclass(frozen=True, eq=False)
class Sightings:
    table: pd.DataFrame  # person (a position in ``people``), slot and code, sorted by the first two
    people: pd.Index
    zones: pd.Index
    clock: Clock
    filled_records: int = 0  # imputed ones, which are left out: a guess is no truth to learn from or score on

    @classmethod
    def read(cls, chunks: Iterable[Traces], zones: Zones, clock: Clock) -> Self:
        """No person may be in two chunks."""
        people: list[str] = []
        tables, ids, filled = [], pd.Index([], dtype=str), 0
        for chunk in chunks:
            is_filled = chunk.records["probability"].notna()
            filled += int(is_filled.sum())
            records = chunk.records.assign(slot=clock.slot_of(chunk.local_times()))
            table = _last_zones(records[~is_filled & records["person"].notna()], zones)
            ids = ids.append(pd.Index(table["zone"].dropna().unique(), dtype=str).difference(ids))
            codes = ids.get_indexer(table["zone"]).astype(np.int32)
            numbers, names = pd.factorize(table["person"])
            columns = {"person": numbers + len(people), "slot": table["slot"].to_numpy()}
            tables.append(pd.DataFrame(columns | {"code": np.where(codes < 0, ELSEWHERE, codes)}))
            people += list(names)
        if not tables:
            raise InputError("The data set has no records.")
        return cls(pd.concat(tables, ignore_index=True), pd.Index(people, dtype=str), ids, clock, filled)

    def where(self, kept: pd.Series | np.ndarray) -> Self:
        return replace(self, table=self.table[kept].reset_index(drop=True))

    def located(self) -> Self:
        return self.where(self.table["code"] >= 0)

    def fingerprints(self) -> pd.Series:
        """For each person, a hash of their slots and zones: the same id may be another person, or another month."""
        table = self.located().table
        zones = pd.util.hash_array(self.zones.to_numpy(object))[table["code"]]
        hashes = (
            pd.util.hash_pandas_object(table[["slot"]].assign(zone=zones), index=False).groupby(table["person"]).sum()
        )
        return hashes.set_axis(self.people[hashes.index])

    def stretches(self, silence: int | None) -> np.ndarray:
        """Numbers the runs of one person's sightings that lie at most ``silence`` slots apart."""
        begins = np.diff(self.table["person"], prepend=-1) != 0
        if silence is not None:
            begins |= np.diff(self.table["slot"], prepend=0) > silence
        return begins.cumsum() - 1

    def sequences(self, silence: int | None = None) -> Sequences:
        """A row for each stretch."""
        rows, slots = self.stretches(silence), self.table["slot"].to_numpy()
        begins, ends = np.flatnonzero(np.diff(rows, prepend=-1)), np.flatnonzero(np.diff(rows, append=-1))
        firsts, lengths = slots[begins], slots[ends] - slots[begins] + 1
        if lengths.sum() > MOST_SLOTS:
            raise InputError(
                f"These sequences would hold {lengths.sum():,} slots, and {MOST_SLOTS:,} is the most. "
                "Choose longer slots, or prepare a data set with fewer people or days."
            )
        codes = np.full(lengths.sum(), MISSING, np.int32)
        codes[(lengths.cumsum() - lengths - firsts)[rows] + slots] = self.table["code"]
        people = self.people[self.table["person"].to_numpy()[begins]]
        return Sequences(people, firsts, lengths, codes, self.zones, self.clock)


def _last_zones(records: pd.DataFrame, zones: Zones) -> pd.DataFrame:
    """A row for each person and slot. Its zone is that of the last record that lies in one."""
    key = ["person", "slot"]
    records = records[[*key, "instant", "longitude", "latitude"]]
    keys = [pd.factorize(records["person"], sort=True)[0], records["slot"].to_numpy(), records["instant"].array.asi8]
    keys += [records["longitude"].to_numpy(), records["latitude"].to_numpy()]
    order = slice(None) if _is_sorted(keys) else np.lexsort(keys[::-1])  # a stored data set nearly always is
    records = records.iloc[order].reset_index(drop=True)
    person, slot = (each[order] for each in keys[:2])
    slots = np.cumsum((np.diff(person, prepend=-1) != 0) | (np.diff(slot, prepend=0) != 0)) - 1
    last = records[np.diff(slots, append=-1) != 0].reset_index(drop=True)
    found = np.array(zones.locate(last["longitude"], last["latitude"]), object)
    # Locating is the slow part, so a slot's other records are tried only where its last one lies in no zone.
    again = pd.isna(found)[slots]
    others = zones.locate(records["longitude"][again], records["latitude"][again])
    second_best = pd.Series(np.array(others, object)).groupby(slots[again]).last()
    found[second_best.index] = second_best
    return last[key].assign(zone=pd.array(found, dtype=str))


def _is_sorted(keys: list[np.ndarray]) -> bool:
    """By the first, then by the second, and so on."""
    is_tied = np.True_
    for steps in map(np.diff, keys):
        if (is_tied & (steps < 0)).any():
            return False
        is_tied = is_tied & (steps == 0)
    return True
