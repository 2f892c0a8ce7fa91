"""Records into routes, a few people at a time."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ml.contract import InputError
from ml.entropy.cleaning import Limits, ends_silence, is_plausible
from ml.entropy.config import MOST_STATES, EntropyParameters
from ml.entropy.routes import Journeys, Routes
from ml.traces.records import Traces
from ml.traces.stays import find_stays, same_owner_as_previous
from ml.traces.trajectories import positions_within, unique_names
from ml.traces.zones import Zones


class States:
    """Numbers the zones in the order in which they are met."""

    def __init__(self, zones: Zones) -> None:
        self.zones, self.ids = zones, pd.Index([], dtype=str)

    def of(self, records: pd.DataFrame, *, adding: bool = True) -> np.ndarray:
        """-1 for a record in no zone."""
        located = self.zones.locate(records["longitude"], records["latitude"]).remove_unused_categories()
        if adding:
            self.ids = self.ids.append(located.categories.difference(self.ids))
        if len(self.ids) > MOST_STATES:
            raise InputError(
                f"The records fall in more than {MOST_STATES:,} zones, which is the limit. Choose larger zones, such "
                "as a lower H3 resolution, or keep a smaller area with Prepare."
            )
        return np.append(self.ids.get_indexer(located.categories), -1)[located.codes].astype(np.int32)


def cut_into_routes(
    chunks: Iterable[Traces], states: States, limits: Limits, parameters: EntropyParameters
) -> Journeys:
    """The chunks hold whole people, sorted by person and time."""
    parts = [_cut(chunk, states, limits, parameters) for chunk in chunks]
    if not parts:
        raise InputError("The data set has no records.")
    trajectories = pd.concat([part.trajectories for part in parts], ignore_index=True)
    return Journeys(
        Routes(*(np.concatenate([getattr(part.routes, name) for part in parts]) for name in ("states", "lengths"))),
        trajectories.assign(id=unique_names(trajectories["id"])),
        pd.concat([part.points for part in parts], ignore_index=True),
        pd.concat([part.sightings for part in parts], ignore_index=True),
        *(sum(getattr(part, name) for part in parts) for name in ("records", "wild", "outside", "silences")),
    )


def _cut(traces: Traces, states: States, limits: Limits, parameters: EntropyParameters) -> Journeys:
    everything = traces.records.assign(local=traces.local_times())[is_plausible(traces.records, limits, parameters)]
    everything = everything.assign(
        state=states.of(everything), owner=everything["person"].fillna(everything["trajectory"])
    )
    records = _numbered(everything, parameters)
    is_cut, uncut = ends_silence(records, limits, parameters), records["number"]
    groups = (records := records.assign(uncut=uncut, number=uncut + np.cumsum(is_cut))).groupby("number")
    firsts = groups[["trajectory", "person", "owner", "local", "uncut"]].first()
    part = firsts.groupby("uncut").cumcount() + 1
    trajectories = firsts[["person", "owner"]].assign(
        id=firsts["trajectory"].where(part == 1, firsts["trajectory"] + " part " + part.astype("str")),
        started=firsts["local"],
    )

    until_next = (-groups["instant"].diff(-1) / pd.Timedelta(minutes=1)).fillna(0)
    located = records.assign(minutes=until_next)[records["state"] >= 0].reset_index(drop=True)
    first = np.flatnonzero(_changes(located[["number", "state"]]))
    instants = located["instant"].to_numpy("datetime64[us]")
    last = np.append(first, len(located))[1:] - 1
    points = pd.DataFrame({"arrived": instants[first], "left": instants[last], "is_stay": False})
    points["minutes"] = np.add.reduceat(located["minutes"].to_numpy(), first)
    if parameters.reveal == "stays" and len(located):
        stays = _stays(located.assign(person=located["number"]), parameters.short_stay_minutes, parameters)
        points.loc[np.searchsorted(first, stays["first"] + stays["fixes"] // 2, side="right") - 1, "is_stay"] = True

    seen = everything[(everything["state"] >= 0) & everything["person"].notna()]
    sightings = seen[["person", "state"]].assign(hour=seen["local"].to_numpy("datetime64[h]").view(np.int64))
    lengths = np.bincount(located["number"].to_numpy()[first], minlength=len(trajectories))
    return Journeys(
        Routes(located["state"].to_numpy()[first], lengths),
        trajectories.assign(records=groups.size()),
        points,
        sightings[_changes(sightings)],
        len(traces.records),
        len(traces.records) - len(everything),
        int((everything["state"] < 0).sum()),
        int(is_cut.sum()),
    )


def _numbered(records: pd.DataFrame, parameters: EntropyParameters) -> pd.DataFrame:
    """In order, with the ``number`` of their trajectory. The file's ids may restart for each person."""
    has_id = records["trajectory"].notna() & parameters.own_trajectories
    named = records[has_id].assign(piece=0)
    rest = records.assign(resumes=has_id.shift(fill_value=False))[~has_id]
    records = pd.concat([named, _pieces(rest, parameters)]) if len(rest) else named
    numbers = records.groupby(["person", "trajectory", "piece"], dropna=False).ngroup()
    return records.assign(number=numbers).sort_values("number", kind="stable", ignore_index=True)


def _pieces(records: pd.DataFrame, parameters: EntropyParameters) -> pd.DataFrame:
    """A trajectory ends at a stay's first record, and the next starts at its last. Those between are in neither."""
    stays = _stays(records, parameters.stay_minutes, parameters)
    first, fixes = stays["first"].to_numpy(), stays["fixes"].to_numpy()
    starts = (
        ~same_owner_as_previous(records)
        | (records["instant"].diff() > pd.Timedelta(minutes=parameters.gap_minutes)).to_numpy()
    )
    starts |= records["resumes"].to_numpy()  # after a trajectory of the file's own
    starts[first + fixes - 1] = True
    is_staying = np.zeros(len(records), bool)
    is_staying[np.repeat(first, fixes) + positions_within(fixes)] = True
    is_kept = ~is_staying
    is_kept[first] = is_kept[first + fixes - 1] = True
    pieces = np.cumsum(starts)
    is_kept &= ~is_staying | (np.bincount(pieces, is_kept)[pieces] > 1)  # a stay's edge alone is no trajectory
    return records.assign(piece=pieces, trajectory=records["trajectory"].where(records["person"].isna()))[is_kept]


def _stays(records: pd.DataFrame, minutes: float, parameters: EntropyParameters) -> pd.DataFrame:
    return find_stays(records, metres=parameters.stay_metres, minutes=minutes, gap_hours=parameters.gap_minutes / 60)


def _changes(rows: pd.DataFrame) -> np.ndarray:
    return rows.ne(rows.shift()).any(axis=1).to_numpy()
