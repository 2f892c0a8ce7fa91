"""Trajectory entropy: MOBILITYWEB_BENCH_DATA=FOLDER python -m benchmarks.entropy [SECTION ...]"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import h3
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from benchmarks.data import imported
from benchmarks.reporting import Finding, data_file, run_sections
from benchmarks.running import COMMAND, Measured, alone, installation, signed_in
from benchmarks.waypoints import read_cabs, unbroken_tracks, waypoints
from ml.entropy.chain import Chain
from ml.entropy.config import EntropyParameters
from ml.entropy.job import entropy
from ml.entropy.order import Order
from ml.traces.records import Traces

FILES = {
    "gowalla-nyc": ("checkins/gowalla-nyc.txt.gz", "America/New_York"),
    "sf-cabs": ("gps/sf-cabs.parquet", "America/Los_Angeles"),
}
LEAST_SCORED, MOST_NEGATIVE = 0.95, 0.1
SPEED_STATES, SEGMENTS, PEER_SEGMENTS, LEAST_SPEED_UP = 2500, 1_000_000, 200, 1000
MEMORY_STATES, MOST_MEGABYTES = 15_000, 8000
OPENED, CLICKS, MOST_MILLISECONDS = 30, 10, 300


def coverage() -> Iterator[Finding]:
    """The raw files, with no flags."""
    for name, file in FILES.items():
        before = os.times()
        metrics, seconds, peak = _job(imported(*file), {})
        after, share = os.times(), metrics["scored"] / metrics["changing_zone"]
        cpu = after.children_user + after.children_system - before.children_user - before.children_system
        yield Finding(
            f"{name}: {metrics['states']:,} states, {metrics['folds']} folds, {seconds:.0f} s, {cpu:.0f} CPU s, "
            f"{peak:,.0f} MB; {metrics['records_dropped']:,} records dropped, {metrics['silences_cut']:,} cuts; "
            f"scored {metrics['scored']:,} of the {metrics['changing_zone']:,} that change zone; "
            f"target {LEAST_SCORED:.0%}",
            share >= LEAST_SCORED,
        )
        yield Finding(
            f"{name}: those with a revealed point give away a median of "
            f"{metrics['revealing_median_given_away_bits']:.1f} bits, and {metrics['negative_share']:.2%} less than "
            f"nothing; target under {MOST_NEGATIVE:.0%}",
            metrics["negative_share"] < MOST_NEGATIVE,
        )


def speed() -> Iterator[Finding]:
    """Real segments of three steps, on the cabs' busiest cells."""
    fixes, _ = read_cabs()
    fixes = fixes[fixes["state"].isin(fixes["state"].value_counts().index[:SPEED_STATES])]
    sequences = unbroken_tracks(fixes.assign(state=pd.factorize(fixes["state"])[0]))
    starts, ends = sequences.segments(sequences.is_endpoint_or_arrival | (sequences.positions % 3 == 0))
    drawn = np.random.default_rng(0).choice(len(starts), SEGMENTS, replace=False)
    segments = sequences.states[starts[drawn]], sequences.states[ends[drawn]], sequences.destinations[starts[drawn]]
    counts = sequences.count_steps(SPEED_STATES)
    for going_on in (0.9, 1):
        start = time.perf_counter()
        bits = Order(chain := Chain.fit(counts, going_on)).segments(*segments)
        seconds = time.perf_counter() - start
        peer = np.array([_solved(chain, *segment) for segment in np.transpose(segments)[:PEER_SEGMENTS]])
        faster, gap = peer[:, 1].mean() * SEGMENTS / seconds, np.abs(peer[:, 0] / bits[:PEER_SEGMENTS] - 1).max()
        yield Finding(
            f"g {going_on}: {seconds:.1f} s, and {1000 * peer[:, 1].mean():.0f} ms for one sparse solve; they differ "
            f"by {gap:.0e} at most; {faster:,.0f} times the rate; target {LEAST_SPEED_UP:,}",
            faster >= LEAST_SPEED_UP and gap < 1e-8,
        )


def memory() -> Iterator[Finding]:
    metrics, seconds, peak = _job(commuters(), {})
    yield Finding(
        f"{metrics['states']:,} states, {metrics['scored']:,} trajectories scored in {seconds:.0f} s, "
        f"peak {peak:,.0f} MB; target under {MOST_MEGABYTES:,}",
        metrics["states"] == MEMORY_STATES and peak < MOST_MEGABYTES,
    )


def clicks() -> Iterator[Finding]:
    """As the page asks: it opens a trajectory as the job revealed it, and then one point changes at a time."""
    random = np.random.default_rng(0)
    with installation():
        from apps.entropy.models import ExposedTrajectory

        for name, (file, timezone) in FILES.items():
            _run("import-traces", "--file", str(data_file(file)), "--timezone", timezone, "--name", name)
            job = _run("entropy", "--dataset", name)
            rows = ExposedTrajectory.objects.filter(job=job, reason="", steps__gt=1).order_by("pk")
            for attacker in ("steps", "order"):
                milliseconds = np.empty((OPENED, 1 + CLICKS))
                with signed_in() as client:
                    for opened, times in zip(random.choice(rows.count(), OPENED), milliseconds, strict=True):
                        row = rows[int(opened)]
                        mask = sum(1 << point for point in np.flatnonzero(row.shown).tolist())
                        for click in range(1 + CLICKS):
                            query, start = {"attacker": attacker, "revealed": f"{mask:x}"}, time.perf_counter()
                            client.get(f"/jobs/{job}/entropy/{row.pk}/belief.json", params=query).raise_for_status()
                            times[click] = 1000 * (time.perf_counter() - start)
                            mask ^= 1 << int(random.integers(1, row.steps))
                opening, clicking = (np.percentile(part, [50, 95]) for part in np.split(milliseconds, [1], axis=1))
                yield Finding(
                    f"{name}, {attacker}: opening median {opening[0]:.0f} ms, p95 {opening[1]:.0f} ms; a click median "
                    f"{clicking[0]:.0f} ms, p95 {clicking[1]:.0f} ms; target {MOST_MILLISECONDS}",
                    clicking[1] < MOST_MILLISECONDS,
                )


def commuters(trajectories: int = 100_000, points: int = 6) -> Traces:
    """Simulated jumps with a heavy tail, as between a phone's sparse fixes. They leave sparse solves least to gain."""
    cells = [cell for ring in range(72) for cell in h3.grid_ring(h3.latlng_to_cell(40.7, -74, 9), ring)]
    places = np.array([h3.cell_to_latlng(cell) for cell in cells[:MEMORY_STATES]])
    random, nearest = np.random.default_rng(0), KDTree(places)
    visits = [np.arange(trajectories) % MEMORY_STATES]
    for _ in range(points - 1):
        jumps = 0.01 * random.standard_t(2, (trajectories, 2))
        visits.append(nearest.query(places[visits[-1]] + jumps)[1])
    latitudes, longitudes = places[np.transpose(visits).ravel()].T
    rows = np.arange(trajectories * points)
    names = pd.Series(rows // points).map("{:06}".format)
    instants = pd.to_datetime(1800 * (rows % points), unit="s", utc=True).as_unit("us")
    columns = {"instant": instants, "latitude": latitudes, "longitude": longitudes}
    return Traces(pd.DataFrame({"person": names, "trajectory": names, **columns}))


def _job(dataset: Traces, settings: dict[str, Any]) -> Measured:
    with TemporaryDirectory() as out:
        dataset.write(folder := Path(out) / "dataset")
        return alone(entropy, EntropyParameters(**settings), Path(out), dataset=folder)


def _run(*arguments: str) -> int:
    printed = subprocess.run([*COMMAND, "run", *arguments, "--json"], stdout=subprocess.PIPE, check=True).stdout
    return int(json.loads(printed)["id"])


def _solved(chain: Chain, source: int, target: int, destination: int) -> tuple[float, float]:
    """A segment's bits, and the seconds of only the first of the two solves that they take."""
    is_inner = chain.can_reach(target)
    is_inner[[target, destination]] = False
    inner, last = sparse.diags_array(is_inner, dtype=float), (np.arange(chain.n_states) == target).astype(float)
    system = (sparse.eye_array(chain.n_states) - inner @ chain.transitions).tocsc()
    start = time.perf_counter()
    factors = splu(system)
    weights = factors.solve(last)
    seconds = time.perf_counter() - start
    entropy_sums = chain.entropy_terms @ weights + chain.transitions @ factors.solve(
        inner @ chain.entropy_terms @ weights
    )
    weight = (chain.transitions @ weights)[source]
    return entropy_sums[source] / weight + np.log2(weight), seconds


SECTIONS: list[Callable[[], Iterable[Finding]]] = [coverage, speed, memory, clicks, waypoints]

if __name__ == "__main__":
    sys.exit(run_sections("entropy", __doc__, SECTIONS))
