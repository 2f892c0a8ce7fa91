"""Linked trajectories as rows: the table behind the result page, and the download."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ml.linking.parameters import STRANGER_THRESHOLD
from ml.linking.ranking import CANDIDATES, Ranking
from ml.outputs import write_rows
from ml.traces.trajectories import Trajectories

SCHEMA = pa.schema(
    [
        ("trajectory", pa.string()),
        ("person", pa.string()),
        ("started", pa.timestamp("us", "UTC")),
        ("ended", pa.timestamp("us", "UTC")),
        ("length", pa.int32()),  # as cut; the lists of records are shorter if the trajectory was thinned
        ("rank", pa.int32()),  # of the true person, from 1; null if the trajectory is not scored
        ("candidate", pa.string()),
        ("probability", pa.float64()),
        ("candidates", pa.list_(pa.string())),
        ("probabilities", pa.list_(pa.float64())),
        ("counts_candidate", pa.string()),
        ("counts_probability", pa.float64()),
        ("counts_rank", pa.int32()),
        ("component", pa.int32()),
        ("x", pa.float64()),
        ("y", pa.float64()),
        ("longitudes", pa.list_(pa.float64())),
        ("latitudes", pa.list_(pa.float64())),
        ("times", pa.list_(pa.string())),
        ("venues", pa.list_(pa.string())),
    ]
)
REASON_COLUMNS = [
    ("reasons", "reason", pa.string()),
    ("reason_shares", "share", pa.float64()),
    ("reason_others", "others", pa.float64()),
]


def trajectory_table(
    trajectories: Trajectories, people: pd.Index, ours: Ranking, counts: Ranking, latents: pd.DataFrame
) -> pa.Table:
    table, records, names = trajectories.table, trajectories.records, people.to_numpy()
    candidates = np.full(len(table), ours.candidates.shape[1])
    columns = {
        "trajectory": table["name"],
        "person": table["person"],
        "started": table["started"].dt.floor("us"),
        "ended": table["ended"].dt.floor("us"),
        "length": table["length"],
        "rank": pa.array(ours.ranks, mask=ours.ranks == 0),
        "candidate": names[ours.candidates[:, 0]],
        "probability": ours.probs[:, 0],
        "candidates": _lists(names[ours.candidates.ravel()], candidates),
        "probabilities": _lists(ours.probs.ravel(), candidates),
        "counts_candidate": names[counts.candidates[:, 0]],
        "counts_probability": counts.probs[:, 0],
        "counts_rank": pa.array(counts.ranks, mask=counts.ranks == 0),
        **dict(latents.items()),
        "longitudes": _lists(records["longitude"].to_numpy(), trajectories.lengths),
        "latitudes": _lists(records["latitude"].to_numpy(), trajectories.lengths),
        "times": _lists(records["local"].dt.strftime("%Y-%m-%d %H:%M").to_numpy(), trajectories.lengths),
        "venues": _lists(records["file_venue"].to_numpy(), trajectories.lengths),
    }
    return pa.table({name: pa.array(column) for name, column in columns.items()}).cast(SCHEMA)


def with_reasons(table: pa.Table, reasons: pd.DataFrame) -> pa.Table:
    """``reasons`` is as ``ml.linking.reasons`` gives it."""
    lengths = np.bincount(reasons["trajectory"], minlength=len(table))
    for name, column, kind in REASON_COLUMNS:
        table = table.append_column(name, _lists(pa.array(reasons[column].tolist(), kind), lengths))
    return table


def with_strangers(table: pa.Table, probabilities: np.ndarray) -> pa.Table:
    return table.append_column("stranger_probability", pa.array(probabilities))


def write_predictions(file: Path, table: pa.Table) -> None:
    columns = {
        "trajectory_id": table["trajectory"],
        "user_id": table["person"],
        "predicted_user_id": table["candidate"],
        "probability": table["probability"],
    }
    known = len(table["candidates"][0])
    for place in range(1, CANDIDATES):
        for name, lists in [("candidate", "candidates"), ("probability", "probabilities")]:
            column = pc.list_element(table[lists], place) if place < known else pa.nulls(len(table))
            columns[f"{name}_{place + 1}"] = column
    columns |= {"counts_user_id": table["counts_candidate"], "counts_probability": table["counts_probability"]}
    columns |= {name: table[name] for name in ("rank", "counts_rank", "started", "ended")}
    columns["records"] = table["length"]
    if "stranger_probability" in table.column_names:
        strange = table["stranger_probability"]
        columns |= {"nobody_known": pc.greater(strange, STRANGER_THRESHOLD), "stranger_probability": strange}
    columns["reasons"] = pa.array(map(_in_words, *(table[name].to_pylist() for name, *_ in REASON_COLUMNS)))
    write_rows(file, list(columns), zip(*(column.to_pylist() for column in columns.values()), strict=True))


def _in_words(reasons: list[str], shares: list[float], others: list[float]) -> str:
    worded = "{}: {:.2%} of their records, {:.2%} of other people's".format
    return "; ".join(map(worded, reasons, shares, others))


def _lists(values: np.ndarray | pa.Array, lengths: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32), pa.array(values))
