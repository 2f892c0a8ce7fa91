import numpy as np
import pytest
from scipy import stats

from ml.metrics.intervals import clustered_mean
from ml.metrics.paired import holm, paired_difference


def two_runs(rng, people, difference=0.0, spread=1.0):
    """Two runs on people of very unequal sizes. Each run suits some people, so a person's items are not independent."""
    items = np.ceil(rng.lognormal(3, spread, people)).astype(int)
    base_rate = rng.uniform(0.3, 0.7, people)
    first, second = (rng.binomial(items, base_rate + rng.uniform(-0.2, 0.2, people) + gain) for gain in (difference, 0))
    return first - second, items


def scipy_p_value(values):
    return stats.permutation_test((values,), np.sum, permutation_type="samples", n_resamples=np.inf).pvalue


@pytest.mark.parametrize("seed", range(4))
def test_the_p_value_is_scipys_and_the_interval_ends_where_that_test_starts_to_reject(seed):
    differences, items = two_runs(np.random.default_rng(seed), 11, difference=0.08)
    result = paired_difference(differences, items)
    assert result.value == differences.sum() / items.sum()
    assert result.p == pytest.approx(scipy_p_value(differences))
    for end, outwards in [(result.low, -1e-7), (result.high, 1e-7)]:
        assert (
            scipy_p_value(differences - (end + outwards) * items)
            <= 0.05
            < scipy_p_value(differences - (end - outwards) * items)
        )


def test_with_one_item_a_person_it_is_mcnemars_test():
    result = paired_difference([1] * 30 + [-1] * 16 + [0] * 154, [1] * 200)
    assert result.p == pytest.approx(stats.binomtest(30, 46).pvalue, abs=0.01)
    assert (result.items, result.people, result.differing) == (200, 200, 46)


@pytest.mark.parametrize("people", [300, 3000])
def test_for_many_people_the_interval_is_that_of_the_result_pages(people):
    differences, items = two_runs(np.random.default_rng(1), people, difference=0.02, spread=0.5)
    result, clustered = (
        paired_difference(differences, items),
        clustered_mean(differences * 1.0, np.arange(people), items, (-1, 1)),
    )
    margin = (clustered["high"] - clustered["low"]) / 2
    assert (result.low, result.high) == pytest.approx((clustered["low"], clustered["high"]), abs=0.1 * margin)


@pytest.mark.parametrize("people", [8, 60])
@pytest.mark.slow
def test_the_false_positive_rate_is_5_percent_where_a_test_of_items_is_far_off(people):
    rng = np.random.default_rng(people)
    samples = [two_runs(rng, people, spread=1.3) for _ in range(1000)]
    assert 0.03 <= np.mean([paired_difference(*sample).p <= 0.05 for sample in samples]) <= 0.065
    assert np.mean([abs(differences.sum()) > 1.96 * np.sqrt(items.sum() / 2) for differences, items in samples]) > 0.3


@pytest.mark.slow
def test_the_interval_covers_a_true_difference_and_agrees_with_the_p_value():
    rng = np.random.default_rng(0)
    result = [paired_difference(*two_runs(rng, 60, difference=0.05)) for _ in range(600)]
    assert 0.93 <= np.mean([each.low <= 0.05 <= each.high for each in result]) <= 0.975
    assert all((each.p <= 0.05) == (each.low > 0 or each.high < 0) for each in result)


def test_a_few_people_prove_nothing_however_many_items_they_have():
    few = paired_difference([900] * 5 + [0] * 7, [1000] * 12)
    assert (few.low, few.high, few.p) == (None, None, 2 / 32)
    same = paired_difference([0] * 40, [10] * 40)
    assert (same.value, same.low, same.p) == (0, None, 1)


def test_holms_method_as_worked_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.005, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.025, 0.9])
    assert holm([0.6, 0.7]) == [1, 1]
    assert holm([]) == []
