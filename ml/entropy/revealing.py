"""Which points of the trajectories the attacker is shown."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ml.contract import InputError
from ml.entropy.config import EntropyParameters
from ml.entropy.cutting import States
from ml.entropy.routes import Journeys
from ml.traces.records import Traces


def by_rule(journeys: Journeys, parameters: EntropyParameters) -> np.ndarray:
    routes = journeys.routes
    if parameters.reveal == "every":
        return routes.positions % parameters.every == 0
    if parameters.reveal == "random":
        return np.random.default_rng(parameters.seed).random(len(routes.states)) < parameters.share
    return journeys.points["is_stay"].to_numpy()


def by_checkins(
    journeys: Journeys, checkins: Iterable[Traces], states: States, minutes: float
) -> tuple[np.ndarray, int, int]:
    """The points that were checked in at, the number of check-ins that met a point, and the number of all.

    A check-in meets the nearest in time of the same person's visits to its zone, if that is within ``minutes``.
    """
    routes, people = journeys.routes, pd.Index(journeys.trajectories["person"].dropna().unique())
    points = journeys.points.assign(
        person=people.get_indexer(journeys.trajectories["person"])[routes.owner],
        state=routes.states,
        point=np.arange(len(routes.states)),
    )
    seen, total = [], 0
    for chunk in checkins:
        total += len(chunk.records)
        theirs = chunk.records[chunk.records["person"].isin(people)]
        instants = theirs["instant"].to_numpy("datetime64[us]")
        columns = {"person": people.get_indexer(theirs["person"]), "state": states.of(theirs, adding=False)}
        seen.append(pd.DataFrame({**columns, "instant": instants}))
    if not sum(map(len, seen)):
        raise InputError("The check-ins name none of the data set's people. Both must use the same ids.")
    asked, points = pd.concat(seen).sort_values("instant"), points.sort_values("arrived", kind="stable")
    before, after = (
        pd.merge_asof(asked, points, left_on="instant", right_on="arrived", by=["person", "state"], direction=side)
        for side in ("backward", "forward")
    )
    minute = pd.Timedelta(minutes=1)
    since = ((before["instant"] - before["left"]) / minute).fillna(np.inf)
    until = ((after["arrived"] - after["instant"]) / minute).fillna(np.inf)
    met = before["point"].where(since <= until, after["point"])[np.minimum(since, until) <= minutes]
    if met.empty:
        raise InputError(
            f"No check-in is within {minutes:g} minutes of its person's visit to the same zone. Check that both data "
            "sets were imported in the right time zone, or allow more minutes."
        )
    return np.bincount(met.to_numpy(np.int64), minlength=len(points)) > 0, len(met), total
