import gc
import itertools
import json
import os
import weakref
from pathlib import Path

import numpy as np
import pytest
from scipy import linalg, sparse

from ml.entropy import solvers
from ml.entropy.chain import Chain
from ml.entropy.order import AbsorbingChain, Order, SolvedSums, TabulatedSums, make_transient
from tests.ml.entropy import reference


def approx_bits(expected):
    return pytest.approx(expected, abs=1e-8, rel=1e-10, nan_ok=True)


def test_every_published_case():
    if "MOBILITYWEB_BENCH_DATA" not in os.environ:
        pytest.skip("MOBILITYWEB_BENCH_DATA is unset")
    chains = json.loads((Path(os.environ["MOBILITYWEB_BENCH_DATA"]) / "entropy-cases.json").read_text())
    assert chains
    for chain in chains:
        order = Order(Chain.of(chain["P"]))
        actual = [order.trajectory(case["from"], case["via"], case["to"]) for case in chain["cases"]]
        expected = [np.nan if case["bits"] is None else case["bits"] for case in chain["cases"]]
        assert actual == pytest.approx(expected, abs=1e-8, nan_ok=True)


def assert_matches_reference(order, P, trajectories):
    """Each trajectory is [source, *via, destination]. All their segments are computed in one batch."""
    segments = [(*pair, states[-1]) for states in trajectories for pair in itertools.pairwise(states)]
    offsets = np.cumsum([0] + [len(states) - 1 for states in trajectories[:-1]])
    expected = [reference.step1_trajectory_entropy(P, source, via, end) for source, *via, end in trajectories]
    assert np.add.reduceat(order.segments(*np.transpose(segments)), offsets) == approx_bits(expected)
    return expected


def random_trajectories(n_states, n_trajectories, seed):
    """With 0 to 3 states between their ends, none of which is the destination."""
    rng = np.random.default_rng(seed)
    return [
        [source, *(state for state in rng.integers(n_states, size=i % 4) if state != destination), destination]
        for i, (source, destination) in enumerate(rng.integers(n_states, size=(n_trajectories, 2)))
    ]


@pytest.mark.parametrize("seed", reference.seeds(120, fast=24))
def test_trajectory_entropy_matches_the_slides_three_steps(seed):
    chain = Chain.of(P := reference.random_transitions(seed))
    trajectories, order = random_trajectories(len(P), 25, seed), Order(chain)
    assert_matches_reference(Order(chain, SolvedSums(*make_transient(chain))), P, trajectories[:5])
    expected = assert_matches_reference(order, P, trajectories[5:])
    assert [order.trajectory(source, via, end) for source, *via, end in trajectories[7:9]] == approx_bits(expected[2:4])


@pytest.mark.parametrize("seed", reference.seeds(30, fast=6))
def test_the_series_solver_matches_the_slides_three_steps(seed, monkeypatch):
    monkeypatch.setattr(solvers, "SERIES_PER_LU", -1)
    chain = Chain.of(P := 0.9 * reference.random_transitions(seed))
    assert isinstance(solvers.choose_solver(chain.transitions), solvers.SeriesSolver) == P.any()
    assert_matches_reference(Order(chain, SolvedSums(*make_transient(chain))), P, random_trajectories(len(P), 8, seed))
    rng, absorbing = np.random.default_rng(seed), AbsorbingChain(chain, 1)
    for source, target in zip(
        rng.integers(len(P), size=3), rng.choice(np.flatnonzero(chain.can_reach(1)), 3), strict=True
    ):
        assert_segment_matches_reference(absorbing, P, source, target)


def assert_segment_matches_reference(absorbing, P, source, target):
    bits, visits = absorbing.segment(source, target)
    expected_bits, expected_visits = reference.segment(P, source, target, absorbing.destination)
    assert bits == approx_bits(expected_bits)
    assert visits == pytest.approx(expected_visits, abs=1e-7)


@pytest.mark.parametrize("seed", reference.seeds(30, fast=12))
def test_expected_visits_match_those_of_the_conditioned_chain(seed):
    P = reference.random_transitions(seed)
    chain = Chain.of(P)
    absorbing = AbsorbingChain(chain, 1)
    for source, target in itertools.product(range(len(P)), np.flatnonzero(chain.can_reach(1))):
        assert_segment_matches_reference(absorbing, P, source, target)


@pytest.mark.parametrize("continue_prob", [0.9, 1])
@pytest.mark.parametrize("rarity", [1e-6, 1e-12, 1e-17, 1e-40])
def test_a_segment_that_almost_always_meets_the_destination_does_not_cancel(rarity, continue_prob):
    P = np.zeros((5, 5))
    P[0, [1, 2, 3]] = 1 - 2 * rarity, rarity, rarity
    P[[1, 2, 3, 4], [4, 4, 4, 1]] = 1
    assert Order(Chain.of(continue_prob * P)).trajectory(0, [4], 1) == approx_bits(1)


def test_an_irreducible_stochastic_chain_needs_no_direct_solve():
    P = np.random.default_rng(0).random((40, 40))
    segments = np.random.default_rng(1).integers(40, size=(3, 3000))
    _, error = Order(Chain.of(P / P.sum(axis=1, keepdims=True))).estimate_segments(*segments)
    assert 0 < error.max() < 1e-8


def test_two_nearly_closed_classes_need_no_direct_solve():
    city = np.zeros((43, 43))
    city[:40, :40] = np.random.default_rng(0).random((40, 40))
    city[[5, 9, 41, 42], [40, 41, 42, 41]] = 1e-6  # to a dead end, and to a loop with no way out
    city[:40] /= city[:40].sum(axis=1, keepdims=True)
    city[41:] = city[41:] > 0
    order = Order(Chain.of(sparse.block_diag([city, city]).toarray()))
    segments = np.random.default_rng(1).integers(40, size=(3, 3000)) + 43 * (np.arange(3000) % 2)
    assert 0 < order.estimate_segments(*segments)[1].max() < 1e-8
    for destination in (7, 40, 41, 42):
        expected = reference.step1_trajectory_entropy(city, 0, [3], destination)
        assert order.trajectory(43, [46], 43 + destination) == pytest.approx(expected, rel=1e-6)


def test_a_grid_is_tabulated_from_a_small_dense_core():
    road = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(30, 30))
    chain = Chain.fit(sparse.kronsum(road, road, format="csr"))
    assert solvers.EliminationSolver(make_transient(chain)[0]).core_size < chain.n_states / 2
    segments = np.random.default_rng(0).integers(chain.n_states, size=(3, 200))
    assert Order(chain).segments(*segments) == approx_bits(
        Order(chain, SolvedSums(*make_transient(chain))).segments(*segments)
    )


@pytest.mark.parametrize("seed", reference.seeds(10, fast=2))
def test_a_sum_over_no_paths_is_exactly_zero(seed):
    # 30 chains, as the separate components of one.
    P = linalg.block_diag(*map(reference.random_transitions, range(60 * seed + 1, 60 * seed + 60, 2)))
    pairs, transient = np.indices(P.shape).reshape(2, -1), make_transient(Chain.of(P))
    has_path = (P @ np.linalg.matrix_power(np.eye(len(P)) + P, 9)).ravel() > 0
    for sums in (TabulatedSums, SolvedSums):
        assert ((sums(*transient).at(*pairs)[0] != 0) == has_path).all()


def test_the_tables_are_freed_with_the_last_reference_to_them():
    order = Order(Chain.of(0.5 * np.eye(3, k=1)))
    tables = weakref.ref(order.sums)
    gc.disable()
    try:
        order.trajectory(0, [1], 2)
        del order
        assert tables() is None
    finally:
        gc.enable()


def test_a_path_too_unlikely_for_floats_gives_nan():
    order = Order(Chain.of(0.1 * np.eye(400, k=1)))
    assert order.trajectory(0, [], 250) == 0
    assert np.isnan(order.trajectory(0, [], 320))
