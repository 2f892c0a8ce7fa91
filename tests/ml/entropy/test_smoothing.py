import numpy as np
import pytest
from scipy import sparse

from ml.entropy import gravity
from ml.entropy.bridges import bits_and_log_probs
from ml.entropy.chain import Chain
from ml.entropy.order import Heading, Order
from tests.ml.entropy import plain


@pytest.fixture(autouse=True)
def few_districts(monkeypatch):
    monkeypatch.setattr(gravity, "HALVINGS", 2)


def smoothed(seed, going_on):
    random = np.random.default_rng(seed)
    size = random.integers(3, 14)
    people = random.integers(1, 30, (size, size)) // random.integers(1, 30, (size, size))
    people *= (random.random((size, size)) < 0.25) & ~np.eye(size, dtype=bool)
    people[0, 1] = 1
    people = sparse.csr_array(people)
    return Chain.smoothed(people * 2.0, people, random.random((size, 2)) / 10, going_on)


@pytest.mark.parametrize("going_on", [0.6, 1])
@pytest.mark.parametrize("seed", range(10))
def test_both_attackers_see_the_chain_as_its_full_table_has_it(seed, going_on):
    chain, random = smoothed(seed, going_on), np.random.default_rng(seed)
    steps = plain.dense(chain)
    assert steps.sum(axis=1) == pytest.approx(going_on)
    assert ((steps > 0) == ~np.eye(chain.states, dtype=bool)).all()

    sources, targets, destinations = random.integers(chain.states, size=(3, 12))
    for ends in [(sources, targets), (sources, np.zeros_like(targets))]:  # walked forwards, then backwards
        lengths = random.integers(1, 20, 12)
        found = bits_and_log_probs(chain, *ends, lengths)
        assert found == pytest.approx(bits_and_log_probs(Chain.of(steps), *ends, lengths), abs=1e-8, nan_ok=True)
        assert bits_and_log_probs(chain, *ends, lengths, with_bits=False)[1] == pytest.approx(found[1], nan_ok=True)
        chances = [np.linalg.matrix_power(steps, n)[a, b] for a, b, n in zip(*ends, lengths, strict=True)]
        assert np.nan_to_num(2 ** found[1]) == pytest.approx(chances)

    expected = [plain.segment(steps, *each)[0] for each in zip(sources, targets, destinations, strict=True)]
    assert Order(chain.expanded).segments(sources, targets, destinations) == pytest.approx(expected, nan_ok=True)
    bits, visits = Heading(chain.expanded, 2).segment(0, 1)
    assert [bits, *visits[: chain.states]] == pytest.approx(np.hstack(plain.segment(steps, 0, 1, 2)))


def test_an_unseen_step_is_likelier_to_a_near_zone_if_the_seen_ones_are_short(monkeypatch):
    monkeypatch.setattr(gravity, "HALVINGS", 5)
    road = sparse.diags_array([np.r_[np.ones(30), 0], np.ones(31)], offsets=[1, -1]).tocsr()
    road.eliminate_zeros()
    chain = Chain.smoothed(road, road, np.column_stack([np.zeros(32), np.arange(32) / 100]), 1)
    assert chain.steps[30, 31] == 0
    assert plain.dense(chain)[30, 31] > 20 * plain.dense(chain)[30, 10] > 0
