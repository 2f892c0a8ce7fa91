"""Who is kept, and which of their trajectories train, validate and test."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ml.contract import InputError
from ml.linking.funnel import Funnel
from ml.linking.parameters import MAX_PEOPLE, TrainLinkerParameters
from ml.traces.records import Traces, read_metadata
from ml.traces.trajectories import Trajectories
from ml.traces.venues import fill_missing_venues

LABELLED_PARTS = ("train", "validation")
PARTS = (*LABELLED_PARTS, "test")
# Of the people who are left out: what would have been learned, and what would have been tested on.
CONTROL, CONTROL_TEST = "control", "control-test"
FEWEST_TRAJECTORIES = 10
NOT_AMONG = "Not among the"


@dataclass(frozen=True)
class LinkingDataset:
    trajectories: Trajectories  # each with its part
    people: pd.Index  # the candidates, busiest first: a linker's scores come in this order, and it breaks their ties
    funnel: list[dict[str, Any]]
    roster: pd.DataFrame  # as a funnel leaves it


@dataclass(frozen=True)
class TrainingSplits:
    """What a method may learn from. ``unlabelled`` is anonymous, and empty unless the run is transductive."""

    train: Trajectories
    validation: Trajectories
    unlabelled: Trajectories
    people: pd.Index


def split_dataset(dataset: Traces, settings: TrainLinkerParameters) -> LinkingDataset:
    given = settings.split == "given"
    if dataset.records["person"].isna().all():
        raise InputError(
            "This data set does not say whose records are whose, so there is nothing to learn from. "
            "Train on one with a person column, then link this one with that model."
        )
    settings.check({"dataset": read_metadata(dataset)})

    funnel = Funnel(dataset, settings, include_filled=settings.include_filled)
    if given:
        funnel.keep(
            funnel.left.table["part"].isin(PARTS), "Marked as train, validation or test", "In no part of the split"
        )
    _keep_busy_people(funnel, settings)
    trajectories = fill_missing_venues(funnel.finish())
    trajectories = trajectories.assign(part=_parts(trajectories.table, settings))
    if control_share := settings.effective_control_share:
        trajectories = trajectories.assign(part=_with_control(trajectories.table, settings))
        funnel.left = trajectories.part(*PARTS)
        step = f"Less {control_share:.0%} of the people, left out as a control"
        funnel.note(step, "Left out at random, as a control", records="kept")

    if not (trajectories.table["part"] == "test").any():
        raise InputError(
            "No trajectory is left to test on. Mark some records that have a person or a trajectory 'test'."
        )
    if not (trajectories.table["part"] == "train").any():
        raise InputError("No trajectory is left to train on. Mark some records that have a person 'train'.")
    labelled = trajectories.part(*LABELLED_PARTS).table
    return LinkingDataset(trajectories, trajectory_counts(labelled["person"]).index, funnel.steps, funnel.roster)


def _keep_busy_people(funnel: Funnel, settings: TrainLinkerParameters) -> None:
    """A test part that the file gives passes whole: to filter it by person would let its labels into training."""
    given = settings.split == "given"
    fewest = settings.min_trajectories or 1 if given else max(2, settings.min_trajectories or FEWEST_TRAJECTORIES)
    table = funnel.left.table
    counts = trajectory_counts(table.loc[table["part"] != "test", "person"])
    enough = counts.index[counts >= fewest]
    if len(enough) < 2:
        raise InputError(
            f"This needs at least 2 people with {fewest} or more trajectories{' in training' if given else ''}, and "
            f"this data set has {len(enough)}. Lower 'Fewest trajectories', or use a data set with more records."
        )

    def keep(people: pd.Index, step: str, why: str | None = None) -> None:
        table = funnel.left.table
        which = table["person"].isin(people) | (table["part"] == "test")
        funnel.keep(which, f"{step} in training (the test part stays whole)" if given else step, why)

    keep(counts.index, "Trajectories that have a person")
    keep(enough, f"People with at least {fewest} trajectories", f"Fewer than {fewest} trajectories")
    if settings.max_people:
        busiest = f"{settings.max_people:,} people with the most trajectories"
        keep(enough[: settings.max_people], f"The {busiest}", f"{NOT_AMONG} {busiest}")
    else:  # the busiest are the easiest to name, and would not stand for the rest
        drawn = np.random.default_rng(settings.seed).permutation(len(enough))[:MAX_PEOPLE]
        keep(enough[drawn], f"{MAX_PEOPLE:,} people, drawn at random", f"{NOT_AMONG} {MAX_PEOPLE:,} drawn at random")


def trajectory_counts(people: pd.Series) -> pd.Series:
    return people.value_counts().sort_index().sort_values(ascending=False, kind="stable")


def _parts(table: pd.DataFrame, settings: TrainLinkerParameters) -> pd.Series:
    """``table`` is in order of time, so a person's last rows are their latest trajectories."""
    if settings.split == "random":
        table = table.sample(frac=1, random_state=settings.seed)
    parts = table["part"].copy()
    if settings.split != "given":
        parts[:] = np.where(_last_share(table["person"], settings.test_share, at_least=1), "test", "train")
    if not (parts == "validation").any():
        people = table.loc[parts == "train", "person"]
        held = _last_share(people, settings.validation_share, at_least=0)
        if not held.any():
            held = _last_share(people, settings.validation_share, at_least=1)
        parts[held.index[held]] = "validation"
    return parts.sort_index()


def _with_control(table: pd.DataFrame, settings: TrainLinkerParameters) -> pd.Series:
    """Drawn after every filter, so that chance alone tells the control from the rest. Two people always remain."""
    learned = table["part"].isin(LABELLED_PARTS)
    people = trajectory_counts(table.loc[learned, "person"]).index
    size = min(max(round(settings.effective_control_share * len(people)), 1), len(people) - 2)
    left_out = table["person"].isin(np.random.default_rng(settings.seed).permutation(people)[:size])
    return table["part"].mask(left_out & learned, CONTROL).mask(left_out & ~learned, CONTROL_TEST)


def _last_share(people: pd.Series, share: float, *, at_least: int) -> pd.Series:
    """Mark that share of each person's rows, from the end. Everyone keeps one unmarked row."""
    by_person = people.groupby(people)
    total = by_person.transform("size")
    marked = np.minimum(np.maximum(np.floor(total * share + 0.5), at_least), total - 1)
    return by_person.cumcount(ascending=False) < marked
