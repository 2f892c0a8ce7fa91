"""Prepares a data set for training: its zones and slots, the people who pass the occupancy filter, and the split.

The preview runs all of this too, so this module imports no torch.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ml.contract import InputError
from ml.forecasting.model_card import ModelCard, model_metadata
from ml.forecasting.parameters import DEFAULT_H3, OTHER_ZONES, SLOT_LENGTHS, TrainPmtParameters
from ml.forecasting.population import population_of
from ml.metadata import blank_metadata
from ml.progress import ProgressCallback, silent
from ml.traces.profile import OUTLIER_GAP_DAYS, PMT_PEOPLE, SLOT_MINUTES
from ml.traces.records import Source, read_chunks
from ml.traces.slots import SlotClock, SlotObservations, SlotSequences
from ml.traces.zones import Cells, Polygons, Zones

SUGGESTED_OCCUPANCIES = (0.5, 0.4, 0.3, 0.2, 0.1)
SUGGESTED_PEOPLE = 20  # a suggestion is the smallest change that lets this many pass
VALIDATION_SHARE = 0.15  # of the people outside the test fold
TEST_SHARE = 0.2  # of the known slots, the latest, unless a number of days is given
PARTS = ("train", "validation", "test")


@dataclass(frozen=True)
class OccupancyFilter:
    """Keeps the people who were followed for long enough, and observed in enough of their slots."""

    observations: SlotObservations
    parameters: TrainPmtParameters

    @cached_property
    def people(self) -> pd.DataFrame:
        """The ``occupancy`` and the ``days`` of everyone who was observed in a zone."""
        return self._occupancy(self.observations.clock)

    @property
    def long_enough(self) -> pd.DataFrame:
        return self.people[self.people["days"] >= self.parameters.min_days]

    @property
    def passing(self) -> pd.DataFrame:
        return self.long_enough[self.long_enough["occupancy"] > self.parameters.min_occupancy]

    def passing_observations(self) -> SlotObservations:
        if problem := self.problem():
            raise InputError(problem[0])
        return self._located.where(self._located.table["person"].isin(self.passing.index))

    def funnel(self) -> list[dict[str, Any]]:
        days = self.parameters.min_days
        steps = {
            "In the data set": self.observations.people,
            "Seen in a zone": self.people,
            f"Followed for {days} {'day' if days == 1 else 'days'} or more": self.long_enough,
            f"Occupancy above {self.parameters.min_occupancy:.0%}": self.passing,
        }
        return [{"step": step, "people": len(people)} for step, people in steps.items()]

    def alternatives(self) -> list[dict[str, Any]]:
        """How many would pass with longer slots or a lower occupancy. The smallest change comes first."""
        minutes, min_occupancy = self.observations.clock.minutes, self.parameters.min_occupancy
        lengths = [length for length in SLOT_LENGTHS if length % minutes == 0 and (length == minutes or length >= 30)]
        thresholds = [min_occupancy, *(share for share in SUGGESTED_OCCUPANCIES if share < min_occupancy)]
        rows = []
        for length in lengths:
            people = self._occupancy(SlotClock(length))
            occupancies = people["occupancy"][people["days"] >= self.parameters.min_days]
            rows += [
                {"slot_minutes": length, "min_occupancy": threshold, "people": int((occupancies > threshold).sum())}
                for threshold in thresholds
            ]
        return rows

    def problem(self) -> tuple[str, list[str]] | None:
        """Why training cannot start, and the settings that would help."""
        if len(self.passing) >= PMT_PEOPLE:
            return None
        need = f"It takes {PMT_PEOPLE}: one to learn from, one to validate on and one to test on."
        total = len(self.observations.people)
        if total < PMT_PEOPLE:
            return f"The data set has too few people. {need}", []
        if len(self.people) < PMT_PEOPLE:
            seen = f"People seen inside a zone: {len(self.people)} of {total:,}."
            return f"{seen} Choose a zone set that covers this data, or H3 cells.", ["zones", "h3"]
        if len(self.long_enough) < PMT_PEOPLE:
            days = int(self.people["days"].nlargest(PMT_PEOPLE).min())
            remedy = f"Lower “Fewest days” to {days}." if days else "This needs data that follows people for a day."
            followed = f"People followed for {self.parameters.min_days} days or more: {len(self.long_enough)}."
            return f"{followed} {need} {remedy}", ["min_days"]
        sparse = (
            f"The data is too sparse. People whose zone is known in over {self.parameters.min_occupancy:.0%} of their "
            f"{self.observations.clock.minutes}-minute slots: {len(self.passing)} of {total:,}; "
            f"the median is {self.long_enough['occupancy'].median():.1%}."
        )
        return f"{sparse} {need} {self._suggestion()}", ["slot_minutes", "min_occupancy"]

    def _suggestion(self) -> str:
        alternatives = self.alternatives()
        min_people = max(PMT_PEOPLE, min(SUGGESTED_PEOPLE, max(row["people"] for row in alternatives)))
        for row in alternatives:
            if row["people"] >= min_people:
                return (
                    f"With a “Slot length” of {row['slot_minutes']} minutes and a “Least occupancy” of "
                    f"{row['min_occupancy']}, {row['people']:,} people would pass."
                )
        return "Longer slots would not help either. Data like this, such as check-ins, suits linking better."

    @cached_property
    def _located(self) -> SlotObservations:
        """Only each person's largest segment in the zones, so that one wrong date does not lower their occupancy."""
        located = self.observations.located()
        segments = located.segments(OUTLIER_GAP_DAYS * located.clock.slots_per_day)
        sizes = located.table["person"].groupby(segments).agg(["first", "size"])
        return located.where(np.isin(segments, sizes.groupby("first")["size"].idxmax()))

    def _occupancy(self, clock: SlotClock) -> pd.DataFrame:
        """Section 3 of the paper. The clock's slots are those of the observations, or a multiple of them."""
        table = self._located.table
        slots = (table["slot"] // (clock.minutes // self.observations.clock.minutes)).groupby(table["person"])
        span = slots.max() - slots.min() + 1
        return pd.DataFrame({"occupancy": slots.nunique() / span, "days": span / clock.slots_per_day})


class CutoffError(InputError):
    """The dates cannot be split as asked."""


class SplitSequences(NamedTuple):
    """Training and validation end before the cutoff. Test people keep their earlier slots, as history."""

    train: SlotSequences
    validation: SlotSequences
    test: SlotSequences

    def encode(self, vocabulary: pd.Index) -> "SplitSequences":
        return SplitSequences(*(sequences.encode(vocabulary) for sequences in self))


@dataclass(frozen=True, eq=False)
class HoldoutSplit:
    """Which people and which dates a training holds out."""

    observations: SlotObservations
    parts: pd.Series  # by position in ``observations.people``: one of PARTS, or `unused` if first seen after the cutoff
    cutoff: int | None  # the first slot that is held out

    @property
    def cutoff_text(self) -> str | None:
        return None if self.cutoff is None else self.observations.clock.isoformat(self.cutoff)

    def sizes(self) -> dict[str, int]:
        return {part: int((self.parts == part).sum()) for part in PARTS}

    def people(self, part: str) -> pd.Index:
        return self.observations.people[self.parts.index[self.parts == part]]

    def sequences(self) -> SplitSequences:
        table = self.observations.table
        before_cutoff = table["slot"] < (np.inf if self.cutoff is None else self.cutoff)
        train, validation, test = (table["person"].isin(self.parts.index[self.parts == part]) for part in PARTS)
        masks = train & before_cutoff, validation & before_cutoff, test
        return SplitSequences(*(self.observations.where(mask).sequences() for mask in masks))


def make_split(observations: SlotObservations, parameters: TrainPmtParameters, pretrained_on: pd.Index) -> HoldoutSplit:
    """``observations`` are the known slots of the people who passed the filter."""
    table, day = observations.table, observations.clock.slots_per_day
    person_codes = pd.Index(table["person"].unique())
    people = observations.people[person_codes]
    parts = assign_folds(people, parameters, pretrained_on)
    if parameters.test_days == 0:
        return HoldoutSplit(observations, pd.Series(parts, person_codes), None)

    last_test_slot = int(table["slot"][table["person"].isin(person_codes[parts == "test"])].max())
    if parameters.test_days:
        cutoffs = [(int(table["slot"].max()) // day + 1 - parameters.test_days) * day]
    else:
        exact = min(int(table["slot"].quantile(1 - TEST_SHARE)), last_test_slot)
        midnight = min(round(exact / day), last_test_slot // day) * day
        cutoffs = [midnight, exact]  # data of a single day has no midnight to cut at
    for cutoff in cutoffs:
        date = pd.Timestamp(observations.clock.start_of(cutoff)).date()
        if cutoff > last_test_slot:
            raise CutoffError(f"No test person is seen from {date} on. Hold out more days, or choose another fold.")
        # A single slot gives nothing to predict.
        has_history = (table["slot"] < cutoff).groupby(table["person"]).sum()[person_codes].to_numpy() > 1
        if (has_history & (parts != "test")).sum() > 1:
            parts = assign_folds(people, parameters, pretrained_on, has_history)
            return HoldoutSplit(observations, pd.Series(parts, person_codes), cutoff)
    raise CutoffError(
        f"Before {date}, fewer than two people are left to learn from and to validate on. "
        "Choose another fold, or lower “Held-out days”; with 0, only people are held out."
    )


def assign_folds(
    people: pd.Index, parameters: TrainPmtParameters, pretrained_on: pd.Index, has_history: np.ndarray | None = None
) -> np.ndarray:
    """The part of each person. Those whom the model to fine-tune was ``pretrained_on`` are never tested on."""
    keys = [hashlib.sha256(f"{parameters.seed} {person}".encode()).digest() for person in people]
    order = np.array(sorted(range(len(people)), key=keys.__getitem__), int)
    is_new = ~people.isin(pretrained_on)[order]
    in_fold = np.arange(len(order)) % parameters.folds == parameters.fold - 1
    # When people join or leave, the folds shift. Others whom the model never saw then fill the test fold.
    is_test, spare = in_fold & is_new, np.flatnonzero(~in_fold & is_new)
    is_test[spare[: (in_fold & ~is_new).sum()]] = True
    test, others = order[is_test], np.append(order[~is_test & is_new], order[~is_new])
    if not len(test) and in_fold.any():
        raise InputError(
            "The saved model has learnt from all these people, so nobody is left to test on. Choose data with others."
        )
    if not len(test) or len(others) < 2:
        raise InputError(
            f"{len(people)} people do not fill {parameters.folds} folds and a validation part. Choose 3 folds."
        )
    if has_history is not None:
        others = others[has_history[others]]
    parts = np.full(len(people), "unused", object)
    parts[test], parts[others] = "test", "train"
    parts[others[: max(1, round(VALIDATION_SHARE * len(others)))]] = "validation"
    return parts


@dataclass(frozen=True)
class PreparedDataset:
    zones: Zones
    filter: OccupancyFilter
    base: ModelCard | None  # of the saved model that is being fine-tuned
    population: pd.Series | None  # by zone

    @property
    def observations(self) -> SlotObservations:
        """Everyone's, before the filter."""
        return self.filter.observations

    @property
    def pretrained_on(self) -> pd.Index:
        return self.base.trained_people if self.base else pd.Index([], dtype=str)

    def split(self) -> HoldoutSplit:
        return make_split(self.filter.passing_observations(), self.filter.parameters, self.pretrained_on)


def prepare_dataset(
    parameters: TrainPmtParameters,
    dataset: Source,
    zone_set: Path | None,
    model: Path | None,
    progress: ProgressCallback = silent,
) -> PreparedDataset:
    metadata = blank_metadata(dataset=dataset, zones=zone_set)
    parameters.check(metadata | ({"model": model_metadata(model)} if model else {}))
    requested = Zones.read(zone_set) if zone_set else parameters.h3 and Cells(parameters.h3)
    base = ModelCard.load(model) if model else None
    if base and isinstance(requested, Polygons) and not _contains_vocabulary(requested, base):
        raise InputError(OTHER_ZONES, "zones")
    zones = requested or (base.zones if base else Cells(DEFAULT_H3))
    clock = base.clock if base else SlotClock(parameters.slot_minutes or SLOT_MINUTES)
    population = population_of(zones, parameters.population)
    observations = SlotObservations.read(read_chunks(dataset, progress=progress), zones, clock)
    return PreparedDataset(zones, OccupancyFilter(observations, parameters), base, population)


def _contains_vocabulary(zones: Polygons, card: ModelCard) -> bool:
    ids = card.zone_ids
    return bool(ids.isin(zones.ids).all() and zones.shapes(ids).geom_equals(card.zones.shapes(ids)).all())
