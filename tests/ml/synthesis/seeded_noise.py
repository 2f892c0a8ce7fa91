"""Noise from a seed, for tests whose outcome depends on the draw. OpenDP's own cannot be seeded."""

from contextlib import contextmanager

import numpy as np
import pytest
from opendp.measurements import make_laplace, make_noisy_max

from ml.synthesis.private import mechanisms


class SeededMeasurement:
    """Draws from the same distribution as an OpenDP measurement, and keeps its privacy map."""

    def __init__(self, measurement, sample):
        self.map, self.sample = measurement.map, sample

    def __call__(self, values):
        return self.sample(values)


@contextmanager
def seeded_noise():
    rng = np.random.default_rng(0)

    def laplace(domain, metric, scale):
        def sample(values):  # the difference of two geometric variables is discrete Laplace
            return values + np.subtract(*rng.geometric(-np.expm1(-1 / scale), (2, len(values))))

        return SeededMeasurement(make_laplace(domain, metric, scale), sample)

    def noisy_max(domain, metric, measure, scale):
        def sample(scores):  # this equals permute-and-flip
            return np.argmax(scores + rng.exponential(scale, len(scores)))

        return SeededMeasurement(make_noisy_max(domain, metric, measure, scale), sample)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mechanisms, "make_laplace", laplace)
        patch.setattr(mechanisms, "make_noisy_max", noisy_max)
        yield
