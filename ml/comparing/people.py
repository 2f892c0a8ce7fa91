"""One person's real and generated trajectories together (the paper's figure 6).

The portraits would undo the new ids, so they go to a table that only the project's pages read, and into no download.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ml.comparing.places import Places
from ml.linking.trajectories import Trajectories
from ml.outputs import table_file, write_rows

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


def _by_person(part: Trajectories, people: pd.Index) -> dict[str, pd.DataFrame]:
    part = part.take(part.table["person"].isin(people))
    records = part.records.assign(trajectory=part.owners, hour=part.hours)
    return dict(iter(records.groupby(part.table["person"].to_numpy()[part.owners])))


def _portrait(sides: dict[str, pd.DataFrame], places: Places) -> dict[str, Any]:
    shares = pd.concat([records["place"].value_counts(normalize=True) for records in sides.values()], axis=1)
    top = shares.sum(axis=1).nlargest(MOST_PLACES).index
    portrait: dict[str, Any] = {"places": list(places.names[top])}
    for side, records in sides.items():
        row, drawn = top.get_indexer(records["place"]), records.iloc[:MOST_RECORDS]
        counts = np.bincount((row * 24 + records["hour"])[row >= 0], minlength=len(top) * 24)
        points = drawn[["longitude", "latitude"]].to_numpy().round(5)
        tracks = np.split(points, np.flatnonzero(np.diff(drawn["trajectory"])) + 1)
        portrait[side] = {"counts": counts.reshape(-1, 24).tolist(), "tracks": [track.tolist() for track in tracks]}
    return portrait
