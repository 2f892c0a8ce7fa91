"""Which people and which dates a training holds out."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ml.contract import InputError
from ml.forecasting.parameters import TrainPmtParameters
from ml.forecasting.sequences import Sequences
from ml.traces.slots import Sightings

VALIDATION_SHARE = 0.15  # of the people outside the test fold
TEST_SHARE = 0.2  # of the known slots, the latest, unless a number of days is given
PARTS = ("train", "validation", "test")


class CutoffError(InputError):
    """The dates cannot be split as asked."""


@dataclass(frozen=True)
class Parts:
    """Training and validation end before the cutoff. Test people keep their earlier slots, as history."""

    train: Sequences
    validation: Sequences
    test: Sequences

    def coded_by(self, vocabulary: pd.Index) -> "Parts":
        return replace(self, **{name: part.coded_by(vocabulary) for name, part in vars(self).items()})


@dataclass(frozen=True, eq=False)
class Split:
    sightings: Sightings
    people: pd.Series  # the part of each, by their number in the sightings; `unused` began after the cutoff
    cutoff: int | None  # the first slot that is held out

    def sizes(self) -> dict[str, int]:
        return {name: int((self.people == name).sum()) for name in PARTS}

    def ids(self, part: str) -> pd.Index:
        return self.sightings.people[self.people.index[self.people == part]]

    def parts(self) -> Parts:
        table = self.sightings.table
        is_early = table["slot"] < (np.inf if self.cutoff is None else self.cutoff)
        train, validation, test = (table["person"].isin(self.people.index[self.people == name]) for name in PARTS)
        return Parts(
            *(self.sightings.where(kept).sequences() for kept in (train & is_early, validation & is_early, test))
        )


def make_split(sightings: Sightings, settings: TrainPmtParameters, already_learnt: pd.Index) -> Split:
    """``sightings`` are the known slots of the people who passed the filter."""
    table, clock = sightings.table, sightings.clock
    numbers = pd.Index(table["person"].unique())
    ids = sightings.people[numbers]
    parts = deal(ids, settings, already_learnt)
    if settings.test_days == 0:
        return Split(sightings, pd.Series(parts, numbers), None)

    last_tested = int(table["slot"][table["person"].isin(numbers[parts == "test"])].max())
    if settings.test_days:
        cutoffs = [(int(table["slot"].max()) // clock.day + 1 - settings.test_days) * clock.day]
    else:
        exact = min(int(table["slot"].quantile(1 - TEST_SHARE)), last_tested)
        midnight = min(round(exact / clock.day), last_tested // clock.day) * clock.day
        cutoffs = [midnight, exact]  # data of a single day has no midnight to cut at
    for cutoff in cutoffs:
        day = pd.Timestamp(clock.start_of(cutoff)).date()
        if cutoff > last_tested:
            raise CutoffError(f"No test person is seen from {day} on. Hold out more days, or choose another fold.")
        # One slot alone gives nothing to predict.
        has_past = (table["slot"] < cutoff).groupby(table["person"]).sum()[numbers].to_numpy() > 1
        if (has_past & (parts != "test")).sum() > 1:
            return Split(sightings, pd.Series(deal(ids, settings, already_learnt, has_past), numbers), cutoff)
    raise CutoffError(
        f"Before {day}, fewer than two people are left to learn from and to validate on. "
        "Choose another fold, or lower “Held-out days”; with 0, only people are held out."
    )


def deal(
    people: pd.Index, settings: TrainPmtParameters, already_learnt: pd.Index, has_past: np.ndarray | None = None
) -> np.ndarray:
    """The part of each person. Those whom a saved model has learnt from are never tested on."""
    keys = [hashlib.sha256(f"{settings.seed} {person}".encode()).digest() for person in people]
    order = np.array(sorted(range(len(people)), key=keys.__getitem__), int)
    is_fresh = ~people.isin(already_learnt)[order]
    in_fold = np.arange(len(order)) % settings.folds == settings.fold - 1
    test, others = order[in_fold & is_fresh], np.append(order[~in_fold & is_fresh], order[~is_fresh])
    if not len(test) and in_fold.any():
        raise InputError(
            "The saved model has learnt from everyone in the test fold, so nobody is left to test on. "
            "Choose its own fold and seed, or data with other people."
        )
    if not len(test) or len(others) < 2:
        raise InputError(
            f"{len(people)} people do not fill {settings.folds} folds and a validation part. Choose 3 folds."
        )
    if has_past is not None:
        others = others[has_past[others]]
    parts = np.full(len(people), "unused", object)
    parts[test], parts[others] = "test", "train"
    parts[others[: max(1, round(VALIDATION_SHARE * len(others)))]] = "validation"
    return parts
