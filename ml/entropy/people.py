"""The classical measures of a person.

The entropies and predictability are those of Song, Qu, Blumm and Barabasi (2010), "Limits of predictability in human
mobility". Singling out is the unicity of de Montjoye et al. (2013), "Unique in the crowd".
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import entr

from ml.progress import ProgressCallback, between, silent, tracked

FEWEST_VISITS = 20  # for the entropy of a sequence
LONGEST_MATCH = 1000
KNOWN_POINTS = (1, 2, 3, 4)
DRAWS = 200
BATCH = 2_000_000  # visits, or entries of a sparse table


def measures(sightings: pd.DataFrame, seed: int, progress: ProgressCallback = silent) -> pd.DataFrame:
    """A row for each person, from the ``person``, ``state`` and ``hour`` of records in order."""
    owners, people = pd.factorize(sightings["person"])
    states, hours = sightings["state"].to_numpy(np.int64), sightings["hour"].to_numpy()
    is_visit = (np.diff(owners, prepend=-1) != 0) | (np.diff(states, prepend=-1) != 0)
    sequences = np.split(states[is_visit], np.flatnonzero(np.diff(owners[is_visit])) + 1) if len(people) else []
    columns = ["visits", "zones", "random_bits", "visit_bits", "sequence_bits"]
    visits = tracked(sequences, is_visit.sum(), between(0, 0.5, progress), len)
    table = pd.DataFrame(map(_entropies, visits), people, columns, dtype=float)
    table["predictability"] = predictability(table["sequence_bits"].to_numpy(), table["zones"].to_numpy() - 1)
    points = pd.factorize(hours * (states.max(initial=0) + 1) + states)[0]
    for known, shares in zip(KNOWN_POINTS, singled_out(owners, points, seed, between(0.5, 1, progress)), strict=True):
        table[f"singled_out_{known}"] = shares
    return table.astype({"visits": np.int32, "zones": np.int32})


def _entropies(visits: np.ndarray) -> tuple[float, ...]:
    counts = np.unique(visits, return_counts=True)[1]
    random = np.log2(len(counts))
    by_frequency = entr(counts / len(visits)).sum() / np.log(2)
    # A visit is never to the zone of the one before, so the next has one choice fewer.
    by_order = min(sequence_entropy(visits), np.log2(len(counts) - 1)) if len(visits) >= FEWEST_VISITS else np.nan
    return len(visits), len(counts), random, by_frequency, by_order


def sequence_entropy(visits: np.ndarray) -> float:
    """Bits a visit by Lempel-Ziv: log2 n over the mean length of the shortest run from each visit that is new there."""
    size, symbols = len(visits), visits.max() + 1
    starts, runs, matched = np.arange(size), visits, 0
    for length in range(1, LONGEST_MATCH + 1):
        _, first, runs, times = np.unique(runs, return_index=True, return_inverse=True, return_counts=True)
        if not (is_old := starts[first][runs] + length <= starts).any():
            break
        matched += int(is_old.sum())
        goes_on = (times[runs] > 1) & (starts + length < size)
        starts = starts[goes_on]
        runs = runs[goes_on] * symbols + visits[starts + length]
    return float(size * np.log2(size) / (size + matched))


def predictability(bits: np.ndarray, choices: np.ndarray) -> np.ndarray:
    """The most often that any guess of the next visit can be right, by Fano's inequality."""
    low, high = 1 / np.maximum(choices, 1), np.ones(len(choices))
    for _ in range(50):
        middle = (low + high) / 2
        allowed = (entr(middle) + entr(1 - middle)) / np.log(2) + (1 - middle) * np.log2(np.maximum(choices - 1, 1))
        low, high = np.where(allowed > bits, middle, low), np.where(allowed > bits, high, middle)
    return np.where(np.isnan(bits), np.nan, high)


def singled_out(owners: np.ndarray, points: np.ndarray, seed: int, progress: ProgressCallback = silent) -> np.ndarray:
    """[known points, people]: how often so many of a person's points, drawn at random, fit nobody else."""
    size = (owners.max(initial=-1) + 1, points.max(initial=-1) + 1)
    by_person = sparse.coo_array((np.ones(len(owners), bool), (owners, points)), size).tocsr()
    by_point, sizes = by_person.T.tocsr(), np.diff(by_person.indptr)
    random, shares = np.random.default_rng(seed), np.full((len(KNOWN_POINTS), size[0]), np.nan)
    together = max(BATCH // (DRAWS * np.diff(by_point.indptr).max(initial=1)), 1)
    for start in range(0, size[0], together):
        people = np.arange(start, min(start + together, size[0]))
        owner, taken, fitting = np.repeat(people, DRAWS), np.empty((len(people) * DRAWS, 0), int), None
        for row, known in enumerate(KNOWN_POINTS):
            drawn = random.integers(np.maximum(sizes[owner] - row, 1))
            for earlier in taken.T:  # stepping over those taken makes it a draw without replacement
                drawn += drawn >= earlier
            taken = np.sort(np.column_stack([taken, drawn]))
            crowd = by_point[by_person.indices[by_person.indptr[owner] + np.minimum(drawn, sizes[owner] - 1)]]
            fitting = crowd if fitting is None else fitting.multiply(crowd)
            is_alone = (np.diff(fitting.indptr) == 1).reshape(-1, DRAWS)
            shares[row, people] = np.where(sizes[people] >= known, is_alone.mean(axis=1), np.nan)
        progress((people[-1] + 1) / size[0])
    return shares
