"""Mobility models of format 1. test_released_backup.py also opens those that a release really saved."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from ml.forecasting.model import MobilityModel
from tests.ml.pmt.factories import CUTOFF, NEW_PEOPLE

CPU = torch.device("cpu")
CONFIG_FIELDS = ["method", "variant", "size", "zones", "context", "slots_a_day", "two_way", "smoothing"]


def linear_keys(prefix, *layers):
    return [f"{prefix}.{layer}.{name}" for layer in layers for name in ("weight", "bias")]


def format_1_keys(network):
    """In the order of the state dict."""
    keys = ["zones", "tokens", "popularity"]
    if network.config.method == "pmt":
        for block in ("body.blocks.0", "body.blocks.1"):
            keys += linear_keys(block, "project", "merge", "widen", "narrow", "attention_norm", "output_norm")
    else:
        keys += [f"body.cells.{name}" for name in network.backbone.rnn.state_dict()]
        keys += linear_keys("body", *["history.0"] * (network.config.method == "deepmove"), "output.0", "output.1")
    return keys + linear_keys("memory", "notice", "key", "query", "gate.0", "gate.2") * network.config.is_memory_variant


def copy_as_format_1(source, folder):
    model, stored = MobilityModel.load(source, CPU), json.loads((source / "model.json").read_text())
    shutil.copytree(source, folder)
    for name, network in {"predictor": model.predictor, "imputer": model.imputer}.items():
        weights = dict(zip(format_1_keys(network), network.state_dict().values(), strict=True))
        save_file(weights, folder / f"{name}.safetensors")
    stored["shape"] = dict(zip(CONFIG_FIELDS, stored.pop("config").values(), strict=True))
    stored["settings"] |= {"removed_setting": 1, "dropout": 5}  # which today's parameters would refuse
    (folder / "model.json").write_text(json.dumps(stored | {"format": 1}))
    return folder


@pytest.mark.parametrize(
    "design",
    [
        ("pmt", "memory"),
        pytest.param(("pmt", "paper"), marks=pytest.mark.slow),
        pytest.param(("lstm", "memory"), marks=pytest.mark.slow),
        pytest.param(("deepmove", "memory"), marks=pytest.mark.slow),
    ],
    ids="-".join,
)
@pytest.mark.slow
def test_a_model_of_format_1_loads_forecasts_the_same_and_fine_tunes(train, train_once, run_forecast, tmp_path, design):
    current = train_once(*design).model
    old = copy_as_format_1(current, tmp_path / "old")
    expected, loaded = MobilityModel.load(current, CPU), MobilityModel.load(old, CPU)
    assert loaded.card.config == expected.card.config
    torch.testing.assert_close(loaded.predictor.state_dict(), expected.predictor.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(loaded.imputer.state_dict(), expected.imputer.state_dict(), rtol=0, atol=0)

    forecasts = [
        run_forecast(NEW_PEOPLE, model, start=CUTOFF, hours=2).out / "forecast.csv" for model in (old, current)
    ]
    assert forecasts[0].read_text() == forecasts[1].read_text()

    tuned = train(model=old, steps=1, learning_rate=1e-9).model
    assert json.loads((tuned / "model.json").read_text())["format"] == 2
    torch.testing.assert_close(load_file(tuned / "predictor.safetensors"), expected.predictor.state_dict())
