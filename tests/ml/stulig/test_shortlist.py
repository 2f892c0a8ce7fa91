import pandas as pd

from ml.stulig.shortlist import RegionIndex, evaluate_shortlists
from tests.ml.linking.datasets import make_trajectories

PEOPLE = pd.Index(["a", "b", "c"])


def test_the_shortlist_holds_people_with_a_region_nearby():
    labelled = make_trajectories(
        [("a", 0, "", 0), ("a", 24, "", 0.1), ("a", 48, "", 500), ("b", 0, "", 3), ("c", 0, "", 900)]
    )
    regions = RegionIndex(labelled, labelled.labels(PEOPLE), 3, radius=200)
    assert sorted(regions.visits[regions.person == 0]) == [1, 2]

    queries = make_trajectories([("a", 0, "", 0), ("b", 24, "", 3), ("c", 48, "", 510), ("c", 72, "", 2000)])
    shortlists = regions.shortlists(queries, 2)
    assert shortlists.tolist() == [[0, 1], [1, 0], [0, -1], [-1, -1]]
    assert evaluate_shortlists(shortlists, queries.labels(PEOPLE)) == {
        "recall": 0.5,
        "mean_size": 1.25,
        "empty_share": 0.25,
    }
