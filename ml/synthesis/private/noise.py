"""The only place where noise is drawn. OpenDP takes its randomness from the system, so there is no seed to store."""

from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from opendp.domains import atom_domain, vector_domain
from opendp.measurements import make_laplace, make_noisy_max
from opendp.measures import max_divergence
from opendp.metrics import l1_distance, linf_distance
from opendp.mod import Domain, Measurement, enable_features
from safetensors.numpy import load_file, save_file

from ml.contract import Reporter
from ml.synthesis.private.parameters import NOISY_FILE
from ml.synthesis.private.tallies import UNITS

ROUNDING = 1e-9  # OpenDP rounds its bound on epsilon upwards

Noisy = dict[str, np.ndarray]


class Budget:
    """Shares epsilon out among named queries, each of which can be answered once."""

    def __init__(self, epsilon: float, shares: Mapping[str, float]) -> None:
        self.epsilon, self.spent, self._unspent = epsilon, 0.0, set(shares)
        self.scales = {name: UNITS / (epsilon * share) * (1 + ROUNDING) for name, share in shares.items()}
        enable_features("contrib")

    def noisy(self, name: str, exact: np.ndarray, sensitivity: int = 1) -> np.ndarray:
        """Every cell gets discrete Laplace noise, the empty ones too. ``sensitivity`` is in people, of ``UNITS``."""
        measurement = make_laplace(_vectors(), l1_distance(T="i64"), sensitivity * self.scales[name])
        self._spend(name, measurement, sensitivity * UNITS)
        return np.array(measurement(exact.astype(np.int64).ravel()), np.int64).reshape(exact.shape)

    def noisy_max(self, name: str, scores: np.ndarray) -> int:
        """The position of a high score. One person must move all scores the same way, and none by over ``UNITS``."""
        metric = linf_distance(T="i64", monotonic=True)
        measurement = make_noisy_max(_vectors(), metric, max_divergence(), self.scales[name])
        self._spend(name, measurement, UNITS)
        return int(measurement(scores.astype(np.int64)))

    def _spend(self, name: str, measurement: Measurement, sensitivity: int) -> None:
        self._unspent.remove(name)
        self.spent += measurement.map(sensitivity)
        if self.spent > self.epsilon:
            raise RuntimeError(f"The tables would spend {self.spent}, and epsilon is {self.epsilon}.")


def _vectors() -> Domain:
    return vector_domain(atom_domain(T="i64"))


def drawn_once(draw: Callable[[], Noisy], reporter: Reporter) -> Noisy:
    """The tables that an earlier attempt of this job kept, or else new ones."""
    if kept := reporter.last_checkpoint(NOISY_FILE):
        reporter.log("The noise was drawn by an earlier try, and is used again.")
        return load_file(kept)
    tables = {name: table.copy(order="C") for name, table in draw().items()}
    with TemporaryDirectory() as folder:
        save_file(tables, file := Path(folder) / NOISY_FILE)
        reporter.checkpoint(file)
    return tables
