import json
from types import SimpleNamespace

import pytest

from ml.contract import Reporter
from ml.forecasting import examining
from ml.forecasting.parameters import TrainPmtParameters
from ml.forecasting.train import train_pmt
from ml.training.devices import one_thread
from tests.ml.forecasting.making import commuters

QUICK = {"slot_minutes": 60, "context": 56, "steps": 4, "batch": 8}


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    def run_entry(entry, parameters, reporter=None, **inputs):
        out = tmp_path_factory.mktemp("out")
        with one_thread():
            metrics = entry(parameters, out, reporter or Reporter(), **inputs)
        report = json.loads((out / "report.json").read_text())
        return SimpleNamespace(out=out, metrics=metrics, report=report, model=out / "model")

    return run_entry


@pytest.fixture(scope="session")
def train(run):
    def train_quickly(dataset=None, model=None, zones=None, **settings):
        parameters = TrainPmtParameters(**QUICK | settings)
        with pytest.MonkeyPatch.context() as patch:
            if parameters.steps <= QUICK["steps"]:  # it has learnt nothing that a long examination could show
                patch.setattr(examining, "REMOVED", (0.5,))
                patch.setattr(examining, "FORECAST_PATHS", 1)
                patch.setattr(examining, "HISTORY_HOURS", (2,))
            return run(train_pmt, parameters, dataset=dataset or commuters(), model=model, zones=zones)

    return train_quickly


@pytest.fixture(scope="session")
def trained(train):
    return train(steps=300)
