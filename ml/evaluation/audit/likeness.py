"""People as sparse rows of the places that they visit, and the generated person who is most like each real one."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import normalize

CHUNK_CELLS = 8_000_000


def incidence(rows: pd.Series | np.ndarray, columns: pd.Series | np.ndarray, width: int) -> sparse.csr_array:
    """How often each pair occurs."""
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), (rows.max() + 1, width))


def products(left: sparse.csr_array, right: sparse.csr_array) -> Iterator[np.ndarray]:
    """``left @ right.T``, a few rows at a time."""
    across, step = right.T.tocsr(), max(CHUNK_CELLS // right.shape[0], 1)
    for first in range(0, left.shape[0], step):
        yield (left[first : first + step] @ across).toarray()


def look_alikes(real: pd.DataFrame, generated: pd.DataFrame) -> pd.DataFrame:
    """By real person: the generated ``person`` of the highest cosine ``likeness``. Rare blocks weigh most."""
    width, (rows, people) = max(real["block"].max(), generated["block"].max()) + 1, pd.factorize(real["person"])
    ours, theirs = incidence(rows, real["block"], width), incidence(generated["person"], generated["block"], width)
    rarity = np.log1p(theirs.shape[0] / (1 + (theirs > 0).sum(axis=0)))
    ours, theirs = (normalize((each.log1p() * rarity).tocsr()) for each in (ours, theirs))
    best = [(chunk.argmax(axis=1), chunk.max(axis=1)) for chunk in products(ours, theirs)]
    person, likeness = map(np.concatenate, zip(*best, strict=True))
    return pd.DataFrame({"person": person, "likeness": likeness}, people)
