import numpy as np
import pytest
from scipy import sparse

from ml.entropy import solvers
from ml.entropy.chain import Chain
from ml.entropy.order import make_transient
from tests.ml.entropy import reference


@pytest.mark.parametrize("seed", reference.seeds(30, fast=10))
def test_elimination_matches_sparse_lu_on_tiny_and_zero_entries(seed, monkeypatch):
    monkeypatch.setattr(solvers, "MIN_CORE_SIZE", 1 + seed % 3)
    monkeypatch.setattr(solvers, "SPARSE_ENTRY_COST", 0.1)
    Q, _ = make_transient(Chain.of(reference.random_transitions(seed) ** (1 + 9 * (seed % 5 == 0))))
    b = np.eye(Q.shape[0])
    for trans in "NT":
        expected = solvers.choose_solver(Q).solve(b, trans)
        np.testing.assert_allclose(solvers.EliminationSolver(Q).solve(b, trans), expected, rtol=1e-10)


@pytest.mark.slow
def test_the_series_is_chosen_only_for_long_jumps_and_short_trips():
    jumps = sparse.random_array((3000, 3000), density=0.002, rng=0, format="csr")
    road = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(3000, 3000), format="csr")
    chains = [Chain.fit(jumps, 0.7), Chain.fit(jumps, 0.9999), Chain.fit(road, 0.7)]
    chosen = [solvers.choose_solver(chain.transitions) for chain in chains]
    assert [isinstance(solver, solvers.SeriesSolver) for solver in chosen] == [True, False, False]
