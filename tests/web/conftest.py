"""One `mobilityweb up` serves these tests, and this process reads and writes the same database."""

import atexit
import os
import shutil
import tempfile
from types import SimpleNamespace

import django
import pytest
from django.db import connection
from playwright.sync_api import expect, sync_playwright

from tests.web import product, servers
from tests.web.inspecting import STREET_MAP_STYLE, watched

# Before Django reads its settings, so that no test can touch a real installation.
for variable in [name for name in os.environ if name.startswith(("DATABASE_URL", "REDIS_URL", "MOBILITYWEB_", "AWS_"))]:
    if variable not in ("MOBILITYWEB_BENCH_DATA", "MOBILITYWEB_PROGRAMS"):
        del os.environ[variable]
# A client with no keys must find none: not in this account's files, nor at a cloud's metadata address.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)
HOME = os.environ["MOBILITYWEB_HOME"] = tempfile.mkdtemp(prefix="mobilityweb-tests-")
os.environ["DJANGO_SETTINGS_MODULE"] = "mobilityweb.settings"
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"  # Playwright keeps an event loop in this thread
atexit.register(shutil.rmtree, HOME, ignore_errors=True)
django.setup()

from apps.accounts.owner import sign_in_path  # noqa: E402
from mobilityweb.cli.services import services  # noqa: E402
from tests.web.team import Team  # noqa: E402

expect.set_options(timeout=product.PATIENCE * 1000)


@pytest.fixture(scope="session")
def site():
    variables = {"MOBILITYWEB_MAX_UPLOAD_MB": "20", "MOBILITYWEB_STREET_MAP_STYLE": STREET_MAP_STYLE}
    with product.up(HOME, **variables) as running, services():
        yield running


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    return servers.make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def team(site):
    return Team(site.address)


@pytest.fixture(scope="session")
def study(site):
    """A project that has one of everything. Tests only read it."""
    team = Team(site.address)
    city = team.finish("simulate-city", people=12, days=35, seed=1)
    made = {link.role: link.asset for link in city.outputs}
    training = team.finish("train-linker", {"dataset": made["checkins"]}, method="stulig", control_share=0, epochs=4)
    model = training.outputs[0].asset
    linking = team.finish("link", {"model": model, "dataset": made["anonymous"]})
    return SimpleNamespace(team=team, city=city, training=training, linking=linking, model=model, **made)


@pytest.fixture(scope="session")
def mobility(site):
    """A project with a tiny mobility model of the simulated phones. Tests may run more jobs in it."""
    team = Team(site.address)
    made = {link.role: link.asset for link in team.finish("simulate-city", people=30, days=21, seed=1).outputs}
    inputs = {"dataset": made["phones"], "zones": made["neighbourhoods"]}
    training = team.finish("train-pmt", inputs, size="tiny", steps=60, context=112, min_occupancy=0.3)
    return SimpleNamespace(team=team, training=training, model=training.outputs[0].asset, **made)


@pytest.fixture
def browser():
    """One for each test, since Playwright keeps an event loop in this thread, under which no job can be announced."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("chromium-browser"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],  # no page can reach another host
        )
        # Django keeps another connection while an event loop runs. It would outlive a test's restart of the database.
        connection.close()


@pytest.fixture
def visit(browser, site):
    """Opens a page as a team's owner."""
    with watched(browser, site.address) as (context, faults):

        def open_page(team, url):
            team.owner.refresh_from_db()
            page = context.new_page()
            # Not followed, since the first page would only be left again.
            context.request.get(sign_in_path(team.owner), max_redirects=0)
            page.goto(url)
            return page

        open_page.faults = faults
        yield open_page
