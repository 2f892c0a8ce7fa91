"""How much data each side has. Every other score compares shares, and is blind to that."""

from typing import Any

from ml.evaluation.compare.sides import Sides
from ml.traces.trajectories import Trajectories

VOLUME_ALLOWANCE = 0.05


def score_volume(sides: Sides) -> dict[str, Any]:
    """Generated data stands for what its model learnt from, so that is its reference, and not the held-out part."""
    real, synthetic = map(_counts, (sides.trained or sides.real, sides.synthetic), sides.shares_read)
    rows = []
    for name in real if sides.names_people else [name for name in real if name != "people"]:
        change = synthetic[name] / real[name] - 1
        grade = "different" if round(abs(change), 9) > VOLUME_ALLOWANCE else "close"
        rows.append({"name": name, "real": real[name], "synthetic": synthetic[name], "change": change, "grade": grade})
    return {"rows": rows, "is_estimated": bool(min(sides.shares_read) < 1)}


def _counts(side: Trajectories, share_read: float) -> dict[str, float]:
    records, days = float(side.table["length"].sum() / share_read), side.records["local"].dt.normalize().nunique()
    people = float(side.table["person"].nunique() / share_read)
    return {"records": records, "people": people, "days": days, "records_a_day": records / days}
