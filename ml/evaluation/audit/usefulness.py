"""One measure of use that means the same for every sort of generator."""

import numpy as np
import pandas as pd

from ml.evaluation.audit.groups import Groups
from ml.evaluation.audit.statistics import Row
from ml.evaluation.compare.reading import read_records
from ml.metrics.divergence import jsd
from ml.metrics.intervals import JACKKNIFE_GROUPS, jackknife_margin
from ml.traces.geometry import h3_cells
from ml.traces.records import Source, Traces, count_records

MOST_RECORDS = 1_000_000


def usefulness(groups: Groups, real: Source, random: np.random.Generator, *, include_filled: bool) -> Row | None:
    """How much of the control's districts by hour the generated records share, over how much the members' do.

    The real records are taken as they are. Moved into the model's own zones, they would reward coarse ones.
    """
    is_member = groups.is_member.set_axis(groups.people[groups.is_member.index])
    share_read = MOST_RECORDS / count_records(real)
    chunks = read_records(real, include_filled=include_filled)
    read = (_sampled(chunk, is_member.index, share_read, random) for chunk in chunks)
    ours, made = pd.concat([each for each in read if len(each)]), groups.generated_trajectories
    generated = _visits(made.records, made.table["person"].to_numpy()[made.trajectory_index], made.hours)
    members, control = (ours[ours["person"].map(is_member) == side] for side in (True, False))
    size = min(len(members), len(generated))  # a smaller sample diverges more by chance alone
    sides = [control, *(side.sample(size, random_state=random) for side in (members, generated))]
    keys = [
        pd.util.hash_pandas_object(side[["district", "hour"]], index=False).to_numpy().view(np.int64) for side in sides
    ]
    tenths = [pd.factorize(side["person"], sort=True)[0] % JACKKNIFE_GROUPS for side in sides]

    def share(left_out: int) -> float:
        ours, *others = (key[tenth != left_out] for key, tenth in zip(keys, tenths, strict=True))
        floor, scored = (jsd(ours, other) for other in others)
        return np.nan if floor is None or scored is None or floor > 0.999 else (1 - scored) / (1 - floor)

    value, margin = share(-1), jackknife_margin([share(tenth) for tenth in range(JACKKNIFE_GROUPS)])
    return {"value": value, "low": max(value - margin, 0), "high": value + margin} if np.isfinite(margin) else None


def _sampled(chunk: Traces, people: pd.Index, share: float, random: np.random.Generator) -> pd.DataFrame:
    kept = chunk.records["person"].isin(people) & (random.random(len(chunk.records)) < share)
    records = chunk.records[kept]
    return _visits(records, records["person"].to_numpy(), chunk.local_times()[kept].dt.hour.to_numpy())


def _visits(records: pd.DataFrame, people: np.ndarray, hours: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"person": people, "district": np.asarray(h3_cells(records, 8)), "hour": hours.astype(int)})
