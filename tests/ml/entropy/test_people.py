import itertools
import math

import numpy as np
import pandas as pd
import pytest

from ml.entropy.people import person_measures, predictability, sequence_entropy, unicity


@pytest.mark.parametrize("seed", range(10))
def test_sequence_entropy_is_the_lempel_ziv_estimate(seed):
    visits = np.random.default_rng(seed).integers(2 + seed % 3, size=150) if seed else np.arange(150) % 3
    text = "".join(map(str, visits))
    new = [next((n for n in range(1, 151 - i) if text[i : i + n] not in text[:i]), 151 - i) for i in range(150)]
    assert sequence_entropy(visits) == pytest.approx(math.log2(150) / np.mean(new))


def test_predictability_solves_fanos_equation():
    bits = -0.9 * math.log2(0.9) - 0.1 * math.log2(0.1) + 0.1 * math.log2(49)
    actual = predictability(np.array([bits, 3, 0, 0, np.nan]), np.array([50, 8, 8, 1, 8]))
    assert actual == pytest.approx([0.9, 1 / 8, 1, 1, np.nan], abs=1e-6, nan_ok=True)


def test_alternating_between_two_zones_is_fully_predictable():
    table = person_measures(pd.DataFrame({"person": "a", "state": np.arange(20) % 2, "hour": 0}), seed=0)
    assert table.loc["a", ["sequence_bits", "predictability"]].tolist() == [0, 1]


def test_unicity_agrees_with_enumeration():
    rng = np.random.default_rng(0)
    people = [set(rng.choice(9, size, replace=False)) for size in (2, 4, 5, 6, 6, 7)]
    person_index, points = np.array([(person, point) for person, own in enumerate(people) for point in own] * 2).T
    actual = np.mean([unicity(person_index, points, seed) for seed in range(20)], axis=0)
    for known, (person, own) in itertools.product(range(1, 5), enumerate(people)):
        alone = [sum(other >= set(choice) for other in people) == 1 for choice in itertools.combinations(own, known)]
        assert actual[known - 1, person] == pytest.approx(np.mean(alone) if alone else np.nan, abs=0.03, nan_ok=True)


def test_a_long_stay_is_one_visit_but_a_point_for_each_hour():
    observations = {"person": [*"aaaaaa", "b"], "state": [0, 0, 0, 1, 0, 2, 0], "hour": [1, 2, 3, 4, 5, 6, 2]}
    table = person_measures(pd.DataFrame(observations), seed=0)
    assert table.loc["a", ["visits", "zones", "visit_bits"]].tolist() == [4, 3, 1.5]
    assert table["singled_out_1"].tolist() == pytest.approx([5 / 6, 0], abs=0.08)
    assert table[["sequence_bits", "predictability"]].isna().all(axis=None)
