"""Records in a row of zones, each named by a letter."""

import geopandas as gpd
import h3
import numpy as np
import pandas as pd

from ml.traces.zones import Cells, Polygons

CELLS = {chr(ord("a") + number): h3.latlng_to_cell(48 + number / 100, 11, 9) for number in range(26)}
START = pd.Timestamp("2024-03-01 08:00", tz="UTC")


def make_records(path, person="p", trajectory=None, minutes=None):
    """A record a minute, unless their times are given. The ids may be lists, with an entry for each record."""
    latitudes, longitudes = np.array([h3.cell_to_latlng(CELLS[letter]) for letter in path]).T
    instants = START + pd.to_timedelta(range(len(path)) if minutes is None else minutes, unit="m")
    ids = {"person": person, "trajectory": trajectory}
    columns = {name: pd.Series(values, range(len(path)), "str") for name, values in ids.items()}
    return pd.DataFrame({**columns, "instant": instants.as_unit("us"), "latitude": latitudes, "longitude": longitudes})


def make_dataset(*paths):
    """A person and a trajectory for each path."""
    numbers, minutes = zip(*((i, minute) for i, path in enumerate(paths) for minute in range(len(path))), strict=True)
    return make_records("".join(paths), [f"p{i}" for i in numbers], [f"t{i}" for i in numbers], minutes)


def random_paths(seed=0, trajectories=40):
    rng = np.random.default_rng(seed)
    walks = (np.cumsum(rng.choice([1, 1, 2, 5], rng.integers(2, 7))) % 6 for _ in range(trajectories))
    return ["".join("abcdef"[state] for state in walk) for walk in walks]


def make_zones(letters):
    shapes = Cells(9).shapes([CELLS[letter] for letter in letters])
    return Polygons(gpd.GeoDataFrame({"zone": shapes.index, "geometry": shapes.to_numpy()}, crs=shapes.crs))
