import numpy as np
import pytest

from ml.pmt.data import WindowSampler
from ml.traces.slots import MISSING
from tests.ml.pmt.factories import random_model, sequences_from_text


@pytest.mark.parametrize("bidirectional", [False, True])
def test_a_batch_has_targets_only_at_known_slots_that_the_input_hides(bidirectional):
    sequences, model = (
        sequences_from_text("ab.cd", "efg" * 20, first_slot=100),
        random_model(bidirectional=bidirectional),
    )
    batch = WindowSampler(sequences, model.config, np.ones(7)).sample(200, np.random.default_rng(0))
    is_short = ((batch.tokens < 4) & (batch.targets < 4)).all(1) & (batch.first_slots == 100)
    assert 0 < is_short.sum() < 200
    truth = sequences.windows(np.where(is_short, 0, 1), batch.first_slots - 100 + (not bidirectional), 24)
    has_target = batch.targets >= 0
    assert (batch.targets == truth)[has_target].all()
    assert (batch.tokens[has_target] == MISSING).all() if bidirectional else (has_target == (truth >= 0)).all()


@pytest.mark.parametrize("variant", ["paper", "memory"])
def test_the_paper_masks_half_of_the_slots_and_the_memory_variant_masks_varying_spans(variant):
    config = random_model(variant=variant, bidirectional=True, context_length=336).config
    mask = WindowSampler(sequences_from_text("ab"), config, np.ones(7)).imputation_mask(200, np.random.default_rng(0))
    shares, changes = mask.mean(axis=1), np.diff(mask, axis=1).sum(axis=1)
    if variant == "paper":
        assert shares.mean() == pytest.approx(0.5, abs=0.01) and shares.std() < 0.05 and changes.min() > 100
    else:
        assert shares.min() < 0.3 and shares.max() > 0.9 and changes.min() < 21
