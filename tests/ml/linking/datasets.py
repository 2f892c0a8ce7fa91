"""Small data sets, written out in a test."""

import pandas as pd

from ml.linking.parameters import TrainLinkerParameters
from ml.traces.records import Traces
from ml.traces.trajectories import cut_trajectories


def make_traces(rows, **columns):
    """From rows of person, hours since a midnight, venue, and kilometres north of a fixed point."""
    records = pd.DataFrame(rows, columns=["person", "hours", "venue", "km"])
    instant = pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(records["hours"], unit="h")
    return Traces(records.assign(instant=instant, longitude=10.0, latitude=50 + records["km"] / 111.195, **columns))


def make_trajectories(rows):
    return to_trajectories(make_traces(rows))


def to_trajectories(dataset):
    return cut_trajectories(dataset, TrainLinkerParameters(), keep_split=False)


def daily_rows(**days):
    """A record on each of so many days, at a venue of the person's own."""
    return [(person, 24 * day, person, 0) for person, count in days.items() for day in range(count)]


def with_columns(dataset, **columns):
    return Traces(dataset.records.assign(**columns), dataset.timezone)
