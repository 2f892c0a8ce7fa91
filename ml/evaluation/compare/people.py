"""One person's real and generated trajectories together (the paper's figure 6).

The portraits would undo the new ids, so they go to a table that only the project's pages read, and into no download.
"""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ml.evaluation.compare.places import Places
from ml.outputs import table_file, write_rows
from ml.traces.trajectories import Trajectories

PEOPLE_FILE = "people.csv"
MOST_PEOPLE = 500
MOST_RECORDS = 500  # that are drawn, of a person on a side
MOST_PLACES = 12
SCHEMA = pa.schema(
    [
        ("person", pa.string()),
        ("real_records", pa.int32()),
        ("synthetic_records", pa.int32()),
        ("scored", pa.float64()),
        ("floor", pa.float64()),
        ("markov", pa.float64()),
        ("portrait", pa.string()),
    ]
)


def write_people(real: Trajectories, synthetic: Trajectories, scores: pd.DataFrame, places: Places, out: Path) -> None:
    rows = []
    if len(scores):
        header = [name if series == "scored" else f"{series}_{name}" for name, series in scores.columns]
        write_rows(out / PEOPLE_FILE, ["user_id", *header], scores.round(6).itertuples())
        totals = [part.table.groupby("person")["kept"].sum()[scores.index] for part in (real, synthetic)]
        busiest = pd.concat(totals, axis=1).min(axis=1).nlargest(MOST_PEOPLE).index
        sides = [_by_person(part, busiest) for part in (real, synthetic)]
        for person in busiest:
            ours, theirs = (side[person] for side in sides)
            sizes = {"real_records": len(ours), "synthetic_records": len(theirs)}
            portrait = json.dumps(_portrait({"real": ours, "synthetic": theirs}, places), separators=(",", ":"))
            rows.append({"person": person, **sizes, **scores["jsd_place_time"].loc[person], "portrait": portrait})
    pq.write_table(pa.Table.from_pylist(rows, SCHEMA), table_file(out, "people"))


def _by_person(part: Trajectories, people: pd.Index) -> dict[str, np.recarray]:
    """Not as data frames, which are slow in their hundreds."""
    part = part.take(part.table["person"].isin(people))
    records = part.records[["place", "longitude", "latitude"]].assign(trajectory=part.trajectory_index, hour=part.hours)
    rows = records.to_records(index=False)
    return {
        person: rows[own]
        for person, own in records.groupby(part.table["person"].array[part.trajectory_index]).indices.items()
    }


def _portrait(sides: dict[str, np.recarray], places: Places) -> dict[str, Any]:
    shares: Counter[int] = Counter()
    for records in sides.values():
        visits = Counter(records["place"].tolist()).most_common()
        shares.update({place: count / len(records) for place, count in visits})
    top = [place for place, _ in shares.most_common(MOST_PLACES)]
    portrait: dict[str, Any] = {"places": places.names[top].tolist()}
    for side, records in sides.items():
        counts = [np.bincount(records["hour"][records["place"] == place], minlength=24).tolist() for place in top]
        drawn = records[:MOST_RECORDS]
        points = np.column_stack([drawn["longitude"], drawn["latitude"]]).round(5)
        tracks = np.split(points, np.flatnonzero(np.diff(drawn["trajectory"])) + 1)
        portrait[side] = {"counts": counts, "tracks": [track.tolist() for track in tracks]}
    return portrait
