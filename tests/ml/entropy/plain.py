"""Slow and obvious ways to the same figures."""

import itertools
import math

import numpy as np


def random_steps(seed):
    """Up to 9 states: irreducible, or with dead ends, islands and classes that are never left."""
    random = np.random.default_rng(seed)
    size = random.integers(2, 10)
    steps = random.random((size, size)) ** random.choice([1, 4]) * (
        random.random((size, size)) < random.uniform(0.15, 0.7)
    )
    steps[steps < 1e-3] = 0
    if seed % 3 == 0:
        steps[size // 2 :, : size // 2] = 0
    totals = steps.sum(axis=1, keepdims=True)
    return steps / np.where(totals > 0, totals, 1) * (1 if seed % 2 else random.uniform(0.3, 0.99))


def three_steps(steps, source, via, destination):
    """The slides' method. NaN if there is no such path."""
    places = [source, *via, destination]
    return sum(segment(steps, start, end, destination)[0] for start, end in itertools.pairwise(places))


def segment(steps, source, target, destination):
    """Its bits, and the expected visits between its ends. It starts from a copy of the source."""
    size = len(steps)
    absorbing = np.zeros((size + 1, size + 1))
    absorbing[:size, :size], absorbing[size, :size] = steps, steps[source]
    absorbing[[target, destination]] = 0
    reaches = np.linalg.matrix_power(np.eye(size + 1) + (absorbing > 0), size + 1)[:, target] > 0
    if not reaches[size]:
        return math.nan, None
    reaches[target] = False
    inner = np.flatnonzero(reaches)
    chance = np.eye(size + 1)[target]
    chance[inner] = np.linalg.solve(np.eye(len(inner)) - absorbing[np.ix_(inner, inner)], absorbing[inner, target])
    conditioned = absorbing[inner] * chance / chance[inner, None]
    visits = np.linalg.inv(np.eye(len(inner)) - conditioned[:, inner])[-1]
    return visits @ [bits(row) for row in conditioned], np.bincount(inner, visits)[:size]


def bits(chances):
    return -sum(chance * math.log2(chance) for chance in chances if chance > 0)


def paths_of(steps, length, known):
    """Every path of so many steps that is at the known states at the known times, with its chance among them."""
    choices = [[known[time]] if time in known else range(len(steps)) for time in range(length + 1)]
    weights = {
        path: math.prod(steps[step] for step in itertools.pairwise(path)) for path in itertools.product(*choices)
    }
    total = sum(weights.values())
    return {path: weight / total for path, weight in weights.items() if weight}


def enumerated(steps, length, known):
    paths = paths_of(steps, length, known)
    return bits(paths.values()) if paths else math.nan


def walk(steps, length, seed):
    random = np.random.default_rng(seed)
    path = [int(steps.sum(axis=1).argmax())]
    while len(path) <= length and steps[path[-1]].any():
        path.append(int(random.choice(np.flatnonzero(steps[path[-1]]))))
    return np.array(path)


def dense(chain):
    return chain.probs(*np.indices((chain.states,) * 2).reshape(2, -1)).reshape(chain.states, -1)
