from contextlib import nullcontext

import numpy as np
import pytest

from ml.synthesis.private.mechanisms import UNIT, PrivacyAccountant
from tests.ml.synthesis.seeded_noise import seeded_noise


@pytest.fixture(params=[nullcontext, seeded_noise], ids=["opendp", "seeded"])
def either_noise(request):
    """The seeded noise of other tests must have the same distribution as the real one."""
    with request.param():
        yield


@pytest.mark.usefixtures("either_noise")
def test_empty_cells_get_noise_of_the_stated_size():
    noise = PrivacyAccountant(2, {"all": 0.25}).laplace("all", np.zeros(20_000))
    assert np.abs(noise).mean() == pytest.approx(UNIT / 0.5, rel=0.05)


@pytest.mark.usefixtures("either_noise")
def test_noise_scales_with_sensitivity_and_noisy_max_is_random():
    noise = PrivacyAccountant(2, {"all": 0.5}).laplace("all", np.zeros(20_000), sensitivity=6)
    assert np.abs(noise).mean() == pytest.approx(6 * UNIT, rel=0.05)
    choices = [PrivacyAccountant(1, {"one": 1}).noisy_max("one", np.array([0, UNIT])) for _ in range(1000)]
    assert choices.count(0) / 1000 == pytest.approx(np.exp(-1) / 2, abs=0.06)  # the probability under permute-and-flip
