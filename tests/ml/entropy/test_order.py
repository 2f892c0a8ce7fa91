import gc
import itertools
import json
import os
import weakref
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from ml.entropy import elimination, solving
from ml.entropy.chain import Chain
from ml.entropy.fitting import Legs, fit_going_on
from ml.entropy.order import Heading, Order
from ml.entropy.routes import Routes
from ml.entropy.sums import Solved, Tabled, transient
from ml.entropy.waypoints import levels
from tests.ml.entropy import plain


def close(expected):
    return pytest.approx(expected, abs=1e-8, rel=1e-10, nan_ok=True)


def test_every_published_case():
    if "MOBILITYWEB_BENCH_DATA" not in os.environ:
        pytest.skip("MOBILITYWEB_BENCH_DATA is unset")
    chains = json.loads((Path(os.environ["MOBILITYWEB_BENCH_DATA"]) / "entropy-cases.json").read_text())
    assert chains
    for chain in chains:
        order = Order(Chain.of(chain["P"]))
        found = [order.trajectory(case["from"], case["via"], case["to"]) for case in chain["cases"]]
        expected = [np.nan if case["bits"] is None else case["bits"] for case in chain["cases"]]
        assert found == pytest.approx(expected, abs=1e-8, nan_ok=True)


@pytest.mark.parametrize("seed", range(120))
def test_it_agrees_with_the_slides_three_steps(seed):
    steps, random = plain.random_steps(seed), np.random.default_rng(seed)
    chain = Chain.of(steps)
    tabled, solved = Order(chain), Order(chain, Solved(*transient(chain)))
    for trial in range(25):
        source, destination = random.integers(len(steps), size=2)
        via = [state for state in random.integers(len(steps), size=trial % 4) if state != destination]
        order = solved if trial < 5 else tabled
        assert order.trajectory(source, via, destination) == close(plain.three_steps(steps, source, via, destination))


@pytest.mark.parametrize("seed", range(30))
def test_series_agree_with_the_slides_three_steps(seed, monkeypatch):
    monkeypatch.setattr(solving, "SERIES_PER_FACTORING", -1)
    steps, random = 0.9 * plain.random_steps(seed), np.random.default_rng(seed)
    chain = Chain.of(steps)
    assert isinstance(solving.solver_for(chain.steps), solving.Series) == steps.any()
    order = Order(chain, Solved(*transient(chain)))
    for source, place, destination in random.integers(len(steps), size=(8, 3)):
        via = [place] * int(place != destination)
        assert order.trajectory(source, via, destination) == close(plain.three_steps(steps, source, via, destination))
        if chain.reaching(destination)[place]:
            bits, visits = plain.segment(steps, source, place, destination)
            found_bits, found_visits = Heading(chain, destination).segment(source, place)
            assert found_bits == close(bits)
            assert found_visits == pytest.approx(0 * found_visits if visits is None else visits, abs=1e-7)


@pytest.mark.parametrize("seed", range(30))
def test_eliminating_states_changes_no_sum_however_small_and_keeps_empty_ones_empty(seed, monkeypatch):
    monkeypatch.setattr(elimination, "SMALL_CORE", 1 + seed % 3)
    monkeypatch.setattr(elimination, "SPARSE_COST", 0.1)
    steps, _ = transient(Chain.of(plain.random_steps(seed) ** (1 + 9 * (seed % 5 == 0))))
    ends = np.eye(steps.shape[0])
    for side in "NT":
        expected = solving.solver_for(steps).solve(ends, side)
        np.testing.assert_allclose(elimination.Elimination(steps).solve(ends, side), expected, rtol=1e-10)


def test_a_town_of_roads_is_tabled_from_a_small_core():
    road = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(30, 30))
    chain = Chain.fitted(sparse.kronsum(road, road, format="csr"))
    assert len(elimination.Elimination(transient(chain)[0])._slope) < chain.states / 2
    segments = np.random.default_rng(0).integers(chain.states, size=(3, 200))
    assert Order(chain).segments(*segments) == close(Order(chain, Solved(*transient(chain))).segments(*segments))


def test_only_a_jumpy_chain_whose_trips_end_is_summed_as_a_series():
    jumps = sparse.random_array((3000, 3000), density=0.002, rng=0, format="csr")
    road = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(3000, 3000), format="csr")
    chains = [Chain.fitted(jumps, 0.7), Chain.fitted(jumps, 0.9999), Chain.fitted(road, 0.7)]
    assert [isinstance(solving.solver_for(chain.steps), solving.Series) for chain in chains] == [True, False, False]


def test_a_sum_over_no_paths_is_exactly_zero():
    for steps in map(plain.random_steps, range(1, 600, 2)):
        pairs = np.indices(steps.shape).reshape(2, -1)
        has_path = (steps @ np.linalg.matrix_power(np.eye(len(steps)) + steps, len(steps))).ravel() > 0
        finite = transient(Chain.of(steps))
        for sums in (Tabled, Solved):
            assert ((sums(*finite).at(*pairs)[0] != 0) == has_path).all()


@pytest.mark.parametrize("seed", range(30))
def test_the_belief_is_the_conditioned_chains_visits(seed):
    steps = plain.random_steps(seed)
    chain = Chain.of(steps)
    heading = Heading(chain, 1)
    for source, target in itertools.product(range(len(steps)), np.flatnonzero(chain.reaching(1))):
        bits, visits = plain.segment(steps, source, target, 1)
        found_bits, found_visits = heading.segment(source, target)
        assert found_bits == close(bits)
        assert found_visits == pytest.approx(0 * found_visits if visits is None else visits, abs=1e-7)


@pytest.mark.parametrize("going_on", [0.9, 1])
@pytest.mark.parametrize("rarity", [1e-6, 1e-12, 1e-17, 1e-40])
def test_a_segment_that_almost_always_meets_the_destination_does_not_cancel(rarity, going_on):
    steps = np.zeros((5, 5))
    steps[0, [1, 2, 3]] = 1 - 2 * rarity, rarity, rarity
    steps[[1, 2, 3, 4], [4, 4, 4, 1]] = 1
    assert Order(Chain.of(going_on * steps)).trajectory(0, [4], 1) == close(1)


def test_an_irreducible_chain_of_the_paper_needs_no_direct_solve():
    steps = np.random.default_rng(0).random((40, 40))
    segments = np.random.default_rng(1).integers(40, size=(3, 3000))
    _, error = Order(Chain.of(steps / steps.sum(axis=1, keepdims=True))).estimates(*segments)
    assert 0 < error.max() < 1e-8


def test_two_cities_that_trips_seldom_leave_need_no_direct_solve():
    city = np.zeros((43, 43))
    city[:40, :40] = np.random.default_rng(0).random((40, 40))
    city[[5, 9, 41, 42], [40, 41, 42, 41]] = 1e-6  # to a dead end, and to a loop with no way out
    city[:40] /= city[:40].sum(axis=1, keepdims=True)
    city[41:] = city[41:] > 0
    order = Order(Chain.of(sparse.block_diag([city, city]).toarray()))
    segments = np.random.default_rng(1).integers(40, size=(3, 3000)) + 43 * (np.arange(3000) % 2)
    assert 0 < order.estimates(*segments)[1].max() < 1e-8
    for destination in (7, 40, 41, 42):
        expected = plain.three_steps(city, 0, [3], destination)
        assert order.trajectory(43, [46], 43 + destination) == pytest.approx(expected, rel=1e-6)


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


def test_a_path_too_unlikely_for_floats_has_no_figure():
    order = Order(Chain.of(0.1 * np.eye(400, k=1)))
    assert order.trajectory(0, [], 250) == 0
    assert np.isnan(order.trajectory(0, [], 320))


def test_the_fitted_chance_of_going_on_gives_paths_of_the_real_length():
    # From 0 a path loops through 1 with weight g^2 / 2, so it takes 1 + 2 g^2 / (2 - g^2) steps: 2 at g^2 = 2 / 3.
    routes = Routes(np.array([0, 2, 0, 1, 0, 2, 0, 1]), np.array([2, 4, 2]))
    legs = Legs.sample(Routes(routes.states[:6], routes.lengths[:2]), seed=0)
    assert fit_going_on(routes.count_steps(3), legs) == pytest.approx((2 / 3) ** 0.5, abs=0.002)


@pytest.mark.parametrize("seed", range(24))
def test_a_waypoints_level_gives_the_recursive_split_at_every_threshold(seed):
    steps = np.random.default_rng(seed).random((12, 12)) ** 6
    steps *= 0.7 / steps.sum(axis=1, keepdims=True)
    paths = [np.random.default_rng([seed, each]).permutation(12)[: 3 + 4 * each] for each in range(3)]

    def split(path, start, end, threshold):
        whole = plain.three_steps(steps, path[start], [], path[end])
        ratios = {
            at: plain.three_steps(steps, path[start], [path[at]], path[end]) / whole for at in range(start + 1, end)
        }
        if not ratios or ratios[best := max(ratios, key=ratios.get)] <= threshold:
            return []
        return [*split(path, start, best, threshold), best, *split(path, best, end, threshold)]

    routes = Routes(np.concatenate(paths), np.array([len(path) for path in paths]))
    found = np.split(levels(Order(Chain.of(steps)), routes, np.arange(3)), routes.starts[1:])
    assert found[-1].max() > 1
    for path, level in zip(paths, found, strict=True):
        for threshold in (1, 1.2, 1.5, 2):
            assert np.flatnonzero(level > threshold).tolist() == split(path, 0, len(path) - 1, threshold)
