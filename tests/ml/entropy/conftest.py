import json
from types import SimpleNamespace
from uuid import uuid4

import pandas as pd
import pytest

from ml.contract import Reporter
from ml.entropy.config import EntropyParameters
from ml.entropy.fit import StoredChains
from ml.entropy.job import entropy
from ml.traces.records import Traces
from tests.ml.entropy.toy_data import CELLS

LETTERS = {cell: letter for letter, cell in CELLS.items()}


@pytest.fixture
def run(tmp_path):
    """Runs the job on tables of records, and reads its output back."""

    def run(dataset, population=None, checkins=None, zones=None, **settings):
        out, inputs = tmp_path / uuid4().hex, {}
        out.mkdir()
        for name, given in {"dataset": dataset, "population": population, "checkins": checkins, "zones": zones}.items():
            if given is not None:
                inputs[name] = tmp_path / uuid4().hex
                (given if name == "zones" else Traces(given)).write(inputs[name])
        metrics = entropy(EntropyParameters(**settings), out, Reporter(), **inputs)
        with (out / "chain.npz").open("rb") as file:
            chains = StoredChains.load(file)
        rows = pd.read_parquet(out / "tables/trajectories.parquet")
        return SimpleNamespace(
            out=out,
            metrics=metrics,
            chains=chains,
            rows=rows,
            paths=["".join(LETTERS.get(zone, "?") for zone in chains.zones[states]) for states in rows["states"]],
            table=pd.read_csv(out / "trajectories.csv", index_col=0, dtype={"pin": str, "withhold": str}),
            report=json.loads((out / "report.json").read_text()),
        )

    return run
