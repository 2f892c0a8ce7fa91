"""A job's inputs, less the records that must not count."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ml.entropy.cleaning import Limits
from ml.entropy.config import EntropyParameters
from ml.entropy.cutting import States, cut_into_routes
from ml.entropy.routes import Journeys
from ml.progress import ProgressCallback, between
from ml.traces.records import Traces, count_records, read_chunks


def kept_chunks(folder: Path, parameters: EntropyParameters, progress: ProgressCallback) -> Iterator[Traces]:
    """Without filled records, unless they are asked for."""
    for chunk in read_chunks(folder, progress=progress):
        if len((kept := chunk if parameters.include_filled else chunk.observed()).records):
            yield kept


def read_journeys(
    folder: Path, states: States, parameters: EntropyParameters, progress: ProgressCallback
) -> tuple[Journeys, dict[str, Any]]:
    """With what was left out and cut, for the report."""
    records = count_records(folder)
    limits = Limits.estimate(
        kept_chunks(folder, parameters, between(0, 0.25, progress)), records, states.zones, parameters
    )
    journeys = cut_into_routes(kept_chunks(folder, parameters, between(0.25, 1, progress)), states, limits, parameters)
    finite = {limit: value if np.isfinite(value) else None for limit, value in vars(limits).items()}
    return journeys, finite | {"filled": records - journeys.records, "wild": journeys.wild, "cuts": journeys.silences}
