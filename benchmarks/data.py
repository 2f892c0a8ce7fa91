"""The real data, read through the product's own importers."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.reporting import data_file
from ml.contract import Reporter
from ml.traces.importing.importer import import_traces
from ml.traces.importing.parameters import ImportParameters
from ml.traces.importing.zones.importer import import_zones
from ml.traces.importing.zones.parameters import ZoneParameters
from ml.traces.records import Traces


@cache
def imported(file: str, timezone: str) -> Traces:
    with TemporaryDirectory() as out:
        import_traces(ImportParameters(timezone=timezone), Path(out), Reporter(), file=data_file(file))
        return Traces.read(Path(out) / "dataset")


def block_groups(out: Path) -> Path:
    """The Bay Area's, with ACS figures, as a folder in ``out``."""
    files = {"file": data_file("zones/bay-area-block-groups.zip"), "attributes": data_file("zones/acs-2015.tsv.gz")}
    import_zones(ZoneParameters(), out, Reporter(), **files)
    return out / "zones"
