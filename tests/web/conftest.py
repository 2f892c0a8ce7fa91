"""One `mobilityweb up` serves these tests, and this process reads and writes the same database."""

import atexit
import os
import shutil
import tempfile
from types import SimpleNamespace

import django
import pytest

from tests.web import product

# Before Django reads its settings, so that no test can touch a real installation.
for variable in [name for name in os.environ if name in ("DATABASE_URL", "REDIS_URL", "MOBILITYWEB_SECRET_KEY")]:
    del os.environ[variable]
HOME = os.environ["MOBILITYWEB_HOME"] = tempfile.mkdtemp(prefix="mobilityweb-tests-")
os.environ["DJANGO_SETTINGS_MODULE"] = "mobilityweb.settings"
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"  # Playwright keeps an event loop in this thread
atexit.register(shutil.rmtree, HOME, ignore_errors=True)
django.setup()

from mobilityweb.cli.services import services  # noqa: E402
from tests.web.team import Team  # noqa: E402


@pytest.fixture(scope="session")
def site():
    with product.up(HOME, MOBILITYWEB_MAX_UPLOAD_MB="20") as running, services():
        yield running


@pytest.fixture
def team(site):
    return Team(site.address)


@pytest.fixture(scope="session")
def study(site):
    """A project that has one of everything. Tests only read it."""
    team = Team(site.address)
    city = team.finish("simulate-city", people=12, days=35, seed=1)
    made = {link.role: link.asset for link in city.outputs}
    training = team.finish("train-linker", {"dataset": made["checkins"]}, epochs=4)
    model = training.outputs[0].asset
    linking = team.finish("link", {"model": model, "dataset": made["anonymous"]})
    return SimpleNamespace(team=team, city=city, training=training, linking=linking, model=model, **made)
