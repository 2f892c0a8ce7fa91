"""Shorter trainings, through the same code."""

from contextlib import contextmanager

import pytest


@contextmanager
def short_training(*, learns, mapped=30):
    """A linker that need not learn takes only a few steps of each sort."""
    limits = {"neural.CLOSING_EPOCHS": 1, "neural.PATIENCE": 2, "latent_map.MOST_POINTS": mapped}
    if not learns:
        limits |= {"trainer.BATCHES": 4, "cbow.MOST_STEPS": 4, "best.teaching.STEPS": (10, 10)}
    with pytest.MonkeyPatch.context() as patch:
        for name, limit in limits.items():
            patch.setattr(f"ml.linking.{name}", limit)
        yield
