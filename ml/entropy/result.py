"""What a job found, as its tables, downloads and report."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ml.entropy import summary
from ml.entropy.folds import Folds
from ml.entropy.routes import Journeys
from ml.entropy.scoring import Scores
from ml.entropy.tables import ZONES_FILE, per_point, write_table, write_with_headers
from ml.progress import ProgressCallback
from ml.traces.geometry import bulk_bounds

SURE_BITS, WRONG_CHANCE = 1, 0.05  # with fewer bits left, a real path of a lower chance is a confident mistake


@dataclass(frozen=True)
class Result:
    journeys: Journeys
    scores: Scores
    levels: np.ndarray  # of each point as a waypoint
    threshold: float
    centres: pd.DataFrame  # of each state, by its zone's id

    def trajectories(self, folds: Folds) -> pd.DataFrame:
        routes, known = self.journeys.routes, self.journeys.trajectories
        starts, ends = routes.steps()
        behind, of_step = np.zeros(len(starts), int), folds.of_trajectory[routes.owner[starts]]
        for fold in np.unique(of_step):
            mine = of_step == fold
            behind[mine] = folds.steps.without(fold)[routes.states[starts[mine]], routes.states[ends[mine]]]
        zones = np.array([*self.centres.index, None])
        first, last = (
            zones[np.append(routes.states, -1)[np.where(routes.lengths > 0, points, -1)]]
            for points in (routes.starts, routes.starts + routes.lengths - 1)
        )
        return pd.concat([known["id"].rename("trajectory"), self.scores.table], axis=1).assign(
            person=known["person"],
            started=known["started"].dt.strftime("%Y-%m-%d %H:%M:%S"),
            records=known["records"],
            origin=first,
            destination=last,
            waypoints=routes.total(np.flatnonzero(self.levels > self.threshold)),
            lone_steps=routes.total(starts[behind == 1]),
            unseen_steps=routes.total(starts[behind == 0]),
            fold=folds.of_trajectory,
        )

    def write(self, out: Path, table: pd.DataFrame, plans: pd.DataFrame, progress: ProgressCallback) -> None:
        routes, minutes = self.journeys.routes, self.journeys.points["minutes"].to_numpy()
        points = {"states": routes.states, "shown": self.scores.is_revealed, "levels": self.levels, "minutes": minutes}
        write_table(out, "trajectories", table, **{name: per_point(routes, each) for name, each in points.items()})
        download = (
            table.drop(columns="fold").join(plans).assign(surprisal_bits=self.scores.surprisal, fold=table["fold"])
        )
        write_with_headers(out / "trajectories.csv", download, progress)

        places = self.centres.rename_axis("zone").reset_index()
        given = pd.Series(self.scores.alone).groupby(routes.states).agg(given_away_bits="mean", points="count")
        write_with_headers(out / ZONES_FILE, places.join(given).fillna({"points": 0}).astype({"points": int}))

        found = np.flatnonzero(self.levels > self.threshold)
        waypoints = [
            table[["trajectory", "person"]].iloc[routes.owner[found]],
            pd.DataFrame({"point": routes.positions[found], "ratio": self.levels[found], "minutes": minutes[found]}),
            places.iloc[routes.states[found]],
        ]
        write_with_headers(
            out / "waypoints.csv", pd.concat([part.reset_index(drop=True) for part in waypoints], axis=1)
        )

    def report(self, table: pd.DataFrame, plans: pd.DataFrame, people: pd.DataFrame) -> dict[str, Any]:
        routes, is_scored = self.journeys.routes, table["reason"] == ""
        scored = table[is_scored]
        revealing = scored[scored["revealed"] > 0]
        inner = np.flatnonzero(~routes.is_end & is_scored.to_numpy()[routes.owner])
        minutes = self.journeys.points["minutes"].to_numpy()[inner]
        return {
            "records": self.journeys.records,
            "outside": self.journeys.outside,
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
            "figures": {name: summary.quartiles(scored[name]) for name in summary.FIGURES},
            "revealing_figures": {name: summary.quartiles(revealing[name]) for name in summary.FIGURES},
            "entropies": summary.histograms(revealing[summary.FIGURES[:2]]) if len(revealing) else None,
            "ratios": summary.histograms(revealing[["ratio"]]) if len(revealing) else None,
            "by_revealed": summary.by_revealed(scored),
            "alone": summary.quartiles(pd.Series(self.scores.alone)),
            "waypoints": int(scored["waypoints"].sum()),
            "residence": summary.residence_by_threshold(minutes, self.levels[inner], routes.owner[inner]),
            "plans": _plans(scored.join(plans)) if "pin" in plans else None,
            "people": {name: summary.quartiles(people[name]) for name in people.columns[1:]},
            "bounds": bulk_bounds(*self.centres.to_numpy()[routes.states].T),
        }


def _calibration(table: pd.DataFrame) -> dict[str, float] | None:
    """A chain that is as sure as it should be finds the real paths as surprising, on average, as it expects."""
    hidden = table[table["surprisal"].notna() & (table["steps"] - 1 > table["revealed"])]
    if hidden.empty:
        return None
    sure = hidden[hidden["conditional_bits"] < SURE_BITS]
    return {
        "trajectories": len(hidden),
        "expected_bits": hidden["conditional_bits"].mean(),
        "surprisal_bits": hidden["surprisal"].mean(),
        "sure": len(sure),
        "sure_and_wrong": int((sure["surprisal"] > -np.log2(WRONG_CHANCE)).sum()),
    }


def _plans(scored: pd.DataFrame) -> dict[str, int]:
    pinned, withheld = scored.dropna(subset="points_to_pin"), scored["points_to_withhold"]
    return {
        "pinned": len(pinned),
        "points": int((pinned["steps"] - 1).sum()),
        "points_to_pin": int(pinned["points_to_pin"].sum()),
        "enough": int((withheld == 0).sum()),
        "mendable": int((withheld > 0).sum()),
        "points_to_withhold": int(withheld.sum()),
        "beyond_help": int(withheld.isna().sum()),
    }
