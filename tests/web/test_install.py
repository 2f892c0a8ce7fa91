import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.web.product import run, up
from tests.web.samples import checkins_csv
from tests.web.team import Visitor

CHECKOUT = Path(__file__).parents[2]


def wheel(folder):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", folder, CHECKOUT], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    """Of a new environment. The first test brings the dependencies into it."""
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    yield folder / "bin"
    shutil.rmtree(folder)  # gigabytes, which pytest would keep


@pytest.mark.install
@pytest.mark.parametrize("source", [wheel, lambda _: f"git+{CHECKOUT.as_uri()}"], ids=["wheel", "git"])
def test_an_installation_runs_the_main_job_and_shows_it(scripts, source, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    subprocess.run([scripts / "pip", "uninstall", "--quiet", "--yes", "mobilityweb"], check=True)
    subprocess.run([scripts / "pip", "install", "--quiet", "--no-compile", source(tmp_path)], check=True)
    (tmp_path / "town.csv").write_text(checkins_csv())
    home, installed = tmp_path / "home", {"program": [scripts / "mobilityweb"], "cwd": tmp_path}

    with up(home, **installed) as running:
        run(home, "import-traces", "--file", "town.csv", **installed)
        trained = run(home, "train-linker", "--dataset", "town", "--epochs", "1", **installed)
        visitor = Visitor(running.address)
        visitor.get(running.link)
        page = visitor.get(f"/jobs/{trained['id']}/").text
        assert f"{trained['metrics']['acc_at_1']:.1%}" in page
        files = {*re.findall(r'"(/static/[^"#]+)', page), "/static/app/map-worker.js", "/static/admin/css/base.css"}
        assert {visitor.get(file).status_code for file in files} == {200}
