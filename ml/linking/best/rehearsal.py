"""Out-of-fold evidence: some labelled trajectories play the past, and others are linked against them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

from ml.linking.best.evidence import Evidence, Witness
from ml.linking.best.features import relative_ages
from ml.linking.ranking import chunks
from ml.traces.trajectories import Trajectories

CUTS = (0.5, 0.65, 0.8)  # shares of each person's history that play the past
RANDOM_FOLDS, RANDOM_ROUNDS = 5, 2
STRANGER_SHARE = 0.1  # of the people, who are missing from the past of a fold
MOST_RECORDS = 120_000  # that are linked, over all folds
LATER = 0.65  # the chance that a test trajectory starts after a labelled one; 0.5 if time had no part in the split
STRANGER = -1


class Rehearsal(NamedTuple):
    evidence: Evidence
    answers: np.ndarray  # a place on the shortlist; one past its end for another known person; or STRANGER


def comes_later(tested: pd.Series, labelled: pd.Series) -> bool:
    """Whether a file's split follows time, by the instants at which the trajectories of its two parts start."""
    seconds = ((starts - labelled.min()).dt.total_seconds() for starts in (tested, labelled))
    return bool(mannwhitneyu(*seconds, method="asymptotic").statistic > LATER * len(tested) * len(labelled))


def rehearse(
    labelled: Trajectories,
    people: pd.Index,
    *,
    by_time: bool,
    random: np.random.Generator,
    progress: Callable[[float], None],
) -> list[Rehearsal]:
    """``labelled`` is in order of time."""
    labels = labelled.labels(people)
    folds = list(_folds_by_time(labels) if by_time else _random_folds(len(labels), random))
    rehearsals = []
    for done, (past, asked) in enumerate(folds, 1):
        missing = random.permutation(len(people))[: int(STRANGER_SHARE * len(people))]
        past, asked = past[~np.isin(labels[past], missing)], random.permutation(asked)
        asked = asked[np.cumsum(labelled.lengths[asked]) <= MOST_RECORDS / len(folds)]
        if len(past) and len(asked):
            witness = Witness.fit(labelled.take(past), people)
            truth = np.where(np.isin(labels[asked], labels[past]), labels[asked], STRANGER)
            rehearsals.append(_linked(witness, labelled.take(asked).anonymous(), truth))
        progress(done / len(folds))
    return rehearsals


def _folds_by_time(labels: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each cut serves twice: habits fade backwards in time much as they do forwards."""
    for rows in (np.arange(len(labels)), np.arange(len(labels))[::-1]):
        later = relative_ages(labels[rows])
        is_first = ~pd.Series(labels[rows]).duplicated().to_numpy()
        for cut in CUTS:
            is_past = is_first | (later >= 1 - cut)
            yield rows[is_past], rows[~is_past]


def _random_folds(count: int, random: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for _ in range(RANDOM_ROUNDS):
        folds = random.permutation(count) % RANDOM_FOLDS
        for fold in range(RANDOM_FOLDS):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def _linked(witness: Witness, asked: Trajectories, truth: np.ndarray) -> Rehearsal:
    pieces, answers = [], []
    for rows in chunks(asked, witness.habits.people):
        case = witness.case(asked.take(rows))
        is_true = np.column_stack([case.shortlists == truth[rows, None], np.ones(len(rows), bool)])
        pieces.append(case.evidence)
        answers.append(np.where(truth[rows] == STRANGER, STRANGER, is_true.argmax(axis=1)))
    return Rehearsal(Evidence(*map(np.concatenate, zip(*pieces, strict=True))), np.concatenate(answers))
