"""How often an import asks about times with no zone: MOBILITYWEB_BENCH_DATA=FOLDER python -m benchmarks.clocks"""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.data import imported
from benchmarks.reporting import Finding, run_sections
from ml.contract import InputError, Reporter
from ml.traces.importing.importer import import_traces
from ml.traces.importing.parameters import ImportParameters

SOURCES = {
    "checkins/gowalla-nyc.txt.gz": "America/New_York",
    "gps/campus-phones.csv.gz": "America/New_York",
    "gps/sf-cabs-three-raw.zip": "America/Los_Angeles",
}
DAYS = 20  # of each source, drawn at random from those with enough records
LEAST_RECORDS = 100


def rhythm() -> Iterator[Finding]:
    """Each source is written with no zone twice: in local time, which should pass, and in UTC, which should not."""
    for file, timezone in SOURCES.items():
        traces = imported(file, timezone)
        clocks = {"local": traces.local_times(), "UTC": traces.records["instant"].dt.tz_localize(None)}
        for clock, times in clocks.items():
            rows = traces.records[["person", "latitude", "longitude"]].assign(time=times)
            days = times.dt.normalize()
            sizes = days.value_counts().sort_index()
            chosen = sizes[sizes >= LEAST_RECORDS].sample(frac=1, random_state=0).index[:DAYS]
            asked, whole = sum(_is_asked(rows[days == day]) for day in chosen), _is_asked(rows)
            text = f"{file} in {clock}: asked about {asked} of {len(chosen)} single days"
            yield Finding(f"{text}, and {'also' if whole else 'not'} the whole", whole == (clock == "UTC"))


def _is_asked(rows: pd.DataFrame) -> bool:
    with TemporaryDirectory() as name:
        rows.to_csv(file := Path(name) / "rows.csv", index=False)
        (out := Path(name) / "out").mkdir()
        try:
            import_traces(ImportParameters(), out, Reporter(), file=file)
        except InputError as error:
            if ImportParameters.mention("clock") not in str(error):
                raise
            return True
    return False


if __name__ == "__main__":
    sys.exit(run_sections("clocks", __doc__, [rhythm]))
