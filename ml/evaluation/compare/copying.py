"""How often a trajectory repeats one that the generator saw. People repeat themselves, so real ones do too."""

from typing import Any

import numpy as np
import pandas as pd

from ml.evaluation.compare.sides import Sides
from ml.metrics.intervals import clustered_mean
from ml.traces.trajectories import Trajectories

SHORTEST = 3  # records
STRETCH = 8  # slots
ALLOWANCE = 0.05
LIKENESSES = {"places": ["place"], "hours": ["place", "hour"], "times": ["place", "minute"]}


def score_copying(sides: Sides) -> dict[str, Any] | None:
    """With no training part, the real side stands for it, and each real trajectory is held against the others."""
    slot_minutes = sides.provenance.slot_minutes if sides.provenance else None
    real, synthetic, seen = (
        _routes(part, slot_minutes) for part in (sides.real, sides.synthetic, sides.trained or sides.real)
    )
    if real.empty or synthetic.empty:
        return None
    rows = []
    for name in LIKENESSES:
        repeats = real[name].isin(seen[name]) if sides.trained else real[name].duplicated(keep=False)
        copies = synthetic[name].isin(seen[name])
        share, usual = (
            clustered_mean(hits.to_numpy(float), routes["person"].to_numpy())
            for hits, routes in [(copies, synthetic), (repeats, real)]
        )
        low = share["low"] if share and share["low"] is not None else copies.mean()
        is_flagged = bool(copies.mean() > repeats.mean() + ALLOWANCE and low > repeats.mean())
        rows.append({"name": name, "synthetic": share, "real": usual, "is_flagged": is_flagged})
    return {"counts": [len(real), len(synthetic)], "rows": rows, "is_flagged": any(row["is_flagged"] for row in rows)}


def _routes(part: Trajectories, slot_minutes: int | None) -> pd.DataFrame:
    """A row for each that is long enough to count, with its person and a hash for each likeness.

    A generated week has no gaps and could never equal a real one, so slots count by full stretches with some movement.
    """
    records = part.records[["place"]].assign(
        person=pd.factorize(part.table["person"].fillna(part.table["name"]))[0][part.trajectory_index],
        hour=part.hours,
        minute=part.records["local"].to_numpy("datetime64[m]").view(np.int64),
    )
    records = records.assign(route=part.trajectory_index)
    if slot_minutes:
        records = records.assign(route=records["minute"] // (slot_minutes * STRETCH)).sort_values("minute")
    routes = records.groupby(["person", "route"])
    records = records.assign(position=routes.cumcount(), route=routes.ngroup())
    hashes = {
        name: pd.util.hash_pandas_object(records[[*columns, "position"]], index=False).groupby(records["route"]).sum()
        for name, columns in LIKENESSES.items()
    }
    sizes = routes.size().to_numpy()
    counts = (
        (sizes == STRETCH) & (routes["place"].nunique().to_numpy() >= SHORTEST) if slot_minutes else sizes >= SHORTEST
    )
    return pd.DataFrame(hashes).assign(person=routes["person"].first().to_numpy())[counts]
