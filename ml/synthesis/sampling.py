"""What all samplers share: their result, the ids of generated people, and vectorised categorical sampling."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from ml.progress import ProgressCallback
from ml.synthesis.parameters import GenerateParameters
from ml.traces.provenance import Provenance

CHUNK_RECORDS = 100_000


@dataclass(frozen=True)
class SampleStream:
    """A generated data set whose records are sampled lazily, in chunks of whole people."""

    provenance: Provenance
    timezone: str
    n_people: int
    chunks: Callable[[ProgressCallback], Iterator[pd.DataFrame]]
    notes: Sequence[str] = ()
    device: str = "CPU"


def make_aliases(count: int, model: Path, parameters: GenerateParameters) -> np.ndarray:
    """Ids in a random order that is keyed by the model's files, so that only their holder can tell who is who."""
    digest = hashlib.sha256(parameters.model_dump_json(exclude={"compare"}).encode())
    for path in sorted(model.iterdir()):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    tag, key = digest.hexdigest()[:6], int(digest.hexdigest()[6:], 16)
    numbers = np.random.default_rng(key).permutation(count) + 1
    return np.array([f"g{tag}-{number:0{len(str(count))}}" for number in numbers], object)


class CategoricalRows:
    """A categorical distribution for each row of a matrix of unnormalised weights."""

    def __init__(self, weights: np.ndarray | sparse.csr_array) -> None:
        self.weights = sparse.csr_array(weights)
        self._cumulative = np.append(0, self.weights.data.cumsum())

    def sample(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One column for each of ``rows``, by inverting the cumulative weights."""
        start, end = self.weights.indptr[rows], self.weights.indptr[rows + 1]
        uniform = rng.uniform(self._cumulative[start], self._cumulative[end])
        entries = np.searchsorted(self._cumulative, uniform, side="right") - 1
        return self.weights.indices[entries.clip(start, end - 1)]
