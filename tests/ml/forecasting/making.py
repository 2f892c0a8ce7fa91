"""Small sequences, networks and data sets."""

import shutil

import h3
import numpy as np
import pandas as pd
import torch

from ml.contract import Reporter
from ml.forecasting.network import Network
from ml.forecasting.sequences import Sequences
from ml.forecasting.shapes import Shape
from ml.traces.clock import Clock
from ml.traces.records import Traces

DESIGNS = [("pmt", "paper"), ("pmt", "memory"), ("lstm", "memory"), ("deepmove", "memory")]
CELLS = sorted(h3.grid_disk(h3.latlng_to_cell(48.2, 16.37, 8), 3))
CUTOFF = "2024-05-13"  # of a training on `commuters()`
VOCABULARY = 7
ZONES = 9  # so two are outside the vocabulary


def written(*rows, first=0, minutes=30):
    """Sequences from text: a letter is a zone, and a dot a missing slot."""
    codes = np.array([-1 if letter == "." else ord(letter) - ord("a") for letter in "".join(rows)])
    people, lengths = pd.Index([f"p{row}" for row in range(len(rows))]), np.array(list(map(len, rows)))
    return Sequences(people, np.full(len(rows), first), lengths, codes, pd.Index(list("abcdefghi")), Clock(minutes))


def shaken(method="pmt", variant="memory", *, two_way=False, context=24, smoothing=0.0):
    """A network in which every weight matters, which those that start at zero would not."""
    torch.manual_seed(0)
    network = Network(Shape(method, variant, "tiny", VOCABULARY, context, 48, two_way, smoothing)).eval()
    for weights in network.parameters():
        weights.data += 0.1 * torch.randn_like(weights)
    return network


def random_codes(windows, columns, seed=0, zones=ZONES):
    return torch.randint(-2, zones, (windows, columns), generator=torch.Generator().manual_seed(seed))


def records(rows, timezone="UTC"):
    """From (person, UTC time, position in CELLS)."""
    people, times, cells = zip(*rows, strict=True)
    latitudes, longitudes = np.array([h3.cell_to_latlng(CELLS[cell]) for cell in cells]).T
    instants = pd.to_datetime(list(times), utc=True).as_unit("us")
    table = {"person": people, "instant": instants, "longitude": longitudes, "latitude": latitudes}
    return Traces(pd.DataFrame(table), timezone)


def commuters(people=12, days=9, prefix="p", first_home=0):
    """Each is at one of two works from 9 to 17, and else at their own home. A fifth of the hours have no record."""
    random, hours = np.random.default_rng(0), pd.date_range("2024-05-06 00:10", periods=24 * days, freq="h")
    return records(
        (f"{prefix}{person:02}", time, 35 + person % 2 if 9 <= time.hour < 17 else first_home + person)
        for person in range(people)
        for time in hours
        if random.random() < 0.8
    )


class Keeper(Reporter):
    """Keeps checkpoints and chart points, and can be cut off after a number of checkpoints."""

    class CutOff(Exception):
        pass

    def __init__(self, folder, checkpoints=None):
        self.folder, self.left, self.points = folder, checkpoints, []
        folder.mkdir(exist_ok=True)

    def metric(self, chart, step, values, unit=""):
        self.points.append((chart, step, values))

    def checkpoint(self, file):
        shutil.move(file, self.folder / file.name)
        if self.left is not None:
            self.left -= 1
            if not self.left:
                raise self.CutOff

    def last_checkpoint(self, name):
        return self.folder / name if (self.folder / name).exists() else None
