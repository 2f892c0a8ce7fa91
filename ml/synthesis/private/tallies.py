"""The exact tables. Each person adds at most ``UNITS`` to each, whatever anyone else's records are."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from ml.contract import InputError
from ml.traces.geometry import cartesian, distance
from ml.traces.records import Traces
from ml.traces.release_domain import ReleaseDomain
from ml.traces.trajectories import CUT_HOURS, cut_records

UNITS = 10_000
PARTS = 24 // CUT_HOURS  # of a day; no trajectory spans two
END, STAY, MOVE = range(3)
# The edges of bins.
TRAJECTORIES = 2 ** np.arange(15)
GAP_SECONDS = 60 * np.array([0, 2, 5, 15, 30, 60, 120, 240, 360])
JUMP_METRES = np.array([500, 1200, 2000, 3000, 5000, 8000, 12_000, 20_000, 35_000])

Tallies = dict[str, sparse.csr_array]


def steps_of(chunks: Iterable[Traces], frame: ReleaseDomain) -> Iterator[pd.DataFrame]:
    """Each chunk's records by person and time, with their zone and what follows them. No chunk may split a person."""
    for chunk in chunks:
        if chunk.origin == "generated":
            raise InputError("Noise on generated people would not protect the real ones. Choose the real data set.")
        inside = frame.project(chunk)
        learnt = inside.records[~frame.in_control(inside.records["person"])]
        if len(learnt):
            yield _steps(cut_records(Traces(learnt, inside.timezone)), frame)


def _steps(records: pd.DataFrame, frame: ReleaseDomain) -> pd.DataFrame:
    zone, number, points = (
        frame.zone_ids.get_indexer(records["venue"]),
        records["number"].to_numpy(),
        cartesian(records),
    )
    is_last, onward = np.diff(number, append=-1) != 0, np.roll(zone, -1)
    seconds = -records["instant"].diff(-1).dt.total_seconds().fillna(0)
    columns = {
        "person": pd.factorize(records["person"])[0],
        "id": records["person"],
        "is_first": np.diff(number, prepend=-1) != 0,
        "weekday": records["local"].dt.day_of_week,
        "hour": records["local"].dt.hour,
        "zone": zone,
        "step": np.select([is_last, onward == zone], [END, STAY], MOVE),
        "onward": onward,
        "gap": np.digitize(seconds, GAP_SECONDS[1:-1]),
        "jump": np.digitize(distance(points, np.roll(points, -1, axis=0)), JUMP_METRES),
    }
    return pd.DataFrame(columns).astype(dict.fromkeys(["weekday", "hour"], np.int64))


def tally(chunks: Iterable[Traces], frame: ReleaseDomain, cap: int) -> Tallies:
    zones = len(frame.zone_ids)
    shapes = {
        "people": (1, len(TRAJECTORIES) - 1),
        "starts": (7, 24),
        "steps": (24, 3),
        "gaps": (2, len(GAP_SECONDS) - 1),
        "jumps": (1, len(JUMP_METRES) + 1),
        "zones": (1, zones),
        "hours": (zones, 24),
        "moves": (zones, zones),
        "moves_by_part": (PARTS * zones, zones),
    }
    tallies = {name: sparse.csr_array(shape, dtype=np.int64) for name, shape in shapes.items()}
    for steps in steps_of(chunks, frame):
        for name, added in contributions(steps, zones, cap):
            tallies[name] += sparse.csr_array((added["weight"], (added["row"], added["column"])), shapes[name])
    return tallies


def contributions(steps: pd.DataFrame, zones: int, cap: int) -> Iterator[tuple[str, pd.DataFrame]]:
    """For each table, what is added to it: the person's id, the row, the column and the weight."""
    firsts, onward, moves = (steps[which] for which in (steps["is_first"], steps["step"] != END, steps["step"] == MOVE))
    people = firsts.assign(trajectories=firsts.groupby("person")["person"].transform("size")).drop_duplicates("person")
    for name, items, row, column in [
        ("people", people, 0, np.digitize(people["trajectories"], TRAJECTORIES[1:-1])),
        ("starts", firsts, firsts["weekday"], firsts["hour"]),
        ("steps", steps, steps["hour"], steps["step"]),
        ("gaps", onward, onward["step"] - STAY, onward["gap"]),
        ("jumps", moves, 0, moves["jump"]),
        ("zones", steps, 0, steps["zone"]),
        ("hours", steps, steps["zone"], steps["hour"]),
        ("moves", moves, moves["zone"], moves["onward"]),
        ("moves_by_part", moves, moves["hour"] // CUT_HOURS * zones + moves["zone"], moves["onward"]),
    ]:
        weight = UNITS if name == "people" else weights(items["person"], cap)
        yield name, items[["id"]].assign(row=row, column=column, weight=weight)


def weights(people: pd.Series, cap: int) -> np.ndarray:
    """Whole numbers, of about ``UNITS / cap`` an item, and less where a person's would sum to more than ``UNITS``."""
    by_person = people.groupby(people)
    before, shares = by_person.cumcount().to_numpy(), np.maximum(by_person.transform("size").to_numpy(), cap)
    return (before + 1) * UNITS // shares - before * UNITS // shares
