import numpy as np
import pytest

from ml.entropy.bridges import Bridge, bridge_entropy
from ml.entropy.chain import Chain
from tests.ml.entropy import reference


@pytest.mark.parametrize("seed", reference.seeds(30, fast=10))
def test_bridges_agree_with_enumeration(seed):
    P, rng = reference.random_transitions(seed), np.random.default_rng(seed)
    (sources, targets), lengths = rng.integers(len(P), size=(2, 20)), rng.integers(1, 6, 20)
    expected = [reference.bridge_entropy(P, n, {0: a, n: b}) for a, b, n in zip(sources, targets, lengths, strict=True)]
    assert bridge_entropy(Chain.of(P), sources, targets, lengths) == pytest.approx(expected, abs=1e-8, nan_ok=True)


def test_batched_bridges_match_single_ones():
    rng = np.random.default_rng(0)
    chain = Chain.of(rng.random((100, 100)) * (rng.random((100, 100)) < 0.1) / 30)
    bridges = np.vstack([rng.integers(100, size=(2, 300)), rng.integers(1, 12, 300)])
    assert bridge_entropy(chain, *bridges) == pytest.approx(
        [Bridge(chain, *each).bits for each in bridges.T], nan_ok=True
    )


def test_a_long_bridge_does_not_underflow():
    chain = Chain.of(np.full((4, 4), 0.025))
    assert bridge_entropy(chain, np.array([0]), np.array([3]), np.array([2000])) == pytest.approx(2 * 1999)


@pytest.mark.parametrize("seed", range(20))
def test_state_probs_and_conditional_entropies_agree_with_enumeration(seed):
    P = reference.random_transitions(seed)
    path = reference.random_walk(P, 4, seed)
    if (length := len(path) - 1) < 2:
        P, path, length = np.full((2, 2), 0.5), [0, 1, 1], 2
    ends = {0: path[0], length: path[-1]}
    probs = np.zeros((length + 1, len(P)))
    for each, prob in reference.bridge_paths(P, length, ends).items():
        probs[np.arange(length + 1), each] += prob
    bridge = Bridge(Chain.of(P), path[0], path[-1], length)
    assert bridge.probs == pytest.approx(probs[1:-1])
    likeliest = 1 + bridge.probs.argmax(axis=0)
    expected = [reference.bridge_entropy(P, length, ends | {time: state}) for state, time in enumerate(likeliest)]
    assert bridge.conditional_entropies() == pytest.approx(expected, abs=1e-8, nan_ok=True)
