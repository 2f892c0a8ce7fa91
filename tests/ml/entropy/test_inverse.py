import itertools

import numpy as np
import pytest

from ml.entropy.bridges import bridge_entropy
from ml.entropy.chain import Chain
from ml.entropy.data import StateSequences
from ml.entropy.inverse import points_to_pin, points_to_withhold
from tests.ml.entropy import reference
from tests.ml.entropy.toy_data import make_dataset


def bits_by_subset(chain, path):
    """The bits that are left by each choice of points to reveal."""
    starts, ends = np.triu_indices(len(path), 1)
    bits = np.zeros((len(path), len(path)))
    bits[starts, ends] = bridge_entropy(chain, path[starts], path[ends], ends - starts)
    inner = range(1, len(path) - 1)
    subsets = (subset for size in range(len(inner) + 1) for subset in itertools.combinations(inner, size))
    return {subset: sum(bits[pair] for pair in itertools.pairwise([0, *subset, len(path) - 1])) for subset in subsets}


@pytest.mark.parametrize("seed", reference.seeds(40, fast=10))
def test_pinning_and_withholding_match_exhaustive_search(seed):
    P = reference.random_transitions(seed)
    P[0, 1] += 0.001 * (not P.any())
    paths = [reference.random_walk(P, length, [seed, length]) for length in (9, 1, 6)]
    chain, sequences = Chain.of(P), StateSequences(np.concatenate(paths), np.array([len(path) for path in paths]))
    is_revealed = ~sequences.is_endpoint & (np.random.default_rng(seed).random(len(sequences.states)) < 0.8)
    is_pin, can_be_pinned = points_to_pin(chain, sequences)
    assert can_be_pinned.all()
    plans = {bits: points_to_withhold(chain, sequences, is_revealed, np.arange(3), bits) for bits in (0.3, 1.7, 4.1)}
    for trajectory, (path, offset) in enumerate(zip(paths, sequences.offsets, strict=True)):
        points, bits_left = slice(offset, offset + len(path)), bits_by_subset(chain, path)
        pins, revealed = tuple(np.flatnonzero(is_pin[points])), set(np.flatnonzero(is_revealed[points]))
        assert bits_left[pins] == 0
        assert len(pins) == min(len(subset) for subset, bits in bits_left.items() if bits == 0)
        for keep_bits, withheld in plans.items():
            sizes = [len(subset) for subset, bits in bits_left.items() if bits >= keep_bits and revealed >= set(subset)]
            assert (trajectory in withheld) == bool(sizes)
            if sizes:
                kept = tuple(sorted(revealed - set(withheld[trajectory] - offset)))
                assert bits_left[kept] >= keep_bits and len(kept) == max(sizes)


def test_a_path_that_the_chain_lacks_cannot_be_pinned_down():
    # The chain's only path from 0 to 3 goes through 1, and that is not the trajectory.
    P = np.zeros((4, 4))
    P[0, 1] = P[1, 3] = 1
    sequences = StateSequences(np.array([0, 2, 3, 0, 1, 3]), np.array([3, 3]))
    assert points_to_pin(Chain.of(P), sequences)[1].tolist() == [False, True]


def test_the_download_lists_the_points_to_pin_and_to_withhold(run):
    table = run(make_dataset("abdeg", "acdeg", "xy"), fit_on="everyone", every=1, keep_bits=1).table
    assert table.loc["t0", ["points_to_pin", "pin", "points_to_withhold", "withhold"]].tolist() == [1, "1", 1, "1"]
    assert np.isnan(table.loc["t2", "points_to_withhold"])


def test_steps_that_many_people_share_make_the_attacker_sure_and_need_no_pin(run):
    table = run(make_dataset(*["abcde"] * 40, "acbde")).table
    assert table.loc["t0", "entropy_bits"] < 0.2 and table.loc["t0", "points_to_pin"] == 0
    assert table.loc["t40", "points_to_pin"] == 3 and table.loc["t40", "surprisal_bits"] > 5
