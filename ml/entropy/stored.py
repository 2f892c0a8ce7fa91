"""The chains as a job leaves them, for the pages that ask them new questions."""

from dataclasses import dataclass
from typing import IO, Self

import numpy as np

from ml.contract import InputError
from ml.entropy.chain import Chain
from ml.entropy.folds import NO_FOLD, StepCounts

CHAIN_FILE = "chain.npz"
OUTLINES_FILE = "zones.geojson"
FORMAT = 2  # pages smooth the stored steps anew, so another way of smoothing needs another format


@dataclass(frozen=True, eq=False)
class StoredChain:
    zones: np.ndarray  # the id of each state
    centres: np.ndarray  # [states, longitude and latitude]
    steps: StepCounts
    is_smoothed: bool
    going_on: float
    returns: np.ndarray  # the sums from each state to itself, in the unsmoothed chain of all steps

    def chain(self, fold: int) -> Chain:
        """That which scores this fold. The job and its pages both get it here."""
        if self.is_smoothed and (weights := self.steps.without(fold, "weights")).nnz:
            return Chain.smoothed(weights, self.steps.without(fold, "people"), self.centres, self.going_on)
        return Chain.fitted(self.steps.without(fold), self.going_on)

    def write(self, file: IO[bytes]) -> None:
        np.savez_compressed(
            file,
            format=FORMAT,
            zones=self.zones.astype(str),
            centres=self.centres,
            sources=self.steps.sources,
            targets=self.steps.targets,
            folds=self.steps.folds,
            counts=self.steps.counts,
            people=self.steps.people,
            weights=self.steps.weights,
            is_smoothed=self.is_smoothed,
            going_on=self.going_on,
            returns=self.returns,
        )

    @classmethod
    def read(cls, file: IO[bytes]) -> Self:
        with np.load(file) as arrays:
            stored = dict(arrays)
        if stored["format"] > FORMAT:
            raise InputError("This chain was stored by a later version of mobilityweb.")
        if stored["format"] == 1:  # one unsmoothed chain for everyone
            counts = stored["counts"]
            stored |= {
                "folds": np.full(len(counts), NO_FOLD),
                "people": counts,
                "weights": counts,
                "is_smoothed": False,
            }
        columns = (stored[name] for name in ("sources", "targets", "folds", "counts", "people", "weights"))
        steps, going_on = StepCounts(len(stored["zones"]), *columns), float(stored["going_on"])
        return cls(stored["zones"], stored["centres"], steps, bool(stored["is_smoothed"]), going_on, stored["returns"])
