import json
import shutil
import zipfile
from types import SimpleNamespace

import pandas as pd
import pytest

from ml.contract import Reporter
from ml.traces.importing.zones.importer import import_zones
from ml.traces.importing.zones.parameters import ZoneParameters
from ml.traces.zones import Zones


@pytest.fixture
def save_file(tmp_path):
    """Saves polygons in the format of the name, a zip of a dict of files, or text."""

    def save_file(content, name):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        if isinstance(content, dict):
            with zipfile.ZipFile(path, "w") as archive:
                for inner, value in content.items():
                    archive.writestr(inner, value if isinstance(value, str) else value.read_bytes())
        elif isinstance(content, str):
            path.write_text(content)
        elif path.suffix == ".parquet":
            content.to_parquet(path)
        else:
            content.to_file(path)
        return path

    return save_file


@pytest.fixture
def run_import(tmp_path, save_file):
    def run_import(polygons, table=None, **settings):
        out = tmp_path / "out"
        shutil.rmtree(out, ignore_errors=True)
        file = save_file(polygons, "zones.parquet") if isinstance(polygons, pd.DataFrame) else polygons
        attributes = save_file(table, "table.csv") if isinstance(table, str) else table
        metrics = import_zones(ZoneParameters(**settings), out, Reporter(), file, attributes)
        zones, report = Zones.read(out / "zones"), json.loads((out / "report.json").read_text())
        assert zones.table.is_valid.all() and zones.ids.is_unique
        assert metrics["features_read"] == metrics["zones"] + metrics["features_merged"] + metrics["features_left_out"]
        downloads = {path.stem: pd.read_csv(path, dtype=str, keep_default_na=False) for path in out.glob("*.csv")}
        values = zones.attributes.astype(object).where(pd.notna, None).to_dict("list")
        notes = " ".join(report["notes"])
        return SimpleNamespace(zones=zones, values=values, metrics=metrics, report=report, notes=notes, **downloads)

    return run_import
