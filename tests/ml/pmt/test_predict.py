from dataclasses import replace

import numpy as np
import pytest

from ml.pmt.predict import predict
from tests.ml.pmt.factories import random_model, sequences_from_text


@pytest.mark.parametrize("context", [6, 7, 24])
def test_a_long_sequence_is_scored_without_its_future_or_its_neighbours(context):
    model, rng = random_model(context_length=context), np.random.default_rng(0)
    sequences = sequences_from_text(*("".join(rng.choice(list("abcdefgh."), length)) for length in (70, 3, 41)))
    mask = sequences.positions > 0
    before = predict(model, sequences, mask)
    for cut in (1, 12, 24, 25, 69):
        is_changed = (np.arange(114) >= cut) & (sequences.rows == 0)
        changed = replace(sequences, codes=np.where(is_changed, (sequences.codes + 2) % 7, sequences.codes))
        differs = ~np.isclose(predict(model, changed, mask).probs, before.probs, rtol=0, atol=1e-6)
        assert not differs[:cut].any()  # up to the prediction for the first changed slot itself
        assert differs[cut:69].any() == (cut < 69)
        assert not differs[69:].any()
