"""Membership from a private model's noisy tables, which may be handed out beside its samples."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import lsqr

from ml.synthesis.private.release import Release
from ml.synthesis.private.tallies import contributions, steps_of
from ml.traces.records import Traces

ROUNDS = 8
HUBER_THRESHOLD = 0.3  # in scales of the noise


def table_scores(release: Release, real: Iterable[Traces], people: pd.Index) -> np.ndarray:
    """For each of ``people``, how much of their contributions the tables hold. Higher speaks for a member.

    The tables are the members' contributions plus noise. The attacker holds these people's records and knows what
    share of them took part, but not who. It solves for that by ridge regression, reweighted towards least absolute
    deviations, which suits Laplace noise. Of anyone else it knows whether they took part.
    """
    added, tables = _linear_model(release, real, people)
    is_touched, prior = np.diff(added.indptr) > 0, 1 - release.frame.control_share
    added = added[is_touched]
    surplus, damp = tables[is_touched] - prior * added.sum(axis=1), (prior * (1 - prior)) ** -0.5
    scores, weights = np.zeros(len(people)), np.full(len(surplus), 0.5**0.5)  # the noise has a variance of 2
    for _ in range(ROUNDS):
        scores = lsqr(sparse.diags_array(weights) @ added, weights * surplus, damp)[0]
        weights = np.maximum(np.abs(surplus - added @ scores), HUBER_THRESHOLD) ** -0.5
    return scores


def _linear_model(release: Release, real: Iterable[Traces], people: pd.Index) -> tuple[sparse.csr_array, np.ndarray]:
    """[cells, people] of contributions, and [cells] of noisy counts less everyone else's, in scales of the noise."""
    frame, names = release.frame, list(release.scales)
    tables = np.concatenate([release.tables[name].ravel() / release.scales[name] for name in names])
    starts = dict(zip(names, np.cumsum([0, *(release.tables[name].size for name in names)]), strict=False))
    total = sparse.csr_array((len(tables), len(people)))
    for steps in steps_of(real, replace(frame, control_share=0)):
        for name, added in contributions(steps, len(frame.zone_ids), release.cap):
            cell = _cells(release, name, added["row"].to_numpy(), added["column"].to_numpy())
            added, cell = added[cell >= 0], starts[name] + cell[cell >= 0]
            person, weight = people.get_indexer(added["id"]), added["weight"].to_numpy() / release.scales[name]
            is_known = person < 0
            total += sparse.csr_array((weight[~is_known], (cell[~is_known], person[~is_known])), total.shape)
            took_part = ~frame.in_control(added["id"][is_known])
            tables -= np.bincount(cell[is_known], weight[is_known] * took_part, len(tables))
    return total, tables


def _cells(release: Release, name: str, row: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Positions in the flattened table, or -1: some tables cover only the busiest zones, in order of rank."""
    shape, zones = release.tables[name].shape, len(release.frame.zone_ids)
    rank = pd.Index(release.tables["busiest"]).get_indexer(np.arange(zones))
    match name:
        case "hours":
            index = [rank[row], column]
        case "moves":
            index = [rank[row], rank[column]]
        case "moves_by_part":
            index = [row // zones, rank[row % zones], rank[column]]
        case _:
            index = [row, column]
    is_inside = np.all([(each >= 0) & (each < size) for each, size in zip(index, shape, strict=True)], axis=0)
    return np.where(is_inside, np.ravel_multi_index(index, shape, mode="clip"), -1)
