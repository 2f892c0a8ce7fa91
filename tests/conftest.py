import pyogrio
import pytest

from apps.core.processes import spare_the_collector
from ml.traces.importing.readers import gdal

spare_the_collector()


@pytest.fixture(autouse=True)
def all_gdal_drivers():
    """An import takes drivers from its whole process, and tests use them to write fixtures and read downloads."""
    if gdal._remove_other_drivers.cache_info().currsize:
        gdal._remove_other_drivers.cache_clear()
        pyogrio.set_gdal_config_options({"GDAL_SKIP": None})
        pyogrio.core._register_drivers()
