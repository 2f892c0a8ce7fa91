"""The parts that reason about places: the count linker, the shortlist and venue vectors."""

import numpy as np
import pandas as pd
import pytest
import torch

from ml.linking.cbow import venue_vectors
from ml.linking.counts import FLOOR, HOUR_SMOOTHING, CountLinker
from ml.linking.parameters import TrainLinkerParameters
from ml.linking.shortlist import Regions, describe_shortlists
from ml.traces.trajectories import cut_trajectories
from ml.training.devices import one_thread

PEOPLE = pd.Index(["a", "b", "c"])


@pytest.fixture
def trajectories(visits):
    return lambda rows: cut_trajectories(visits(rows), TrainLinkerParameters(), keep_split=False)


def test_the_count_linker_follows_its_formula(trajectories):
    # The cafe and the bar share every cell, and the farm shares none with them.
    known = [("a", 1, "cafe", 0), ("a", 25, "cafe", 0), ("a", 50, "farm", 900), ("b", 2, "bar", 0)]
    linker = CountLinker.fit(trajectories(known), PEOPLE[:2])
    scores = linker.log_scores(trajectories([("?", 1, "cafe", 0), ("?", 2, "new", 0)]))

    def hour(there, records):
        return (there + HOUR_SMOOTHING) / (records + 24 * HOUR_SMOOTHING)

    cells = (0.10 + 0.20 + 0.15 + 0.10) / 2
    a = 3 * ((0.45 + cells) * 2 / 3 + FLOOR) * hour(2 * 0.6 + 0.2, 3) * (cells * 2 / 3 + FLOOR) * hour(0.6 + 2 * 0.2, 3)
    b = 1 * (cells + FLOOR) * hour(0.2, 1) * (cells + FLOOR) * hour(0.6, 1)
    assert scores[0] == pytest.approx(np.log([a, b]))


def test_the_shortlist_holds_people_with_a_region_nearby(trajectories):
    known = trajectories([("a", 0, "", 0), ("a", 24, "", 0.1), ("a", 48, "", 500), ("b", 0, "", 3), ("c", 0, "", 900)])
    regions = Regions(known, known.labels(PEOPLE), 3, radius=200)
    assert sorted(regions.visits[regions.person == 0]) == [1, 2]

    asked = trajectories([("a", 0, "", 0), ("b", 24, "", 3), ("c", 48, "", 510), ("c", 72, "", 2000)])
    shortlists = regions.shortlists(asked, 2)
    assert shortlists.tolist() == [[0, 1], [1, 0], [0, -1], [-1, -1]]
    assert describe_shortlists(shortlists, asked.labels(PEOPLE)) == {
        "recall": 0.5,
        "mean_size": 1.25,
        "empty_share": 0.25,
    }


@one_thread()
def test_venues_visited_together_get_like_vectors():
    torch.manual_seed(0)
    owner = np.repeat(np.arange(2000), 3)
    venue = np.random.default_rng(0).integers(0, 5, 6000) + 5 * (owner % 2)
    vectors = torch.nn.functional.normalize(venue_vectors(venue, owner, 10, 16, lambda share: None))
    likeness = vectors @ vectors.T
    assert likeness[:5, :5].min() > likeness[:5, 5:].max()


@one_thread()
def test_context_does_not_cross_from_one_trajectory_to_the_next():
    vectors = venue_vectors(np.array([0, 1, 2]), np.array([0, 0, 1]), 3, 4, lambda share: None)
    assert vectors.any(dim=1).tolist() == [True, True, False]
