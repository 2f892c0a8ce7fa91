"""The linkers in the released backup, whose format is 1. test_released_backup.py compares their answers."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from ml.linking.model import LOADERS, Model
from tests.ml.linking.datasets import daily_rows, make_trajectories

BACKUP = Path(__file__).parents[2] / "web" / "released" / "6c64745.tar.xz"


@pytest.mark.slow
def test_every_released_method_loads_and_links(tmp_path):
    with tarfile.open(BACKUP, "r|xz") as backup:
        backup.extractall(tmp_path, filter="data")
    folders = {json.loads(file.read_text())["type"]: file.parent for file in tmp_path.rglob("model.json")}
    methods = folders.keys() & LOADERS.keys()
    assert len(methods) == 13
    for method in methods:
        model = Model.load(folders[method])
        assert (model.settings.method, model.settings.include_filled) == (method, True)
        scores = model.method.linker.log_scores(make_trajectories(daily_rows(a=2)))
        assert np.isfinite(scores[:, : len(model.people)]).all()
