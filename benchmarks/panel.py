"""Each kind on a simulated panel and on a tenth of its people: python -m benchmarks.panel [KIND ...] [--keep FOLDER]"""

import argparse
import shutil
import sys
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import ml
from benchmarks.growing import DAYS, PEOPLE
from benchmarks.reporting import Finding, report
from benchmarks.running import with_its_processes
from ml.contract import Metrics
from ml.simulation.city import simulate
from ml.simulation.layout import TIMEZONE
from ml.simulation.parameters import CityParameters
from ml.traces.records import count_records, read_chunks, write_chunks
from ml.traces.slots import MISSING, SlotClock, SlotSequences
from ml.traces.token_store import smallest_dtype, store_sequences

MOST_MEGABYTES, MOST_CPU_GROWTH, MOST_MEMORY_GROWTH = 4000, 12, 1.5
KINDS = ("stays", "counts", "train-pmt", "forecast", "private", "generate", "compare", "audit", "entropy")
PAPER_PEOPLE, PAPER_SLOTS, PAPER_ZONES = 465_000, 2832, 2000
MOST_STORE_MEGABYTES, LEAST_SPEED_SHARE = 6000, 0.9
TIMED_STEPS = 40


def write_panel(folder: Path, people: int) -> Path:
    """The phones of a city, as a data set, unless they are there already."""
    if not (dataset := folder / str(people) / "dataset").exists():
        chunks = simulate(CityParameters.model_construct(people=people, days=DAYS)).phone_chunks()
        write_chunks(dataset, chunks, TIMEZONE, "simulated")
    return dataset


def domain_of(dataset: Path) -> dict[str, Any]:
    """The area and the period that an analyst would state for a release."""
    first = next(read_chunks(dataset))
    points, start = first.records[["longitude", "latitude"]], first.local_times().min().date()
    area = ",".join(map(str, [*points.quantile(0.001), *points.quantile(0.999)]))
    return {"area": area, "first_day": start, "last_day": start + timedelta(DAYS - 1)}


def run_kind(kind: str, folder: Path) -> Metrics:
    """A kind's output goes into ``folder``, where later kinds find it."""
    data, private, copy = folder / "dataset", folder / "private/model", folder / "generate/dataset"
    calls: dict[str, tuple[str, dict[str, Any]]] = {
        "stays": ("prepare", {"dataset": data, "stays": True}),
        "counts": ("train-linker", {"dataset": data, "method": "counts"}),
        "train-pmt": ("train-pmt", {"dataset": data, "size": "tiny", "steps": 100, "min_occupancy": 0.3}),
        "forecast": ("forecast", {"dataset": data, "model": folder / "train-pmt/model", "hours": 2, "paths": 2}),
        "private": ("train-generator", {"dataset": data, **domain_of(data)}),
        "generate": ("generate", {"model": private}),
        "compare": ("compare", {"real": data, "synthetic": copy}),
        "audit": ("audit", {"real": data, "synthetic": copy, "model": private, "linker": "counts"}),
        "entropy": ("entropy", {"dataset": data}),
    }
    name, arguments = calls[kind]
    shutil.rmtree(folder / kind, ignore_errors=True)
    return ml.run(name, out=folder / kind, **arguments).metrics


def model_megabytes(folder: Path) -> float:
    """What the saved model takes in memory. It is 0 for a kind that makes none."""
    tables = (pd.read_parquet(file).memory_usage(deep=True).sum() for file in folder.glob("model/*.parquet"))
    return float(sum(tables) + sum(file.stat().st_size for file in folder.glob("model/*.safetensors"))) / 2**20


def growth(kind: str, datasets: list[Path]) -> Iterator[Finding]:
    costs = []
    for dataset in datasets:
        usage = with_its_processes(run_kind, kind, dataset.parent)
        model = model_megabytes(dataset.parent / kind)
        costs.append(np.array([usage.cpu_seconds, usage.megabytes - model]))
        yield Finding(
            f"{count_records(dataset):,} records: {usage.seconds:.0f} s, {usage.cpu_seconds:.0f} CPU s, "
            f"{usage.megabytes:,.0f} MB, of which the model is {model:,.0f}; target {MOST_MEGABYTES:,}",
            usage.megabytes < MOST_MEGABYTES,
        )
    cpu, memory = map(float, costs[-1] / costs[0])
    yield Finding(f"CPU time grew {cpu:.1f} times; target {MOST_CPU_GROWTH}", cpu <= MOST_CPU_GROWTH)
    text = f"memory beyond the model's grew {memory:.2f} times; target {MOST_MEMORY_GROWTH}"
    yield Finding(text, memory <= MOST_MEMORY_GROWTH)


def train_on_stores() -> Metrics:
    """Takes turns at a store of the paper's size and a small one, so that both meet the same machine."""
    from ml.pmt.config import ModelConfig, TrainConfig
    from ml.pmt.data import WindowSampler
    from ml.pmt.model import PMT
    from ml.pmt.train import Trainer

    rng, zones, clock = np.random.default_rng(0), pd.Index([f"{zone:04}" for zone in range(PAPER_ZONES)]), SlotClock(30)

    def blocks(people: int, rows: int = 500) -> Iterator[SlotSequences]:
        for first in range(0, people, rows):
            codes = rng.integers(-PAPER_ZONES // 2, PAPER_ZONES, rows * PAPER_SLOTS, np.int32).clip(MISSING)
            ids = pd.Index([str(first + row) for row in range(rows)])
            yield SlotSequences(ids, np.zeros(rows, int), np.full(rows, PAPER_SLOTS), codes, zones, clock)

    config, trainers = ModelConfig("pmt", "memory", "small", PAPER_ZONES, 336, 48), {}
    for name, people in [("small", 500), ("full", PAPER_PEOPLE)]:
        sampler = WindowSampler(
            store_sequences(blocks(people), zones, clock, smallest_dtype(zones)), config, np.ones(PAPER_ZONES)
        )
        trainers[name] = Trainer(PMT(config, 0.1), sampler, TrainConfig("Speed", 1000, 8, 1e-3, 100, 0.1, seed=0))
    seconds = dict.fromkeys(trainers, 0.0)
    for step in range(TIMED_STEPS + 1):
        for name, trainer in trainers.items():
            start = time.perf_counter()
            trainer.train_step()
            seconds[name] += (time.perf_counter() - start) / TIMED_STEPS if step else 0  # the first warms up
    return seconds


def token_store() -> Iterator[Finding]:
    usage = with_its_processes(train_on_stores)
    small, full = usage.metrics["small"], usage.metrics["full"]
    yield Finding(f"{usage.megabytes:,.0f} MB; target {MOST_STORE_MEGABYTES:,}", usage.megabytes < MOST_STORE_MEGABYTES)
    text = f"a step takes {full:.3f} s, and {small:.3f} s on 500 people: {small / full:.0%} of that speed"
    yield Finding(f"{text}; target {LEAST_SPEED_SHARE:.0%}", small / full >= LEAST_SPEED_SHARE)


def main() -> int:
    sections = (*KINDS, "token-store")
    parser = argparse.ArgumentParser("python -m benchmarks.panel", description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=f"{', '.join(sections)} (default: all)")
    parser.add_argument("--people", type=int, nargs="+", default=[PEOPLE // 10, PEOPLE])
    parser.add_argument(
        "--keep", type=Path, help="keep the data sets and the outputs here, and use those that are there"
    )
    options = parser.parse_args()
    if not set(options.kinds) <= set(sections):
        parser.error(f"give kinds among {', '.join(sections)}")
    met = []
    with TemporaryDirectory() as temporary:
        for kind in options.kinds or sections:
            datasets = (write_panel(options.keep or Path(temporary), people) for people in options.people)
            met.append(report(kind, token_store() if kind == "token-store" else growth(kind, list(datasets))))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
