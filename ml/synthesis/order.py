"""What the two sorts of generator share: new ids, and what they hand back."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ml.progress import ProgressCallback
from ml.synthesis.parameters import GenerateParameters
from ml.traces.provenance import Provenance

CHUNK_RECORDS = 100_000


@dataclass(frozen=True)
class Order:
    """A data set that is ready to be drawn, a chunk of records at a time."""

    provenance: Provenance
    timezone: str
    people: int
    chunks: Callable[[ProgressCallback], Iterator[pd.DataFrame]]
    notes: Sequence[str] = ()
    device: str = "CPU"


def new_ids(count: int, model: Path, settings: GenerateParameters) -> np.ndarray:
    """The same for the same model and settings. Without the model's files, they say nothing of who is who."""
    secret = hashlib.sha256(settings.model_dump_json(exclude={"compare"}).encode())
    for path in sorted(model.iterdir()):
        with path.open("rb") as file:
            secret.update(hashlib.file_digest(file, "sha256").digest())
    tag, key = secret.hexdigest()[:6], int(secret.hexdigest()[6:], 16)
    numbers = np.random.default_rng(key).permutation(count) + 1
    return np.array([f"g{tag}-{number:0{len(str(count))}}" for number in numbers], object)
