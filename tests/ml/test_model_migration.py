"""Every model of the first release, which is in format 1, loads and can be saved in the current format."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from ml.forecasting.model import MobilityModel
from ml.linking.model import Model
from ml.model_files import FORMAT, MODEL_FILE, read_json, read_weights
from ml.synthesis.classical import ClassicalModel
from ml.synthesis.private.model import PrivateModel

BACKUP = Path(__file__).parents[1] / "web" / "released" / "6c64745.tar.xz"
TULERS = ["tuler", "tuler-gru", "tuler-lstm-s", "tuler-gru-s", "bi-tuler", "htuler-l", "htuler-g", "htuler-b"]
LOAD = {
    **dict.fromkeys(["counts", "best", "stulig", "stul", "tulvae", *TULERS], Model.load),
    **dict.fromkeys(["pmt", "lstm", "deepmove"], partial(MobilityModel.load, device=torch.device("cpu"))),
    **dict.fromkeys(["markov", "hmm", "epr"], ClassicalModel.load),
    "private": PrivateModel.load,
}


@pytest.fixture(scope="module")
def released_models(tmp_path_factory):
    """The backup's model folders, by type."""
    shutil.unpack_archive(BACKUP, root := tmp_path_factory.mktemp("released"))
    folders = {}
    for file in sorted(root.rglob(MODEL_FILE)):
        stored = json.loads(file.read_text())
        assert stored["format"] == 1
        folders.setdefault(stored["type"], []).append(file.parent)
    assert folders.keys() == LOAD.keys()
    return folders


def assert_keeps_fields(new, old, where):
    if isinstance(old, dict):
        for key in old.keys() - {"format"}:
            assert_keeps_fields(new[key], old[key], f"{where}: {key}")
    else:
        assert new == old, where


def assert_keeps_content(new, old):
    """New fields and columns are allowed, since a loader gives a default to those that a release did not save."""
    match new.suffix:
        case ".json":
            assert_keeps_fields(read_json(new), read_json(old), new.name)
        case ".safetensors":
            np.testing.assert_equal(read_weights(new, "numpy"), read_weights(old, "numpy"), new.name)
        case _:
            expected = pd.read_parquet(old)
            pd.testing.assert_frame_equal(pd.read_parquet(new)[expected.columns], expected, obj=new.name)


@pytest.mark.parametrize("model_type", LOAD)
def test_a_released_model_is_the_same_after_saving_and_loading(released_models, tmp_path, model_type):
    for released in released_models[model_type]:
        first, second = (tmp_path / released.name / name for name in ("first", "second"))
        LOAD[model_type](released).save(first)
        LOAD[model_type](first).save(second)

        assert json.loads((first / MODEL_FILE).read_text())["format"] == FORMAT
        assert {file.name for file in released.glob("*.safetensors")} <= {file.name for file in first.iterdir()}
        for file in first.iterdir():
            assert_keeps_content(second / file.name, file)
            if (released / file.name).exists():  # later versions save more files
                assert_keeps_content(file, released / file.name)


def split_off_people(file):
    """The ids in a table's column `person`, and all the rest of the file as text."""
    if file.suffix != ".parquet":
        return set(), file.read_bytes().decode(errors="ignore")
    table = pd.read_parquet(file)
    ids = {id for id in table.pop("person") if isinstance(id, str)} if "person" in table else set()
    return ids, table.select_dtypes(exclude=["number", "datetimetz"]).to_csv()


@pytest.mark.parametrize("model_type", [name for name in LOAD if name != "private"])
@pytest.mark.slow
def test_either_format_has_ids_only_where_an_erasure_replaces_them(released_models, tmp_path, model_type):
    released = released_models[model_type][0]
    LOAD[model_type](released).save(tmp_path)
    for folder in (released, tmp_path):
        ids, texts = zip(*map(split_off_people, folder.iterdir()), strict=True)
        people = set().union(*ids)
        assert people
        assert not [person for person in people if any(person in text for text in texts)]
