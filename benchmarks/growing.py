"""A simulated panel, delivered a day at a time: python -m benchmarks.growing [--people N] [--days N] [--keep FOLDER]"""

import argparse
import math
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.reporting import Finding, report
from benchmarks.running import installation, signed_in
from ml.simulation.city import simulate
from ml.simulation.parameters import CityParameters

PEOPLE, DAYS = 46_500, 59  # a tenth of the PMT paper's panel
MOST_TIMES_THE_SECOND, MOST_BYTES, MOST_TILE_MS = 1.3, 30, 100
LATE_SHARE = 0.01  # of a day's rows come in the next day's file
TILES = 300


def write_deliveries(folder: Path, people: int, days: int) -> None:
    """One Parquet file for each local day."""
    city = simulate(CityParameters.model_construct(people=people, days=days))  # past the form's limit
    rng, first_day = np.random.default_rng(0), None
    with ExitStack() as stack:
        files: dict[int, pq.ParquetWriter] = {}
        for chunk in city.phone_chunks():
            dates = chunk.local_times().to_numpy().astype("M8[D]")
            first_day = dates.min() if first_day is None else first_day
            numbers = np.clip((dates - first_day).astype(int) + (rng.random(len(dates)) < LATE_SHARE), 0, days - 1)
            rows = chunk.records[["person", "instant", "latitude", "longitude", "accuracy"]]
            for number, group in rows.rename(columns={"person": "user_id", "instant": "timestamp"}).groupby(numbers):
                table = pa.Table.from_pandas(group, preserve_index=False)
                if number not in files:
                    files[number] = stack.enter_context(pq.ParquetWriter(folder / f"{number:03}.parquet", table.schema))
                files[number].write_table(table)


def appends(folder: Path) -> Iterator[Finding]:
    """Each delivery's seconds run from its job's start to its end, with the saving."""
    with installation() as home:
        from apps.accounts.owner import ensure_owner
        from apps.catalog.models import Dataset
        from apps.catalog.uploads import files_at, save_upload
        from apps.jobs.registry import all_kinds
        from apps.jobs.runner import execute
        from apps.jobs.submit import submit

        owner, seconds = ensure_owner(), []
        inputs: dict[str, Any] = {}
        project = owner.memberships.get().project
        for file in sorted(folder.glob("*.parquet")):
            inputs["file"] = save_upload(project, *files_at([file]))
            job = submit(owner, project, all_kinds()["import-traces"], inputs, {})
            start = time.perf_counter()
            execute(job.pk)
            seconds.append(time.perf_counter() - start)
            job.refresh_from_db()
            if job.error:
                sys.exit(job.error)
            inputs["append_to"] = dataset = Dataset.objects.get(pk=job.outputs[0].asset_id)
            yield Finding(f"delivery {len(seconds)}: {seconds[-1]:.1f} s, and then {dataset.records:,} records")
        ratio = seconds[-1] / min(seconds[1:3])
        yield Finding(
            f"the last append took {ratio:.2f} times the quicker of deliveries 2 and 3, and the slowest "
            f"{max(seconds[1:]):.1f} s; target {MOST_TIMES_THE_SECOND}",
            ratio <= MOST_TIMES_THE_SECOND,
        )
        flagged = dataset.days.exclude(flag="").count()
        yield Finding(f"{flagged} of {dataset.days.count()} days are flagged; target 0", not flagged)
        yield _disk(home, dataset.records)
        yield from _pages(dataset)


def _disk(home: Path, records: int) -> Finding:
    from django.db import connection

    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_database_size(current_database())")
        database = cursor.fetchone()[0] / records
    files = sum(path.stat().st_size for name in ("files", "cache") for path in (home / name).rglob("*")) / records
    text = f"{files:.1f} bytes a record in files and {database:.1f} in PostgreSQL; target {MOST_BYTES} in all"
    return Finding(text, files + database < MOST_BYTES)


def _pages(dataset: Any) -> Iterator[Finding]:
    rng, (west, south, east, north), url = np.random.default_rng(0), dataset.bounds, dataset.get_absolute_url()
    with signed_in("--queues", "io") as client:

        def milliseconds(address: str) -> float:
            return 1000 * client.get(url + address).raise_for_status().elapsed.total_seconds()

        tiles = []
        for zoom in rng.integers(8, 15, TILES):
            x = (rng.uniform(west, east) + 180) / 360 * 2**zoom
            y = (1 - math.asinh(math.tan(math.radians(rng.uniform(south, north)))) / math.pi) / 2 * 2**zoom
            tiles.append(milliseconds(f"tiles/{zoom}/{int(x)}/{int(y)}.mvt"))
        p95 = np.quantile(tiles, 0.95)
        yield Finding(
            f"map tiles at zooms 8 to 14: {p95:.0f} ms at p95; target {MOST_TILE_MS}", bool(p95 < MOST_TILE_MS)
        )
        for address in ("", "health/", "?view=flows", "?view=track"):
            yield Finding(f"{url}{address}: {milliseconds(address):.0f} ms, the first time")


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.growing", description=__doc__)
    parser.add_argument("--people", type=int, default=PEOPLE)
    parser.add_argument("--days", type=int, default=DAYS)
    parser.add_argument("--keep", type=Path, help="keep the daily files here, and use those that are there")
    options = parser.parse_args()
    with TemporaryDirectory() as temporary:
        (folder := options.keep or Path(temporary)).mkdir(exist_ok=True)
        if not any(folder.iterdir()):
            write_deliveries(folder, options.people, options.days)
        return 0 if report("appends", appends(folder)) else 1


if __name__ == "__main__":
    sys.exit(main())
