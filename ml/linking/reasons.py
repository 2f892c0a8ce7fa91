"""The places and hours of a trajectory that point to a person: those that are more theirs than other people's."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ml.traces.trajectories import Trajectories

MOST_PLACES, MOST_HOURS = 3, 2
LEAST_LIFT = 1.5
ACROSS = {
    "cell_9": "400 m",
    "cell_8": "1 km",
    "cell_7": "3 km",
    "cell_6": "7 km",
    "cell_5": "20 km",
    "cell_3": "140 km",
}


class Support(NamedTuple):
    """For each record to explain: its venue, cell or hour, and how many labelled records share that."""

    key: np.ndarray
    theirs: np.ndarray  # of the person whom it is linked to
    everyones: np.ndarray


def reasons(
    trajectories: Trajectories, people: np.ndarray, support: dict[str, Support], totals: np.ndarray
) -> pd.DataFrame:
    """Rows of ``trajectory``, ``reason``, and its ``share`` of the person's labelled records and of all ``others``'.

    ``support`` has the venue, cells from small to large, and the hour. ``totals`` counts each person's records.
    A record speaks by its venue, or else by the smallest area around it that points to the person.
    """
    their_totals = totals[people[trajectories.trajectory_index]]
    others_totals = np.maximum(totals.sum() - their_totals, 1)

    def pointing(trait: str) -> pd.DataFrame:
        key, theirs, everyones = support[trait]
        share, others = theirs / their_totals, (everyones - theirs) / others_totals
        # One visit by another person is assumed, so that of two places of their own the more visited counts more.
        lift = share / (others + 1 / others_totals)
        found = {"trajectory": trajectories.trajectory_index, "share": share, "others": others, "lift": lift}
        return pd.DataFrame(found).assign(trait=trait, key=key)[share > LEAST_LIFT * others]

    def strongest(found: pd.DataFrame, most: int) -> pd.DataFrame:
        found = found.drop_duplicates(["trajectory", "trait", "key"])
        return found.sort_values("lift", ascending=False, kind="stable").groupby("trajectory").head(most)

    places = pd.concat(pointing(trait) for trait in support if trait != "hour")
    found = pd.concat(
        [strongest(places[~places.index.duplicated()], MOST_PLACES), strongest(pointing("hour"), MOST_HOURS)]
    )
    records = trajectories.records.loc[found.index]
    found["reason"] = list(map(_worded, found["trait"], records["file_venue"], records["local"].dt.strftime("%H:%M")))
    return found.sort_values("trajectory", kind="stable")[["trajectory", "reason", "share", "others"]]


def _worded(trait: str, venue: str, time: str) -> str:
    if trait == "hour":
        return f"The hour from {time[:2]}:00"
    if trait == "venue":
        return f"Venue {venue}, at {time}" if venue else f"The spot at {time}"
    return f"The {ACROSS[trait]} area of the record at {time}"
