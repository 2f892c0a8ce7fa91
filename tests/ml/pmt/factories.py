"""Small sequences, networks and data sets."""

import shutil

import h3
import numpy as np
import pandas as pd
import torch

from ml.contract import Reporter
from ml.pmt.baselines import build_model
from ml.pmt.config import ModelConfig
from ml.traces.records import Traces
from ml.traces.slots import SlotClock, SlotObservations, SlotSequences
from ml.traces.zones import Cells, Polygons

DESIGNS = [("pmt", "paper"), ("pmt", "memory"), ("lstm", "memory"), ("deepmove", "memory")]
CELLS = sorted(h3.grid_disk(h3.latlng_to_cell(48.2, 16.37, 8), 3))
TWO_ZONES = Polygons(Cells(8).shapes(CELLS[:2]).rename("geometry").rename_axis("zone").reset_index())
CUTOFF = "2024-05-13"  # of a training on `commuters()`
VOCAB_SIZE = 7
NUM_ZONES = 9  # so two are outside the vocabulary


def sequences_from_text(*rows, first_slot=0, minutes=30):
    """Sequences from text: a letter is a zone, and a dot a missing slot."""
    codes = np.array([-1 if letter == "." else ord(letter) - ord("a") for letter in "".join(rows)])
    people, lengths = pd.Index([f"p{row}" for row in range(len(rows))]), np.array(list(map(len, rows)))
    return SlotSequences(
        people, np.full(len(rows), first_slot), lengths, codes, pd.Index(list("abcdefghi")), SlotClock(minutes)
    )


def random_model(method="pmt", variant="memory", *, bidirectional=False, context_length=24, label_smoothing=0.0):
    """With noise on every weight, since those that start at zero would hide faults."""
    torch.manual_seed(0)
    model = build_model(
        ModelConfig(method, variant, "tiny", VOCAB_SIZE, context_length, 48, bidirectional, label_smoothing)
    ).eval()
    for weights in model.parameters():
        weights.data += 0.1 * torch.randn_like(weights)
    return model


def random_tokens(batch_size, length, seed=0, num_zones=NUM_ZONES):
    return torch.randint(-2, num_zones, (batch_size, length), generator=torch.Generator().manual_seed(seed))


def records(rows, timezone="UTC"):
    """From (person, UTC time, position in CELLS)."""
    people, times, cells = zip(*rows, strict=True)
    latitudes, longitudes = np.array([h3.cell_to_latlng(CELLS[cell]) for cell in cells]).T
    instants = pd.to_datetime(list(times), utc=True).as_unit("us")
    table = {"person": people, "instant": instants, "longitude": longitudes, "latitude": latitudes}
    return Traces(pd.DataFrame(table), timezone)


def observe(traces, zones=None, minutes=30):
    return SlotObservations.read([traces], zones or Cells(8), SlotClock(minutes))


def commuters(people=12, days=9, prefix="p", first_home=0):
    """Each is at one of two workplaces from 9 to 17, and else at home. A fifth of the hours have no record."""
    rng, hours = np.random.default_rng(0), pd.date_range("2024-05-06 00:10", periods=24 * days, freq="h")
    return records(
        (f"{prefix}{person:02}", time, 35 + person % 2 if 9 <= time.hour < 17 else first_home + person)
        for person in range(people)
        for time in hours
        if rng.random() < 0.8
    )


NEW_PEOPLE = commuters(6, prefix="=q", first_home=20)  # their ids would be formulas in a spreadsheet


def only_parts(traces, model, parts):
    people = pd.read_parquet(model / "people.parquet").query("part in @parts")["person"]
    return Traces(traces.records[traces.records["person"].isin(people)])


class RecordingReporter(Reporter):
    """Keeps logs, chart points and checkpoints, and can interrupt the training after a number of checkpoints."""

    class Interrupted(Exception):
        pass

    def __init__(self, folder, checkpoints=None):
        self.folder, self.checkpoints_left, self.points, self.logs = folder, checkpoints, [], []
        folder.mkdir(exist_ok=True)

    def log(self, message):
        self.logs.append(message)

    def metric(self, chart, step, values, unit=""):
        self.points.append((chart, step, values))

    def checkpoint(self, file):
        shutil.move(file, self.folder / file.name)
        if self.checkpoints_left is not None:
            self.checkpoints_left -= 1
            if not self.checkpoints_left:
                raise self.Interrupted

    def last_checkpoint(self, name):
        return self.folder / name if (self.folder / name).exists() else None
