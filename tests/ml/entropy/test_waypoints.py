from functools import cache

import numpy as np
import pytest

from ml.entropy.chain import Chain
from ml.entropy.data import StateSequences
from ml.entropy.order import Order
from ml.entropy.waypoints import residence_by_threshold, waypoint_levels
from tests.ml.entropy import reference
from tests.ml.entropy.toy_data import make_dataset


@pytest.mark.parametrize("seed", reference.seeds(24, fast=8))
def test_a_waypoints_level_gives_the_recursive_split_at_every_threshold(seed):
    P = np.random.default_rng(seed).random((12, 12)) ** 6
    P *= 0.7 / P.sum(axis=1, keepdims=True)
    paths = [np.random.default_rng([seed, each]).permutation(12)[: 3 + 4 * each] for each in range(3)]

    @cache
    def bits(source, *via, destination):
        return reference.step1_trajectory_entropy(P, source, via, destination)

    def split(path, start, end, threshold):
        unconditional = bits(path[start], destination=path[end])
        ratios = {i: bits(path[start], path[i], destination=path[end]) / unconditional for i in range(start + 1, end)}
        if not ratios or ratios[best := max(ratios, key=ratios.get)] <= threshold:
            return []
        return [*split(path, start, best, threshold), best, *split(path, best, end, threshold)]

    sequences = StateSequences(np.concatenate(paths), np.array([len(path) for path in paths]))
    actual = np.split(waypoint_levels(Order(Chain.of(P)), sequences, np.arange(3)), sequences.offsets[1:])
    assert actual[-1].max() > 1
    for path, level in zip(paths, actual, strict=True):
        for threshold in (1, 1.2, 1.5, 2):
            assert np.flatnonzero(level > threshold).tolist() == split(path, 0, len(path) - 1, threshold)


def test_a_detour_from_an_all_but_certain_path_is_a_waypoint(run):
    population = make_dataset("ah", "abcdefgh", "bcxefgh")
    assert run(make_dataset("abcdefgh"), population, going_on=0.01, max_speed=1e6).rows["levels"][0].max() > 1e6


def test_residence_intervals_need_ten_trajectories():
    minutes, levels = np.random.default_rng(0).random(60), np.linspace(3, 1.1, 60)
    assert residence_by_threshold(minutes, levels, np.zeros(60, int)) is None
    rows = residence_by_threshold(minutes, levels, np.maximum(np.arange(60) - 30, 0))["thresholds"]
    assert min(row["waypoints"] for row in rows) >= 40
