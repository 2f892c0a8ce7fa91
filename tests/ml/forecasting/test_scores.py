import numpy as np
import pytest
from scipy import stats

from ml.forecasting import baselines
from ml.forecasting.guessing import MISSED
from ml.forecasting.scores import count_errors, head_counts, ngram_matches
from ml.metrics.intervals import clustered_mean
from tests.ml.forecasting.making import written


def codes(*rows):
    return written(*rows).codes.reshape(len(rows), -1)


def matches(path, truth, n):
    return [int(each[0]) for each in ngram_matches(codes(path), codes(truth), n)]


def test_the_papers_ngram_example_holds():
    truth = "ab.bccc"  # ab, bc, cc and cc; bcc and ccc
    assert [matches(truth, truth, n) for n in (2, 3)] == [[4, 4], [2, 2]]
    assert matches("ccccccc", truth, 2) == [2, 4]  # clipped to the reference's count, and counted once
    assert matches("ddbccab", truth, 2) == [3, 4]
    assert matches("ddbccab", truth, 3) == [1, 2]
    assert matches("abb", "a.b", 2) == matches("ab", "ab", 3) == [0, 0]


def test_an_ngram_counts_only_for_its_own_person():
    assert [each.tolist() for each in ngram_matches(codes("ab", "cd"), codes("cd", "cd"), 2)] == [[0, 1], [1, 1]]


def test_rmse_takes_all_zones_and_mape_the_busiest():
    observed = head_counts(codes("a.", "a.", "a.", "a.", "b.", "c.", "d."), 5)
    assert observed.tolist() == [[4, 1, 1, 1, 0], [0] * 5]
    assert count_errors(np.array([[3, 0, 1, 1, 2], [0] * 5]), observed) == pytest.approx(((6 / 5) ** 0.5, 0.25))


def test_an_interval_counts_people_and_not_slots():
    means = np.array([0.5, 0.6, 0.8, 0.7])
    found = clustered_mean(np.repeat(means, 1000), np.repeat(np.arange(4), 1000))
    assert (found["low"], found["high"]) == pytest.approx(tuple(stats.ttest_1samp(means, 0).confidence_interval()))
    assert clustered_mean(np.array([1.0, 0, np.nan]), np.array([3, 3, 4])) == {"value": 0.5, "low": None, "high": None}
    assert clustered_mean(np.array([np.nan]), np.array([0])) is None


def test_staying_put_reaches_across_gaps_but_not_across_people():
    sequences = written("a..ab", ".cc")
    assert np.flatnonzero(sequences.predictable).tolist() == [3, 4, 7]
    assert sequences.previous[sequences.predictable].tolist() == [0, 0, 2]


def test_favourites_are_those_so_far():
    ranks = baselines.favourite_ranks(written("aaab.bcbcadddd", "a"))
    assert ranks.tolist() == [MISSED, 1, 1, MISSED, MISSED, 1, MISSED, 3, 3, 3, MISSED, 1, 1, 1, MISSED]


def test_frequency_tells_day_from_night():
    sequences = written("aaabbc", first=12)  # from 6:00, so the last three are by day
    assert baselines.frequent_guesses(sequences, sequences.known)[[2, 3], :4].tolist() == [[0, 1, 2, -1], [1, 2, 0, -1]]


def test_frequency_so_far_counts_earlier_slots_of_that_half_of_the_day_first():
    sequences = written("aabb.cacb", "b", first=12)  # from 6:00, so the first three are by night
    ranks = baselines.past_frequency_ranks(sequences, sequences.known)
    assert ranks.tolist() == [MISSED, 1, MISSED, 2, MISSED, 3, 3, 3, MISSED]


def test_blind_frequency_does_not_count_the_scored_slot():
    sequences = written("aaaabbbcc.ddde")
    assert baselines.blind_frequency_ranks(sequences, sequences.known).tolist() == [1] * 4 + [3] * 3 + [4] * 2 + [
        3
    ] * 3 + [MISSED]


def test_the_nearest_known_slot_stays_within_a_person():
    sequences = written(".a...b.", "..", "c")
    assert baselines.nearest_known(sequences, ~sequences.known).tolist() == [0, 0, 0, 1, 1, -1, -1]


def test_the_markov_chain_is_a_distribution_that_ranks_as_it_guesses():
    chain = baselines.Markov.fit(written("ab.ab.ac", "ddd"), 5)
    assert chain.counts.sum() == 7
    for origin in range(5):
        chances = np.exp(-chain.losses(np.full(5, origin), np.arange(5)))
        assert chances.sum() == pytest.approx(1)
        assert (np.diff(chances[chain.guesses(np.array([origin]))[0, :5]]) <= 1e-12).all()
    assert chain.guesses(np.array([0, 8]))[:, 0].tolist() == [1, 8]
    assert np.isnan(chain.losses(np.array([0]), np.array([8])))
