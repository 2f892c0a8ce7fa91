"""Slow, literal implementations that the tests compare the code with, and random chains to do it on."""

import itertools
import math

import numpy as np
import pytest


def step1_trajectory_entropy(P, source, via, destination):
    """The sum of the segments' entropies. NaN if there is no such path."""
    states = [source, *via, destination]
    return sum(segment(P, start, end, destination)[0] for start, end in itertools.pairwise(states))


def step2_condition(P, source, target, destination):
    """The rows of P', and their states. The last is a copy of the source, so that a segment may be a round trip."""
    n = len(P)
    P_bar = np.zeros((n + 1, n + 1))
    P_bar[:n, :n], P_bar[n, :n] = P, P[source]
    P_bar[[target, destination]] = 0
    can_reach = np.linalg.matrix_power(np.eye(n + 1) + (P_bar > 0), n + 1)[:, target] > 0
    can_reach[target] = False
    states = np.flatnonzero(can_reach)
    alpha = np.eye(n + 1)[target]
    alpha[states] = np.linalg.solve(np.eye(len(states)) - P_bar[np.ix_(states, states)], P_bar[states, target])
    return P_bar[states] * alpha / alpha[states, None], states


def step3_entropy(P_prime, states):
    """Expected visits times local entropies, from the last state. Returns the visits too."""
    visits = np.linalg.inv(np.eye(len(states)) - P_prime[:, states])[-1]
    return visits @ [entropy(row) for row in P_prime.tolist()], visits


def segment(P, source, target, destination):
    """Its entropy, and the expected visits to each state between its ends. NaN and zeros if it has no path."""
    P_prime, states = step2_condition(P, source, target, destination)
    if len(P) not in states:
        return math.nan, np.zeros(len(P))
    bits, visits = step3_entropy(P_prime, states)
    return bits, np.bincount(states, visits)[: len(P)]


def entropy(probs):
    return -sum(p * math.log2(p) for p in probs if p > 0)


def bridge_paths(P, n_steps, known):
    """Every path of so many steps that is at the known states at the known times, with its probability among them."""
    choices = [[known[time]] if time in known else range(len(P)) for time in range(n_steps + 1)]
    paths = list(itertools.product(*choices))
    states = np.array(paths)
    weights = P[states[:, :-1], states[:, 1:]].prod(axis=1)
    total = weights.sum()
    return {path: weight / total for path, weight in zip(paths, weights.tolist(), strict=True) if weight}


def bridge_entropy(P, n_steps, known):
    paths = bridge_paths(P, n_steps, known)
    return entropy(paths.values()) if paths else math.nan


def seeds(total, fast):
    """The seeds of a randomised test. Those after the first few are marked slow."""
    return [seed if seed < fast else pytest.param(seed, marks=pytest.mark.slow) for seed in range(total)]


def random_transitions(seed):
    """Up to 9 states: irreducible, or with dead ends, separate components and closed classes."""
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 10)
    P = rng.random((n, n)) ** rng.choice([1, 4]) * (rng.random((n, n)) < rng.uniform(0.15, 0.7))
    P[P < 1e-3] = 0
    if seed % 3 == 0:
        P[n // 2 :, : n // 2] = 0
    totals = P.sum(axis=1, keepdims=True)
    return P / np.where(totals > 0, totals, 1) * (1 if seed % 2 else rng.uniform(0.3, 0.99))


def random_walk(P, n_steps, seed):
    rng = np.random.default_rng(seed)
    path = [int(P.sum(axis=1).argmax())]
    while len(path) <= n_steps and P[path[-1]].any():
        path.append(int(rng.choice(np.flatnonzero(P[path[-1]]))))
    return np.array(path)


def dense(chain):
    return chain.probs(*np.indices((chain.n_states,) * 2).reshape(2, -1)).reshape(chain.n_states, -1)
