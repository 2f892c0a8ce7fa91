"""The classical measures of how predictable and how unique a person is.

The entropies and predictability are those of Song, Qu, Blumm and Barabasi (2010), "Limits of predictability in human
mobility". Unicity, which the pages call singling out, is from de Montjoye et al. (2013), "Unique in the crowd".
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import entr

from ml.progress import ProgressCallback, between, silent, tracked

MIN_VISITS = 20  # for the sequence entropy
MAX_MATCH_LENGTH = 1000
KNOWN_POINTS = (1, 2, 3, 4)
N_DRAWS = 200
MAX_BATCH_ENTRIES = 2_000_000  # of a sparse matrix


def person_measures(observations: pd.DataFrame, seed: int, progress: ProgressCallback = silent) -> pd.DataFrame:
    """A row for each person, from the ``person``, ``state`` and ``hour`` of records sorted by person and time."""
    person_index, people = pd.factorize(observations["person"])
    states, hours = observations["state"].to_numpy(np.int64), observations["hour"].to_numpy()
    is_visit = (np.diff(person_index, prepend=-1) != 0) | (np.diff(states, prepend=-1) != 0)
    sequences = np.split(states[is_visit], np.flatnonzero(np.diff(person_index[is_visit])) + 1) if len(people) else []
    rows = map(_entropies, tracked(sequences, is_visit.sum(), between(0, 0.5, progress), len))
    table = pd.DataFrame(rows, people, ["visits", "zones", "random_bits", "visit_bits", "sequence_bits"], dtype=float)
    table["predictability"] = predictability(table["sequence_bits"].to_numpy(), table["zones"].to_numpy() - 1)
    points = pd.factorize(hours * (states.max(initial=0) + 1) + states)[0]
    shares = unicity(person_index, points, seed, between(0.5, 1, progress))
    for n_known, column in zip(KNOWN_POINTS, shares, strict=True):
        table[f"singled_out_{n_known}"] = column
    return table.astype({"visits": np.int32, "zones": np.int32})


def _entropies(visits: np.ndarray) -> tuple[float, ...]:
    counts = np.unique(visits, return_counts=True)[1]
    visit_bits = entr(counts / len(visits)).sum() / np.log(2)
    # A visit is never to the zone of the one before, so it has one choice fewer.
    sequence_bits = min(sequence_entropy(visits), np.log2(len(counts) - 1)) if len(visits) >= MIN_VISITS else np.nan
    return len(visits), len(counts), np.log2(len(counts)), visit_bits, sequence_bits


def sequence_entropy(visits: np.ndarray) -> float:
    """The Lempel-Ziv estimate in bits a visit: log2 n over the mean length of the shortest new substring at each."""
    n, n_symbols = len(visits), visits.max() + 1
    starts, substrings, matched_length = np.arange(n), visits, 0
    for length in range(1, MAX_MATCH_LENGTH + 1):
        _, first, substrings, counts = np.unique(substrings, return_index=True, return_inverse=True, return_counts=True)
        if not (occurred_before := starts[first][substrings] + length <= starts).any():
            break
        matched_length += int(occurred_before.sum())
        can_extend = (counts[substrings] > 1) & (starts + length < n)
        starts = starts[can_extend]
        substrings = substrings[can_extend] * n_symbols + visits[starts + length]
    return float(n * np.log2(n) / (n + matched_length))


def predictability(bits: np.ndarray, n_choices: np.ndarray) -> np.ndarray:
    """The highest accuracy that any prediction of the next visit can have: Fano's inequality, solved by bisection."""
    low, high = 1 / np.maximum(n_choices, 1), np.ones(len(n_choices))
    for _ in range(50):
        p = (low + high) / 2
        bound = (entr(p) + entr(1 - p)) / np.log(2) + (1 - p) * np.log2(np.maximum(n_choices - 1, 1))
        low, high = np.where(bound > bits, p, low), np.where(bound > bits, high, p)
    return np.where(np.isnan(bits), np.nan, high)


def unicity(person_index: np.ndarray, points: np.ndarray, seed: int, progress: ProgressCallback = silent) -> np.ndarray:
    """[len(KNOWN_POINTS), people]: how often that many of a person's points, drawn at random, match nobody else.

    Here a point is the code of a zone together with a date and hour.
    """
    n_people, n_points = person_index.max(initial=-1) + 1, points.max(initial=-1) + 1
    by_person = sparse.coo_array((np.ones(len(points), bool), (person_index, points)), (n_people, n_points)).tocsr()
    by_point, sizes = by_person.T.tocsr(), np.diff(by_person.indptr)
    rng, shares = np.random.default_rng(seed), np.full((len(KNOWN_POINTS), n_people), np.nan)
    batch_size = max(MAX_BATCH_ENTRIES // (N_DRAWS * np.diff(by_point.indptr).max(initial=1)), 1)
    for start in range(0, n_people, batch_size):
        batch = np.arange(start, min(start + batch_size, n_people))
        person, drawn, matches = np.repeat(batch, N_DRAWS), np.empty((len(batch) * N_DRAWS, 0), int), None
        for row, n_known in enumerate(KNOWN_POINTS):
            draw = rng.integers(np.maximum(sizes[person] - row, 1))
            for earlier in drawn.T:  # skipping the earlier draws makes it sampling without replacement
                draw += draw >= earlier
            drawn = np.sort(np.column_stack([drawn, draw]))
            visitors = by_point[by_person.indices[by_person.indptr[person] + np.minimum(draw, sizes[person] - 1)]]
            matches = visitors if matches is None else matches.multiply(visitors)
            is_unique = (np.diff(matches.indptr) == 1).reshape(-1, N_DRAWS)
            shares[row, batch] = np.where(sizes[batch] >= n_known, is_unique.mean(axis=1), np.nan)
        progress((batch[-1] + 1) / n_people)
    return shares
