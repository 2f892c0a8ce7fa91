"""A job's output: the tables that its pages read, its downloads, and the figures of its report."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ml.entropy.data import EntropyDataset
from ml.entropy.fit import ChainFolds
from ml.entropy.scores import EntropyScores
from ml.entropy.waypoints import residence_by_threshold
from ml.outputs import table_file, write_download
from ml.progress import ProgressCallback, silent
from ml.traces.geometry import bulk_bounds

ZONES_FILE, OUTLINES_FILE = "zones.csv", "zones.geojson"
CSV_HEADERS = {"trajectory": "trajectory_id", "person": "user_id"}
FIGURES = ["entropy_bits", "conditional_bits", "given_away_bits", "ratio"]
HISTOGRAM_BINS = 40
# The attacker is confidently wrong where fewer bits than this are left, and the real path is less likely than this.
CONFIDENT_BITS, WRONG_PROB = 1, 0.05


@dataclass(frozen=True, eq=False)
class EntropyResults:
    dataset: EntropyDataset
    folds: ChainFolds
    scores: EntropyScores
    measures: pd.DataFrame  # from `people.person_measures`
    levels: np.ndarray  # [points], from `waypoints.waypoint_levels`
    threshold: float  # of the waypoints
    centres: pd.DataFrame  # a row for each state, indexed by its zone's id

    @cached_property
    def trajectories(self) -> pd.DataFrame:
        sequences, trajectories, folds = self.dataset.sequences, self.dataset.trajectories, self.folds
        states, (starts, ends) = sequences.states, sequences.steps()
        # How often each step was seen by the chain that scored it.
        train_counts, step_folds = (
            np.zeros(len(starts), int),
            folds.trajectory_folds[sequences.trajectory_index[starts]],
        )
        for fold in np.unique(step_folds):
            mask = step_folds == fold
            train_counts[mask] = folds.steps.without(fold)[states[starts[mask]], states[ends[mask]]]
        zone_ids = np.array([*self.centres.index, None])  # the index -1 is for a trajectory without points
        origins, destinations = (
            zone_ids[np.append(states, -1)[np.where(sequences.lengths > 0, points, -1)]]
            for points in (sequences.offsets, sequences.offsets + sequences.lengths - 1)
        )
        return pd.concat([trajectories["id"].rename("trajectory"), self.scores.table], axis=1).assign(
            person=trajectories["person"],
            started=trajectories["started"].dt.strftime("%Y-%m-%d %H:%M:%S"),
            records=trajectories["records"],
            origin=origins,
            destination=destinations,
            waypoints=sequences.sum_by_trajectory(np.flatnonzero(self.levels > self.threshold)),
            lone_steps=sequences.sum_by_trajectory(starts[train_counts == 1]),
            unseen_steps=sequences.sum_by_trajectory(starts[train_counts == 0]),
            fold=folds.trajectory_folds,
        )

    @cached_property
    def people(self) -> pd.DataFrame:
        groups, people = self.trajectories.groupby("person"), self.measures.index
        means = groups[FIGURES[:3]].mean().reindex(people)
        means.insert(0, "scored", groups["ratio"].count().reindex(people, fill_value=0))
        return means.join(self.measures).rename_axis("person").reset_index()

    def write(self, out: Path, progress: ProgressCallback) -> None:
        sequences, minutes = self.dataset.sequences, self.dataset.points["minutes"].to_numpy()
        table, scores = self.trajectories, self.scores
        by_point = {"states": sequences.states, "shown": scores.is_revealed, "levels": self.levels, "minutes": minutes}
        offsets = np.append(sequences.offsets, len(minutes))
        lists = {name: pa.ListArray.from_arrays(offsets, pa.array(values)) for name, values in by_point.items()}
        _write_parquet(out, "trajectories", table, **lists)
        download = table.drop(columns="fold").join(scores.plans)
        _write_csv(
            out / "trajectories.csv", download.assign(surprisal_bits=scores.surprisal, fold=table["fold"]), progress
        )

        zones = self.centres.rename_axis("zone").reset_index()
        by_zone = pd.Series(scores.point_bits).groupby(sequences.states).agg(given_away_bits="mean", points="count")
        _write_csv(out / ZONES_FILE, zones.join(by_zone).fillna({"points": 0}).astype({"points": int}))

        points = np.flatnonzero(self.levels > self.threshold)
        parts = [
            table[["trajectory", "person"]].iloc[sequences.trajectory_index[points]],
            pd.DataFrame({"point": sequences.positions, "ratio": self.levels, "minutes": minutes}).iloc[points],
            zones.iloc[sequences.states[points]],
        ]
        _write_csv(out / "waypoints.csv", pd.concat([part.reset_index(drop=True) for part in parts], axis=1))

        _write_csv(out / "people.csv", self.people)
        _write_parquet(out, "people", self.people)

    def report(self) -> dict[str, Any]:
        sequences, table, plans = self.dataset.sequences, self.trajectories, self.scores.plans
        is_scored = table["reason"] == ""
        scored = table[is_scored]
        revealing = scored[scored["revealed"] > 0]
        inner = np.flatnonzero(~sequences.is_endpoint & is_scored.to_numpy()[sequences.trajectory_index])
        minutes = self.dataset.points["minutes"].to_numpy()[inner]
        return {
            "records": self.dataset.n_records,
            "outside": self.dataset.n_outside,
            "trajectories": len(table),
            "changing_zone": int((table["steps"] > 0).sum()),
            "scored": len(scored),
            "reasons": table["reason"][~is_scored].value_counts().to_dict(),
            "certain": int((scored["entropy_bits"] + scored["conditional_bits"] == 0).sum()),
            "arriving_early": int((scored["early_arrivals"] > 0).sum()),
            "memorised": int((scored["lone_steps"] > 0).sum()),
            "with_unseen_steps": int((scored["unseen_steps"] > 0).sum()),
            "revealing": len(revealing),
            "fell": int((revealing["given_away_bits"] > 0).sum()),
            "rose": int((revealing["given_away_bits"] < 0).sum()),
            "calibration": _calibration(table.assign(surprisal=self.scores.surprisal)),
            "figures": {name: _quartiles(scored[name]) for name in FIGURES},
            "revealing_figures": {name: _quartiles(revealing[name]) for name in FIGURES},
            "entropies": _histograms(revealing[FIGURES[:2]]) if len(revealing) else None,
            "ratios": _histograms(revealing[["ratio"]]) if len(revealing) else None,
            "by_revealed": _ratio_by_revealed(scored),
            "alone": _quartiles(pd.Series(self.scores.point_bits)),
            "waypoints": int(scored["waypoints"].sum()),
            "residence": residence_by_threshold(minutes, self.levels[inner], sequences.trajectory_index[inner]),
            "plans": _plan_totals(scored.join(plans)) if "pin" in plans else None,
            "people": {name: _quartiles(self.people[name]) for name in self.people.columns[1:]},
            "bounds": bulk_bounds(*self.centres.to_numpy()[sequences.states].T),
        }


def _write_csv(file: Path, table: pd.DataFrame, progress: ProgressCallback = silent) -> None:
    write_download(file, table.rename(columns=CSV_HEADERS), progress)


def _write_parquet(out: Path, name: str, table: pd.DataFrame, **lists: pa.Array) -> None:
    """In the database's column types, with null for NaN."""
    columns = {}
    for column, values in table.items():
        is_integer, is_float = pd.api.types.is_integer_dtype(values), pd.api.types.is_float_dtype(values)
        columns[column] = pa.array(values, pa.int32() if is_integer else pa.float64() if is_float else pa.string())
    pq.write_table(pa.table(columns | lists), table_file(out, name))


def _quartiles(values: pd.Series) -> dict[str, float] | None:
    if (values := values.dropna()).empty:
        return None
    low, median, high = values.quantile([0.25, 0.5, 0.75])
    return {"low": low, "median": median, "high": high, "mean": values.mean(), "count": len(values)}


def _histograms(table: pd.DataFrame) -> dict[str, Any]:
    """The columns on shared bins. The last bin also holds the top 1%, whose tail would flatten the rest."""
    top = float(table.quantile(0.99).max()) or 1.0
    edges = np.linspace(0, top * (1 + 1e-9), HISTOGRAM_BINS + 1)
    counts = {name: np.histogram(table[name].clip(upper=top), edges)[0].tolist() for name in table}
    return {"edges": edges.tolist(), "counts": counts}


def _ratio_by_revealed(scored: pd.DataFrame) -> list[dict[str, Any]]:
    """The ratio's quartiles for each number of revealed points. Above 8, the bins end at powers of 2."""
    revealed = scored["revealed"]
    bins = revealed.where(revealed <= 8, 2 ** np.ceil(np.log2(revealed.clip(lower=1))))
    return [
        {"fewest": int(rows["revealed"].min()), "most": int(rows["revealed"].max())} | (_quartiles(rows["ratio"]) or {})
        for _, rows in scored.groupby(bins)
    ]


def _calibration(table: pd.DataFrame) -> dict[str, float] | None:
    """For a calibrated chain, the mean surprisal of the real paths equals the mean entropy."""
    with_hidden = table[table["surprisal"].notna() & (table["steps"] - 1 > table["revealed"])]
    if with_hidden.empty:
        return None
    confident = with_hidden[with_hidden["conditional_bits"] < CONFIDENT_BITS]
    return {
        "trajectories": len(with_hidden),
        "expected_bits": with_hidden["conditional_bits"].mean(),
        "surprisal_bits": with_hidden["surprisal"].mean(),
        "sure": len(confident),
        "sure_and_wrong": int((confident["surprisal"] > -np.log2(WRONG_PROB)).sum()),
    }


def _plan_totals(scored: pd.DataFrame) -> dict[str, int]:
    pinned, n_withheld = scored.dropna(subset="points_to_pin"), scored["points_to_withhold"]
    return {
        "pinned": len(pinned),
        "points": int((pinned["steps"] - 1).sum()),
        "points_to_pin": int(pinned["points_to_pin"].sum()),
        "enough": int((n_withheld == 0).sum()),
        "mendable": int((n_withheld > 0).sum()),
        "points_to_withhold": int(n_withheld.sum()),
        "beyond_help": int(n_withheld.isna().sum()),
    }
