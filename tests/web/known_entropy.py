"""A town whose entropies can be worked out by hand."""

from functools import cache

import pandas as pd

from tests.ml.entropy.toy_data import make_records

# From a to f by b or c, and on to j by g or h: a bit at each fork. Nobody else passes z.
ROADS = {
    "north": ("ann", "abfgj"),
    "south": ("ann", "acfhj"),
    "<b>mixed & more": ("=1+1", "abfhj"),
    "last": ("bob", "acfgj"),
    "home": ("bob", "zz"),
}
SETTINGS = {"every": 3, "keep_bits": 2, "going_on": 0.9, "fit_on": "everyone"}  # reveals g or h


def town_csv():
    rows = (
        make_records(path, person, name, [600 * number + 10 * step for step in range(len(path))])
        for number, (name, (person, path)) in enumerate(ROADS.items())
    )
    return as_csv(pd.concat(rows))


def as_csv(table):
    headers = {"person": "user_id", "trajectory": "trajectory_id", "instant": "timestamp"}
    return table.rename(columns=headers).to_csv(index=False)


@cache
def entropy_job(team):
    return team.finish("entropy", {"dataset": team.dataset(town_csv())}, **SETTINGS)
