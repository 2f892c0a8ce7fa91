import numpy as np
import pandas as pd
import pytest

from ml.linking.counts import HOUR_PSEUDOCOUNT, MIN_LIKELIHOOD, VISITS_FILE, CountLinker
from tests.ml.linking.datasets import make_traces, make_trajectories


def test_the_count_linker_follows_its_formula():
    # The cafe and the bar share every cell, and the farm shares none with them.
    labelled = [("a", 1, "cafe", 0), ("a", 25, "cafe", 0), ("a", 50, "farm", 900), ("b", 2, "bar", 0)]
    linker = CountLinker.fit(make_trajectories(labelled), pd.Index(["a", "b"]))
    scores = linker.log_scores(make_trajectories([("?", 1, "cafe", 0), ("?", 2, "new", 0)]))

    def hour(count, records):
        return (count + HOUR_PSEUDOCOUNT) / (records + 24 * HOUR_PSEUDOCOUNT)

    cells, floor = (0.10 + 0.20 + 0.15 + 0.10) / 2, MIN_LIKELIHOOD
    a = 3 * ((0.45 + cells) * 2 / 3 + floor) * hour(2 * 0.6 + 0.2, 3) * (cells * 2 / 3 + floor) * hour(0.6 + 2 * 0.2, 3)
    b = 1 * (cells + floor) * hour(0.2, 1) * (cells + floor) * hour(0.6, 1)
    assert scores[0] == pytest.approx(np.log([a, b]))


def test_counts_that_cannot_be_recovered_give_no_reasons(run_training):
    rows = [(name, 24 * day, name, 2 * (day % 2)) for name in "ab" for day in range(10)] + [("a", 1, "c", 2)]
    model = run_training(make_traces(rows), method="counts").model
    stored = pd.read_parquet(model / VISITS_FILE)
    stored.drop(columns="records").to_parquet(model / VISITS_FILE)
    recovered = CountLinker.load(model).visits["records"]
    assert ((recovered == stored["records"]) | (recovered == 0)).all()
    assert 0 < (recovered == 0).sum() < len(stored)
