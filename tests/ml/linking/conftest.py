import json
from collections import defaultdict

import pandas as pd
import pytest

from ml.contract import Reporter
from ml.linking.link import link
from ml.linking.parameters import LinkParameters, TrainLinkerParameters
from ml.linking.train import train_linker
from ml.simulation.city import simulate
from ml.simulation.parameters import CityParameters
from ml.traces.records import Traces
from ml.traces.trajectories import cut_records
from tests.ml.linking.short_training import short_training


class JobRun(Reporter):
    """One call of an entry point: what it reported, and what it wrote."""

    def __init__(self, entry, parameters, out, **inputs):
        self.out, self.model = out, out / "model"
        self.progress_shares, self.charts, self.devices = [], defaultdict(list), []
        self.metrics = entry(parameters, out, self, **inputs)
        self.report = json.loads((out / "report.json").read_text())
        self.notes = " ".join(self.report["notes"])
        self.table = pd.read_parquet(out / "tables" / "trajectories.parquet")
        ids = dict.fromkeys(["user_id", "predicted_user_id", "counts_user_id"], str)
        self.people = pd.read_csv(out / "people.csv", dtype=ids).set_index("user_id")

    def progress(self, share, stage):
        self.progress_shares.append(share)

    def metric(self, chart, step, values):
        self.charts[chart].append(values)

    def device(self, name):
        self.devices.append(name)

    @property
    def predictions(self):
        return self.table[["candidates", "probabilities", "counts_candidate", "counts_probability"]].to_json(
            orient="values", double_precision=15
        )


@pytest.fixture(scope="session")
def city():
    return simulate(CityParameters(people=12, days=28))


@pytest.fixture(scope="session")
def presplit(city):
    """The city's check-ins with trajectory ids and a split, as a published benchmark has them."""
    records = cut_records(city.checkins)
    late = records.groupby("number")["instant"].transform("min") > records["instant"].quantile(0.8)
    records = records.assign(trajectory=records["number"].astype(str), split=late.map({True: "test", False: "train"}))
    return Traces(records, city.checkins.timezone)


@pytest.fixture(scope="session")
def run_training(tmp_path_factory):
    """By the paper's protocol, which runs the most code, unless the settings say otherwise."""

    def run(dataset, *, learns=False, tsne_points=0, **settings):
        paper = {"method": "stulig", "transductive": True, "control_share": 0}
        parameters = TrainLinkerParameters(**paper | {"epochs": 1} | settings)
        with short_training(learns=learns, small=True, tsne_points=tsne_points):
            return JobRun(train_linker, parameters, tmp_path_factory.mktemp("train"), dataset=dataset)

    return run


@pytest.fixture(scope="session")
def run_link(tmp_path_factory):
    def run(model, dataset, **settings):
        with short_training(learns=False):
            return JobRun(
                link, LinkParameters(**settings), tmp_path_factory.mktemp("link"), model=model, dataset=dataset
            )

    return run


@pytest.fixture(scope="session")
def stulig_run(run_training, presplit):
    return run_training(presplit, split="given", epochs=5, learns=True, tsne_points=2000)
