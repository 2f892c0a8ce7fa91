"""The figures that describe a data set. docs/datasets.md defines each."""

from datetime import date
from typing import Literal

from pydantic import BaseModel

SLOT_MINUTES = 30  # as in PMT
OUTLIER_GAP_DAYS = 365  # a longer silence sets dates apart from the rest
# What each method asks of the data; see suitability.py.
LINKING_TRAJECTORIES = 10
PMT_OCCUPANCY, PMT_DAYS, PMT_PEOPLE = 0.5, 7, 3
ROUTE_JUMPS, ROUTE_METRES, ROUTE_MINUTES = 4, 200, 10


class Distribution(BaseModel):
    count: int
    median: float | None
    edges: list[float]  # of the bins, each of which holds its lower edge
    counts: list[int]


class Period(BaseModel):
    first_day: date
    last_day: date
    records: int


class Timeline(BaseModel):
    unit: Literal["hour", "day", "week", "month", "year"]
    starts: list[str]  # local time; one more than there are counts
    counts: list[int]
    strays: list[Period]  # far from the rest, and not in the counts


class Profile(BaseModel):
    format: Literal[1] = 1
    owner: Literal["person", "trajectory"] | None  # what tells whose a record is
    period: Period
    bounds: list[float]
    timeline: Timeline
    week: list[list[int]]  # Monday first, by local hour
    week_hours: list[list[int]]  # how often each of those hours came while records were taken
    distributions: dict[str, Distribution]
    owners: int = 0
    lone_owners: int = 0  # seen at one instant only
    tied_records: int = 0  # at the instant of the owner's previous record
    venue_records: int = 0
    offset_records: int = 0
    filled_records: int = 0  # by a model
    moves: int = 0
    unseen_moves: int = 0  # across a long silence, and so in no flow
    trajectories: int = 0
    linkable_owners: int = 0
    occupied_owners: int = 0
    routes: int = 0
    splits: list[str] | None = None  # that its records are marked with; None where a stored profile does not say
    # Where a model filled records in, the figures above leave those out, unless there are no others. These count them.
    with_filled: "Profile | None" = None

    @property
    def observed_records(self) -> int:
        return (self.with_filled or self).period.records - self.filled_records
