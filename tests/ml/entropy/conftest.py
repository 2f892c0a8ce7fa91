import json
from types import SimpleNamespace
from uuid import uuid4

import numpy as np
import pandas as pd
import pytest

from ml.contract import Reporter
from ml.entropy.config import EntropyParameters
from ml.entropy.data import ZoneVocabulary, load_dataset
from ml.entropy.fit import StoredChains
from ml.entropy.job import entropy
from ml.progress import silent
from ml.traces.records import Traces
from ml.traces.zones import Cells
from tests.ml.entropy.toy_data import CELLS

LETTERS = {cell: letter for letter, cell in CELLS.items()}


def as_letters(zone_ids):
    return "".join(LETTERS.get(zone, "?") for zone in zone_ids)


@pytest.fixture
def write(tmp_path):
    def write(records):
        Traces(records).write(folder := tmp_path / uuid4().hex)
        return folder

    return write


@pytest.fixture
def load(write):
    """Only the job's first stage, which cleans the records and cuts them into trajectories."""

    def load(records, zones=None, **settings):
        vocabulary, parameters = ZoneVocabulary(zones or Cells(9)), EntropyParameters(**settings)
        dataset, cleaning = load_dataset(write(records), vocabulary, parameters, silent)
        sequences = np.split(dataset.sequences.states, dataset.sequences.offsets[1:])
        paths = [as_letters(vocabulary.ids[states]) for states in sequences]
        return SimpleNamespace(dataset=dataset, cleaning=cleaning, vocabulary=vocabulary, paths=paths)

    return load


@pytest.fixture
def run(tmp_path, write):
    """Runs the job on tables of records, and reads its output back."""

    def run(dataset, population=None, checkins=None, zones=None, **settings):
        tables = {"dataset": dataset, "population": population, "checkins": checkins}
        inputs = {name: write(records) for name, records in tables.items() if records is not None}
        if zones:
            zones.write(inputs.setdefault("zones", tmp_path / uuid4().hex))
        (out := tmp_path / uuid4().hex).mkdir()
        metrics = entropy(EntropyParameters(**settings), out, Reporter(), **inputs)
        with (out / "chain.npz").open("rb") as file:
            chains = StoredChains.load(file)
        rows = pd.read_parquet(out / "tables/trajectories.parquet")
        return SimpleNamespace(
            out=out,
            metrics=metrics,
            chains=chains,
            rows=rows,
            paths=[as_letters(chains.zones[states]) for states in rows["states"]],
            table=pd.read_csv(out / "trajectories.csv", index_col=0, dtype={"pin": str, "withhold": str}),
            report=json.loads((out / "report.json").read_text()),
        )

    return run
