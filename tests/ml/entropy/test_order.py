import gc
import itertools
import json
import os
import weakref
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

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


@pytest.mark.parametrize("seed", range(120))
def test_trajectory_entropy_matches_the_slides_three_steps(seed):
    P, rng = reference.random_transitions(seed), np.random.default_rng(seed)
    chain = Chain.of(P)
    tabulated, solved = Order(chain), Order(chain, SolvedSums(*make_transient(chain)))
    for trial in range(25):
        source, destination = rng.integers(len(P), size=2)
        via = [state for state in rng.integers(len(P), size=trial % 4) if state != destination]
        order = solved if trial < 5 else tabulated
        assert order.trajectory(source, via, destination) == approx_bits(
            reference.step1_trajectory_entropy(P, source, via, destination)
        )


@pytest.mark.parametrize("seed", range(30))
def test_the_series_solver_matches_the_slides_three_steps(seed, monkeypatch):
    monkeypatch.setattr(solvers, "SERIES_PER_LU", -1)
    P, rng = 0.9 * reference.random_transitions(seed), np.random.default_rng(seed)
    chain = Chain.of(P)
    assert isinstance(solvers.choose_solver(chain.transitions), solvers.SeriesSolver) == P.any()
    order = Order(chain, SolvedSums(*make_transient(chain)))
    for source, place, destination in rng.integers(len(P), size=(8, 3)):
        via = [place] * int(place != destination)
        assert order.trajectory(source, via, destination) == approx_bits(
            reference.step1_trajectory_entropy(P, source, via, destination)
        )
        if chain.can_reach(destination)[place]:
            bits, visits = reference.segment(P, source, place, destination)
            actual_bits, actual_visits = AbsorbingChain(chain, destination).segment(source, place)
            assert actual_bits == approx_bits(bits)
            assert actual_visits == pytest.approx(visits, abs=1e-7)


@pytest.mark.parametrize("seed", range(30))
def test_expected_visits_match_those_of_the_conditioned_chain(seed):
    P = reference.random_transitions(seed)
    chain = Chain.of(P)
    absorbing = AbsorbingChain(chain, 1)
    for source, target in itertools.product(range(len(P)), np.flatnonzero(chain.can_reach(1))):
        bits, visits = reference.segment(P, source, target, 1)
        actual_bits, actual_visits = absorbing.segment(source, target)
        assert actual_bits == approx_bits(bits)
        assert actual_visits == pytest.approx(visits, abs=1e-7)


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


def test_a_sum_over_no_paths_is_exactly_zero():
    for P in map(reference.random_transitions, range(1, 600, 2)):
        pairs = np.indices(P.shape).reshape(2, -1)
        has_path = (P @ np.linalg.matrix_power(np.eye(len(P)) + P, len(P))).ravel() > 0
        finite = make_transient(Chain.of(P))
        for sums in (TabulatedSums, SolvedSums):
            assert ((sums(*finite).at(*pairs)[0] != 0) == has_path).all()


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
