"""Import speed, tiles and growth: MOBILITYWEB_BENCH_DATA=FOLDER python -m benchmarks.importing [SECTION ...]"""

import atexit
import json
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import geopandas
import numpy as np
import pandas as pd
import psutil
import psycopg
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import sqlalchemy

from benchmarks.reporting import Finding, data_file, run_sections
from benchmarks.running import COMMAND, installation, signed_in
from benchmarks.traces import Cost, growth

CABS = "gps/sf-cabs.parquet"
PEER_ROWS = 1_000_000
LEAST_SPEED_UP = 2.5
MOST_MEGABYTES = 2000
MOST_GROWTH = 1.5  # of memory, for eleven times the rows
SAMPLE_SECONDS = 0.25
TILES_A_ZOOM = 40
MOST_TILE_MILLISECONDS = 200
SCALE_ROWS = 10_000_000
SCALE_GIGABYTES = 30  # of disk, for the files, the job's sort and the tables


class Run(NamedTuple):
    dataset: int
    rows: int
    seconds: float
    cpu_seconds: float
    megabytes: float


def speed() -> Iterator[Finding]:
    for suffix in ("parquet", "csv"):
        with TemporaryDirectory() as folder:
            part, whole = _write_cabs(Path(folder), suffix)
            small, peer = _import(part), PEER_ROWS / _peer_seconds(part)
            large = _import(whole)
        yield Finding(f"{suffix}, pandas and to_postgis: {peer:,.0f} rows a second")
        for run in (small, large):
            rate = run.rows / run.seconds
            text = f"{suffix}, {run.rows:,} rows: {run.seconds:.1f} s, {rate / peer:.1f} times the peer's rate"
            yield (
                Finding(f"{text}; target {LEAST_SPEED_UP}", rate / peer >= LEAST_SPEED_UP)
                if run is large
                else Finding(text)
            )
        text = f"{suffix}, peak memory: {small.megabytes:,.0f} MB, then {large.megabytes:,.0f} MB"
        is_met = large.megabytes < min(MOST_MEGABYTES, MOST_GROWTH * small.megabytes)
        yield Finding(f"{text}; target under {MOST_MEGABYTES:,} MB and {MOST_GROWTH} times the first", is_met)


def tiles() -> Iterator[Finding]:
    """Tiles are drawn where the records are, so the fullest are asked for most often."""
    dataset = _import(data_file(CABS)).dataset
    places = pq.read_table(data_file(CABS), columns=["longitude", "latitude"])[:PEER_ROWS].to_pandas().astype(float)
    milliseconds, sizes = [], []
    with signed_in() as client:
        for zoom in range(15):
            for longitude, latitude in places.sample(TILES_A_ZOOM, random_state=zoom).to_numpy():
                x, y = (longitude + 180) / 360, (1 - np.arcsinh(np.tan(np.radians(latitude))) / np.pi) / 2
                start = time.perf_counter()
                tile = client.get(f"/datasets/{dataset}/tiles/{zoom}/{int(x * 2**zoom)}/{int(y * 2**zoom)}.mvt")
                milliseconds.append((time.perf_counter() - start) * 1000)
                sizes.append(len(tile.raise_for_status().content))
    median, high = np.percentile(milliseconds, [50, 95])
    text = f"{len(sizes)} tiles of {min(sizes):,} to {max(sizes):,} bytes: median {median:.0f} ms, p95 {high:.0f} ms"
    yield Finding(f"{text}; target {MOST_TILE_MILLISECONDS}", min(sizes) > 0 and high < MOST_TILE_MILLISECONDS)


def scale() -> Iterator[Finding]:
    if shutil.disk_usage(_home()).free < SCALE_GIGABYTES * 1e9:
        yield Finding(f"There are not {SCALE_GIGABYTES} GB of free disk, so nothing was imported", False)
        return
    runs = []
    for copies in (1, 10):
        with TemporaryDirectory() as folder:
            _write_fleets(file := Path(folder) / "fleets.parquet", copies)
            runs.append(run := _import(file))
        text = f"{run.rows:,} rows: {run.seconds:.0f} s on the clock, and {run.megabytes:,.0f} MB at the peak"
        yield Finding(f"{text}; target under {MOST_MEGABYTES:,} MB", run.megabytes < MOST_MEGABYTES)
    yield from growth("import-traces", *(Cost(run.rows, run.cpu_seconds, run.megabytes) for run in runs))


@cache
def _home() -> Path:
    """The sections share one installation, since a process can have only one. It is removed when the process ends."""
    stack = ExitStack()
    home = stack.enter_context(installation())
    atexit.register(stack.close)
    return home


def _write_cabs(folder: Path, suffix: str) -> tuple[Path, Path]:
    """The first rows, and all of them."""
    cabs, part, whole = pq.read_table(data_file(CABS)), folder / f"part.{suffix}", folder / f"whole.{suffix}"
    if suffix == "parquet":
        pq.write_table(cabs[:PEER_ROWS], part)
        return part, data_file(CABS)
    plain = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
    for file, rows in ((part, cabs[:PEER_ROWS]), (whole, cabs)):
        pyarrow.csv.write_csv(rows, file, plain)
    return part, whole


def _write_fleets(file: Path, copies: int) -> None:
    """Each copy of the cabs has ids of its own and lies half a degree further east, so that people and map grow too."""
    cabs = pq.read_table(data_file(CABS), columns=["cab_id", "timestamp", "longitude", "latitude"])[:SCALE_ROWS]
    schema = pa.schema([cabs.field(0), cabs.field(1), ("longitude", pa.float64()), ("latitude", pa.float64())])
    ids, times, longitudes, latitudes = cabs.cast(schema).columns
    with pq.ParquetWriter(file, schema) as writer:
        for copy in range(copies):
            own_ids = pc.binary_join_element_wise(ids, str(copy), "-")
            writer.write_table(pa.table([own_ids, times, pc.add(longitudes, copy / 2), latitudes], schema=schema))


def _peer_seconds(file: Path) -> float:
    from django.db import connection

    address = {name: value for name, value in connection.get_connection_params().items() if isinstance(value, str)}
    engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(**address))  # type: ignore[arg-type]
    start = time.perf_counter()
    rows = pd.read_csv(file, dtype={"cab_id": str}) if file.suffix == ".csv" else pd.read_parquet(file)
    points = geopandas.points_from_xy(rows["longitude"].astype(float), rows["latitude"].astype(float), crs=4326)
    kept = {"person": rows["cab_id"], "instant": pd.to_datetime(rows["timestamp"], unit="s", utc=True)}
    geopandas.GeoDataFrame(kept, geometry=points).to_postgis(f"peer_{file.suffix[1:]}", engine)
    seconds = time.perf_counter() - start
    engine.dispose()
    return seconds


def _import(file: Path) -> Run:
    """The whole command, from its start to the commit of the records, the tiles' counts and the page's figures."""
    _home()  # whose servers the command then uses
    before = _cpu_seconds()
    start, peak = time.perf_counter(), 0.0
    with psutil.Popen([*COMMAND, "run", "import-traces", "--file", file, "--json"], stdout=subprocess.PIPE) as command:
        while command.poll() is None:
            peak = max(peak, _megabytes(command))
            time.sleep(SAMPLE_SECONDS)
        seconds, result = time.perf_counter() - start, json.load(command.stdout)
    if result["error"]:
        sys.exit(result["error"])
    time.sleep(1)  # for PostgreSQL to end the command's sessions
    return Run(
        result["outputs"]["dataset"]["id"], result["metrics"]["rows_kept"], seconds, _cpu_seconds() - before, peak
    )


def _servers() -> set[psutil.Process]:
    """PostgreSQL's processes and Redis, which work in the installation's home."""
    home = str(_home())
    return {each for each in psutil.process_iter(["cwd"]) if (each.info["cwd"] or "").startswith(home)}


def _cpu_seconds() -> float:
    """So far, of the servers and of the commands that have ended, each with the processes that it has seen end."""
    total = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    for process in _servers():
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def _megabytes(command: psutil.Process) -> float:
    """Of the command, its job and the servers together. Shared pages count once."""
    processes, total = _servers(), 0
    with suppress(psutil.NoSuchProcess):
        processes |= {command, *command.children(recursive=True)}
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e6


SECTIONS: list[Callable[[], Iterable[Finding]]] = [speed, tiles, scale]

if __name__ == "__main__":
    sys.exit(run_sections("importing", __doc__, SECTIONS))
