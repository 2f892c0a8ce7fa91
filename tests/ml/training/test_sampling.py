import pytest
import torch

from ml.training.sampling import greedy, sampler


def test_sampling_follows_the_probabilities_and_greedy_decoding_takes_the_likeliest():
    probs = torch.tensor([0, 0.3, 0, 0.7, 0]).expand(20_000, -1)
    shares = sampler(1, probs.device)(probs).bincount(minlength=5) / 20_000
    assert shares[[0, 2, 4]].sum() == 0
    assert shares[1] == pytest.approx(0.3, abs=0.01)
    assert (greedy(probs) == 3).all()


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({}, [0.2, 0.5, 0, 0.3]),
        ({"temperature": 0.5}, [4 / 38, 25 / 38, 0, 9 / 38]),
        ({"nucleus": 0.7}, [0, 5 / 8, 0, 3 / 8]),
        ({"nucleus": 0.01}, [0, 1, 0, 0]),
    ],
)
def test_sampling_follows_the_temperature_and_the_nucleus(settings, shares):
    samples = sampler(0, torch.device("cpu"), **settings)(torch.tensor([0.2, 0.5, 0, 0.3]).expand(40_000, -1))
    assert (samples.bincount(minlength=4) / 40_000).tolist() == pytest.approx(shares, abs=0.01)
