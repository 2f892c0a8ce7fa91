import pytest

from apps.core.processes import reduce_gc_overhead
from ml.traces.importing.readers import gdal

reduce_gc_overhead()

LONGEST_FILES = {"test_first_hour.py", "test_install.py", "test_released_backup.py"}


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Orders the tests, and groups them for pytest-xdist, which gives each group to one process in this order."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_group(item)))
    items.sort(key=_stage)


def _is_fast_web_test(item):
    return "database" in item.fixturenames and not item.get_closest_marker("slow")


def _group(item):
    """The fast web tests share one database and its projects. The others go by file, for the files' fixtures."""
    return "fast-web" if _is_fast_web_test(item) else f"{item.path}:{_stage(item)}"


def _stage(item):
    """Long groups go first and short ones last, so that the processes end together.

    Once started, the shared server's workers and beat act on the whole database. So its tests follow all others there.
    """
    if _is_fast_web_test(item):
        return 0
    if {"server", "long_setup"} & set(item.fixturenames):
        return 3
    if item.path.name in LONGEST_FILES:
        return 1
    return 2 if item.get_closest_marker("slow") else 4


@pytest.fixture(autouse=True)
def all_gdal_drivers():
    """An import takes drivers from its whole process, and tests use them to write fixtures and read downloads."""
    gdal.restore_drivers()
