import numpy as np
import pytest
from scipy import sparse

from ml.entropy.bridges import score_bridges
from ml.entropy.chain import Chain
from ml.entropy.order import AbsorbingChain, Order
from tests.ml.entropy import reference


@pytest.fixture(autouse=True)
def few_districts(monkeypatch):
    monkeypatch.setattr("ml.entropy.chain.KD_TREE_DEPTH", 2)


def random_smoothed_chain(seed, continue_prob):
    rng = np.random.default_rng(seed)
    size = rng.integers(3, 14)
    people = rng.integers(1, 30, (size, size)) // rng.integers(1, 30, (size, size))
    people *= (rng.random((size, size)) < 0.25) & ~np.eye(size, dtype=bool)
    people[0, 1] = 1
    people = sparse.csr_array(people)
    return Chain.fit_smoothed(people * 2.0, people, rng.random((size, 2)) / 10, continue_prob)


@pytest.mark.parametrize("continue_prob", [0.6, 1])
@pytest.mark.parametrize("seed", reference.seeds(10, fast=5))
def test_a_smoothed_chain_gives_the_results_of_its_dense_matrix(seed, continue_prob):
    chain, rng = random_smoothed_chain(seed, continue_prob), np.random.default_rng(seed)
    P = reference.dense(chain)
    assert P.sum(axis=1) == pytest.approx(continue_prob)
    assert ((P > 0) == ~np.eye(chain.n_states, dtype=bool)).all()

    sources, targets, destinations = rng.integers(chain.n_states, size=(3, 12))
    for ends in [(sources, targets), (sources, np.zeros_like(targets))]:  # walked forwards, then backwards
        lengths = rng.integers(1, 20, 12)
        actual = score_bridges(chain, *ends, lengths)
        assert actual == pytest.approx(score_bridges(Chain.of(P), *ends, lengths), abs=1e-8, nan_ok=True)
        assert score_bridges(chain, *ends, lengths, with_entropy=False)[1] == pytest.approx(actual[1], nan_ok=True)
        probs = [np.linalg.matrix_power(P, n)[a, b] for a, b, n in zip(*ends, lengths, strict=True)]
        assert np.nan_to_num(2 ** actual[1]) == pytest.approx(probs)

    expected = [reference.segment(P, *each)[0] for each in zip(sources, targets, destinations, strict=True)]
    assert Order(chain.expanded).segments(sources, targets, destinations) == pytest.approx(expected, nan_ok=True)
    bits, visits = AbsorbingChain(chain.expanded, 2).segment(0, 1)
    assert [bits, *visits[: chain.n_states]] == pytest.approx(np.hstack(reference.segment(P, 0, 1, 2)))


def test_an_unseen_step_is_likelier_to_a_near_zone_if_the_seen_ones_are_short(monkeypatch):
    monkeypatch.setattr("ml.entropy.chain.KD_TREE_DEPTH", 5)
    road = sparse.diags_array([np.r_[np.ones(30), 0], np.ones(31)], offsets=[1, -1]).tocsr()
    road.eliminate_zeros()
    chain = Chain.fit_smoothed(road, road, np.column_stack([np.zeros(32), np.arange(32) / 100]), 1)
    assert chain.transitions[30, 31] == 0
    assert reference.dense(chain)[30, 31] > 20 * reference.dense(chain)[30, 10] > 0
