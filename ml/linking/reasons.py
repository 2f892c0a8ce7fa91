"""The reasons for a link: the trajectory's places and hours that are more typical of the person than of the others."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ml.traces.trajectories import Trajectories

MAX_PLACES, MAX_HOURS = 3, 2
MIN_LIFT = 1.5
CELL_SIZES = {
    "cell_9": "400 m",
    "cell_8": "1 km",
    "cell_7": "3 km",
    "cell_6": "7 km",
    "cell_5": "20 km",
    "cell_3": "140 km",
}


class FeatureSupport(NamedTuple):
    """For each record to explain: its venue, cell or hour, and how many labelled records have the same."""

    key: np.ndarray
    person_count: np.ndarray  # of the person whom it is linked to
    total_count: np.ndarray  # of everyone


def find_reasons(
    trajectories: Trajectories, people: np.ndarray, support: dict[str, FeatureSupport], totals: np.ndarray
) -> pd.DataFrame:
    """Rows of ``trajectory``, ``reason``, and its ``share`` of the person's labelled records and of all ``others``'.

    ``support`` has the venue, the cells from small to large, and the hour. ``totals`` counts each person's records.
    A record's place is its venue if that is typical of the person, or else the smallest cell that is.
    """
    person_total = totals[people[trajectories.trajectory_index]]
    others_total = np.maximum(totals.sum() - person_total, 1)

    def typical_records(feature: str) -> pd.DataFrame:
        key, person_count, total_count = support[feature]
        share, others = person_count / person_total, (total_count - person_count) / others_total
        # One visit by someone else is added, so that of two places that are only theirs the more visited ranks higher.
        lift = share / (others + 1 / others_total)
        columns = {"trajectory": trajectories.trajectory_index, "share": share, "others": others, "lift": lift}
        return pd.DataFrame(columns).assign(feature=feature, key=key)[share > MIN_LIFT * others]

    def top_by_lift(rows: pd.DataFrame, k: int) -> pd.DataFrame:
        rows = rows.drop_duplicates(["trajectory", "feature", "key"])
        return rows.sort_values("lift", ascending=False, kind="stable").groupby("trajectory").head(k)

    places = pd.concat(typical_records(feature) for feature in support if feature != "hour")
    places = places[~places.index.duplicated()]
    reasons = pd.concat([top_by_lift(places, MAX_PLACES), top_by_lift(typical_records("hour"), MAX_HOURS)])
    records = trajectories.records.loc[reasons.index]
    times = records["local"].dt.strftime("%H:%M")
    reasons["reason"] = list(map(_describe, reasons["feature"], records["file_venue"], times))
    return reasons.sort_values("trajectory", kind="stable")[["trajectory", "reason", "share", "others"]]


def _describe(feature: str, venue: str, time: str) -> str:
    if feature == "hour":
        return f"The hour from {time[:2]}:00"
    if feature == "venue":
        return f"Venue {venue}, at {time}" if venue else f"The spot at {time}"
    return f"The {CELL_SIZES[feature]} area of the record at {time}"
