import numpy as np
import pytest

from ml.forecasting import baselines
from ml.pmt.config import UNRANKED
from tests.ml.pmt.factories import sequences_from_text


def test_staying_put_reaches_across_gaps_but_not_across_people():
    sequences = sequences_from_text("a..ab", ".cc")
    assert np.flatnonzero(sequences.predictable).tolist() == [3, 4, 7]
    assert sequences.previous_codes[sequences.predictable].tolist() == [0, 0, 2]


def test_favourites_are_those_so_far():
    ranks = baselines.favourite_ranks(sequences_from_text("aaab.bcbcadddd", "a"))
    assert ranks.tolist() == [UNRANKED, 1, 1, UNRANKED, UNRANKED, 1, UNRANKED, 3, 3, 3, UNRANKED, 1, 1, 1, UNRANKED]


def test_frequency_tells_day_from_night():
    sequences = sequences_from_text("aaabbc", first_slot=12)  # from 6:00, so the last three are by day
    assert baselines.frequency_top_k(sequences, sequences.known)[[2, 3], :4].tolist() == [[0, 1, 2, -1], [1, 2, 0, -1]]


def test_frequency_so_far_counts_earlier_slots_of_that_half_of_the_day_first():
    sequences = sequences_from_text("aabb.cacb", "b", first_slot=12)  # from 6:00, so the first three are by night
    ranks = baselines.past_frequency_ranks(sequences, sequences.known)
    assert ranks.tolist() == [UNRANKED, 1, UNRANKED, 2, UNRANKED, 3, 3, 3, UNRANKED]


def test_blind_frequency_does_not_count_the_scored_slot():
    sequences = sequences_from_text("aaaabbbcc.ddde")
    expected = [1] * 4 + [3] * 3 + [4] * 2 + [3] * 3 + [UNRANKED]
    assert baselines.blind_frequency_ranks(sequences, sequences.known).tolist() == expected


def test_the_nearest_known_slot_stays_within_a_person():
    sequences = sequences_from_text(".a...b.", "..", "c")
    assert baselines.nearest_known(sequences, ~sequences.known).tolist() == [0, 0, 0, 1, 1, -1, -1]


def test_the_markov_chain_is_a_distribution_whose_top_k_follows_its_probabilities():
    chain = baselines.MarkovBaseline.fit(sequences_from_text("ab.ab.ac", "ddd"), 5)
    assert chain.counts.sum() == 7
    for origin in range(5):
        probs = np.exp(-chain.nll(np.full(5, origin), np.arange(5)))
        assert probs.sum() == pytest.approx(1)
        assert (np.diff(probs[chain.top_k(np.array([origin]))[0, :5]]) <= 1e-12).all()
    assert chain.top_k(np.array([0, 8]))[:, 0].tolist() == [1, 8]
    assert np.isnan(chain.nll(np.array([0]), np.array([8])))
