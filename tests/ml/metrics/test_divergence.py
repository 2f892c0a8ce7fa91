import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon

from ml.metrics.divergence import common_share, duration_bins, jsd, jsd_by_person


def test_divergences_agree_with_scipy_over_everyone_and_for_each_person():
    rng = np.random.default_rng(0)
    samples = [rng.integers(5, size=60), rng.integers(2, 9, size=90)]
    people = [rng.integers(size, size=len(sample)) for size, sample in zip((3, 2), samples, strict=True)]

    def expected(*samples):
        return jensenshannon(*(np.bincount(sample, minlength=9) for sample in samples), base=2) ** 2

    assert jsd(*samples) == pytest.approx(expected(*samples))
    each = [expected(*(sample[of == who] for sample, of in zip(samples, people, strict=True))) for who in (0, 1)]
    assert jsd_by_person(*samples, people, 3) == pytest.approx([*each, np.nan], nan_ok=True)
    assert common_share(np.array([0, 0, 0, 1, -1]), np.array([1, 0])) == 0.75


@pytest.mark.parametrize(
    ("second", "bits", "share"),
    [([1, 0, -1], 0, 1), ([2, 3], 1, 0), ([1, 2], 0.5, 0.5), ([-1], None, 0)],
    ids=["equal shares", "disjoint", "half in common", "empty"],
)
def test_distances_from_a_sample_of_two_equal_categories(second, bits, share):
    first = np.array([0, 0, 1, 1])
    assert (jsd(first, np.array(second)), common_share(first, np.array(second))) == pytest.approx((bits, share))


def test_long_gaps_and_last_records_have_bins_of_their_own():
    assert duration_bins(60 * np.array([4, 5, 239, 1000, np.nan])).tolist() == [0, 1, 5, 6, 7]
