import json
from functools import cache
from types import SimpleNamespace

import pytest

from ml.contract import Reporter
from ml.evaluation.compare.job import compare
from ml.evaluation.parameters import CompareParameters
from ml.forecasting.parameters import TrainPmtParameters
from ml.forecasting.train import train_pmt
from ml.linking.parameters import METHOD_LABELS, TrainLinkerParameters
from ml.linking.train import train_linker
from ml.simulation.city import simulate
from ml.simulation.parameters import CityParameters
from ml.synthesis.generate import generate
from ml.synthesis.parameters import GenerateParameters, TrainGeneratorParameters
from ml.synthesis.train import train_generator
from ml.traces.provenance import Provenance
from ml.traces.records import Traces
from ml.training.devices import one_thread
from tests.ml.linking.short_training import short_training
from tests.ml.pmt.factories import commuters


@pytest.fixture(scope="session")
def checkins():
    return simulate(CityParameters(people=30, days=60)).checkins


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    def run_entry(entry, parameters, **inputs):
        out = tmp_path_factory.mktemp("out")
        with one_thread():
            metrics = entry(parameters, out, Reporter(), **inputs)
        return SimpleNamespace(out=out, metrics=metrics, report=json.loads((out / "report.json").read_text()))

    return run_entry


@pytest.fixture(scope="session")
def model(run, checkins):
    @cache
    def trained(method):
        if method in ("pmt", "lstm"):
            steps = 200 if method == "pmt" else 2
            settings = TrainPmtParameters(method=method, slot_minutes=60, context=56, steps=steps, batch=8)
            return run(train_pmt, settings, dataset=commuters()).out / "model"
        if method in METHOD_LABELS:
            settings = TrainLinkerParameters(method=method, epochs=6 if method == "stulig" else 1, control_share=0)
            with short_training(learns=method == "stulig"):
                return run(train_linker, settings, dataset=checkins).out / "model"
        return run(train_generator, TrainGeneratorParameters(method=method, states=4), dataset=checkins).out / "model"

    return trained


@pytest.fixture(scope="session")
def generated(run, model):
    def sample(method, dataset=None, **settings):
        made = run(generate, GenerateParameters(**settings), model=model(method), dataset=dataset)
        made.folder = made.out / "dataset"
        made.dataset, made.provenance = Traces.read(made.folder), Provenance.read(made.folder)
        made.records = made.dataset.records
        return made

    return sample


@pytest.fixture(scope="session")
def private_copy(run):
    def release(real, **settings):
        """The folders of a private model of a simulated city, and of its sample."""
        points, days = real.records[["longitude", "latitude"]], real.local_times().dt.date
        area = ",".join(map(str, [*points.min(), *points.max()]))
        bounds = {"area": area, "first_day": days.min(), "last_day": days.max()}
        training = TrainGeneratorParameters(method="private", **bounds, **settings)
        model = run(train_generator, training, dataset=real).out / "model"
        return model, run(generate, GenerateParameters(), model=model).out / "dataset"

    return release


@pytest.fixture(scope="session")
def compared(run):
    def score(real, synthetic, is_training_data=False, **settings):
        inputs = {"real": real, "synthetic": synthetic, "is_training_data": is_training_data}
        made = run(compare, CompareParameters(**settings), **inputs)
        made.grades = {row["name"]: row["grade"] for row in made.report["scores"]}
        return made

    return score
