import pytest
import torch

from ml.training.sampling import greedy, sampler


def test_sampling_follows_the_probabilities_and_greedy_decoding_takes_the_likeliest():
    probs = torch.tensor([0, 0.3, 0, 0.7, 0]).expand(20_000, -1)
    shares = sampler(1, probs.device)(probs).bincount(minlength=5) / 20_000
    assert shares[[0, 2, 4]].sum() == 0
    assert shares[1] == pytest.approx(0.3, abs=0.01)
    assert (greedy(probs) == 3).all()
