"""Every test has real PostGIS and Redis, and the fixtures that it names decide what else.

    team, *_project   Django's test client, and jobs that run in this process (worker.py)
    visit             also Chromium, on a real `mobilityweb up`; its workers run the jobs that pages start
    site              everything through that `up`: pages over HTTP, and jobs in Celery's workers

A test that uses `up` or Chromium is marked slow by that. Mark one by hand if it runs a long chain of jobs.
"""

import asyncio
import atexit
import os
import shutil
import tempfile
from contextlib import nullcontext
from types import SimpleNamespace

import django
import pytest
from django.db import connection
from playwright.sync_api import expect, sync_playwright

from tests.web import product, servers
from tests.web.browser import CHROMIUM_FLAGS, STREET_MAP_STYLE, strict_context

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
from apps.jobs import executor, forkserver  # noqa: E402
from mobilityweb.cli.services import services  # noqa: E402
from tests.web import worker  # noqa: E402
from tests.web.factories import outputs_by_role  # noqa: E402
from tests.web.team import Team  # noqa: E402

expect.set_options(timeout=product.TIMEOUT * 1000)


def pytest_itemcollected(item):
    if {"server", "chromium", "long_setup", "real_processes"} & set(item.fixturenames):
        item.add_marker("slow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    is_in_process = "database" in item.fixturenames and "site" not in item.fixturenames
    with worker.in_process() if is_in_process else nullcontext():
        return (yield)


@pytest.fixture(scope="session")
def database():
    """The private PostGIS and Redis, with the schema in place."""
    with services():
        yield


@pytest.fixture(scope="session")
def server(database):
    """One `mobilityweb up` for this process, on the same database."""
    variables = {"MOBILITYWEB_MAX_UPLOAD_MB": "20", "MOBILITYWEB_STREET_MAP_STYLE": STREET_MAP_STYLE}
    with product.up(HOME, **variables) as running:
        yield running


@pytest.fixture(scope="session")
def site(server):
    """The server, for a test that leaves all its jobs to real workers."""
    return server


@pytest.fixture(scope="session")
def long_setup(database):
    """For a file's own fixture that takes many seconds. Its tests are slow, and run together, so it is built once."""


@pytest.fixture
def real_processes(monkeypatch):
    """Entry points run in forked processes, for a test in which one must be killed."""
    monkeypatch.setattr(executor, "JobProcess", forkserver.JobProcess)


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    return servers.make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def team(database, request):
    return Team(request.getfixturevalue("site").address) if "site" in request.fixturenames else Team()


@pytest.fixture(scope="session")
def linker_project(database):
    """A simulated city, a STULIG linker of its check-ins, and the links that it made. Tests change none of these."""
    team = Team()
    with worker.in_process():
        city = team.finish("simulate-city", people=12, days=35, seed=1)
        assets = outputs_by_role(city)
        settings = {"method": "stulig", "control_share": 0, "epochs": 2}
        training = team.finish("train-linker", {"dataset": assets["checkins"]}, **settings)
        model = training.outputs[0].asset
        linking = team.finish("link", {"model": model, "dataset": assets["anonymous"]})
    return SimpleNamespace(team=team, city=city, training=training, linking=linking, model=model, **assets)


@pytest.fixture(scope="session")
def pmt_project(database):
    """A simulated city and a tiny PMT of its phones. Tests may run more jobs in it."""
    team = Team()
    with worker.in_process():
        assets = outputs_by_role(team.finish("simulate-city", people=30, days=21, seed=1))
        inputs = {"dataset": assets["phones"], "zones": assets["neighbourhoods"]}
        training = team.finish("train-pmt", inputs, size="tiny", steps=12, context=112, min_occupancy=0.3)
    return SimpleNamespace(team=team, training=training, model=training.outputs[0].asset, **assets)


@pytest.fixture(scope="session")
def chromium():
    """One for this process, with Playwright's event loop, which `browser` lends to one test at a time."""
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("chromium-browser"),
            args=CHROMIUM_FLAGS,
        )
        loop = asyncio.get_running_loop()
        asyncio._set_running_loop(None)
        yield launched, loop
        asyncio._set_running_loop(loop)


@pytest.fixture
def browser(chromium):
    """Playwright's loop counts as running in this thread only meanwhile, since no job can be announced under it."""
    launched, loop = chromium
    asyncio._set_running_loop(loop)
    yield launched
    for context in launched.contexts:
        context.close()
    # Django keeps another connection while an event loop runs. It would outlive a test's restart of the database.
    connection.close()
    asyncio._set_running_loop(None)


@pytest.fixture
def visit(browser, server):
    """Opens a page as a team's owner."""
    with strict_context(browser, server.address) as (context, faults):

        def open_page(team, url):
            team.owner.refresh_from_db()
            page = context.new_page()
            # Not followed, since the first page would only be left again.
            context.request.get(sign_in_path(team.owner), max_redirects=0)
            page.goto(url)
            return page

        open_page.faults = faults
        yield open_page
