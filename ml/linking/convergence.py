"""The paper's figure 5: how near the decoder's samples are to unseen trajectories, after each epoch."""

import numpy as np
import pandas as pd

from ml.linking.network import Autoencoder
from ml.linking.neural import NeuralLinker
from ml.linking.sampling import Sampler
from ml.linking.timing import HOUR, HOURS, Timing
from ml.metrics.divergence import DURATION_BINS, duration_bins, jsd
from ml.traces.trajectories import Trajectories

MOST_RECORDS = 10_000
NAMES = ("place_time", "place_duration")


class Convergence:
    """It samples in place of some training trajectories, so that those give the floor at the same size."""

    def __init__(self, linker: NeuralLinker, train: Trajectories, validation: Trajectories, people: pd.Index) -> None:
        rows = np.random.default_rng(0).permutation(len(train))
        model = train.take(rows[np.cumsum(train.lengths[rows]) <= MOST_RECORDS])
        self.people, self.lengths = model.labels(people), model.lengths
        assert isinstance(linker.network, Autoencoder)
        self.sampler = Sampler(linker.network, Timing.fit(train))
        both = model.joined(validation)
        # Venues outside the vocabulary stay apart, as they do in a comparison.
        ids = linker.venues.ids.append(pd.Index(both.records["venue"])).unique()
        floor, self.truth = (
            _tables(ids.get_indexer(part.records["venue"]), part.hours, part.gaps) for part in (model, validation)
        )
        self.floor = {f"floor_{name}": value for name, value in self._divergences(floor).items()}

    def measure(self) -> dict[str, float]:
        venues, times = self.sampler.draw(self.people, self.lengths, np.random.default_rng(0))
        gaps = np.diff(times, append=0).astype(float)
        gaps[self.lengths.cumsum() - 1] = np.nan
        return self._divergences(_tables(venues, times // HOUR % HOURS, gaps)) | self.floor

    def _divergences(self, tables: list[np.ndarray]) -> dict[str, float]:
        return {name: jsd(ours, truth) or 0.0 for name, ours, truth in zip(NAMES, tables, self.truth, strict=True)}


def _tables(venues: np.ndarray, hours: np.ndarray, gaps: np.ndarray) -> list[np.ndarray]:
    return [venues * HOURS + hours, venues * DURATION_BINS + duration_bins(gaps)]
