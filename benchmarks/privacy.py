"""Use and risk of generated data: MOBILITYWEB_BENCH_DATA=FOLDER python -m benchmarks.privacy [SECTION ...]"""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.data import imported
from benchmarks.reporting import Finding, run_sections
from ml.auditing.audit import audit
from ml.auditing.parameters import AuditParameters
from ml.comparing.compare import compare
from ml.comparing.parameters import CompareParameters
from ml.contract import Metrics, Reporter
from ml.linking.parameters import TrainLinkerParameters
from ml.linking.train import train_linker
from ml.private.frame import Frame
from ml.simulation.city import simulate
from ml.simulation.parameters import CityParameters
from ml.synthesis.generate import generate
from ml.synthesis.parameters import GenerateParameters, TrainGeneratorParameters
from ml.synthesis.train import train_generator
from ml.traces.records import Traces
from ml.traces.zones import Polygons

EPSILONS = (1, 3, 10)
SCORES = {"jsd_place_time": "place by hour", "common_flows": "common flows"}
# The five boroughs, and the period that SNAP states for the whole collection.
NEW_YORK = {"area": "-74.26,40.49,-73.70,40.92", "first_day": "2009-02-01", "last_day": "2010-10-31"}
SIX_WEEKS = {"first_day": "2024-04-01", "last_day": "2024-05-12"}
LEAST_CLOSED, MOST_AUC = 0.5, 0.55


def nyc() -> Iterator[Finding]:
    return _private(_new_york(), NEW_YORK)


def simulated() -> Iterator[Finding]:
    city = simulate(CityParameters(people=20_000))
    with TemporaryDirectory() as zones:
        Polygons(city.neighbourhoods, "simulated").write(Path(zones))
        yield from _private(city.checkins, SIX_WEEKS, must_close_at=3, zones=Path(zones))


def audits() -> Iterator[Finding]:
    """The generators that promise nothing, under the whole audit."""
    trainings: dict[str, tuple[Any, Any]] = {
        "Markov chain": (train_generator, TrainGeneratorParameters(method="markov")),
        "STULIG": (train_linker, TrainLinkerParameters(transductive=False, control_share=0.2)),
    }
    for label, (train, settings) in trainings.items():
        with TemporaryDirectory() as name:
            out = Path(name)
            train(settings, out, Reporter(), dataset=_new_york())
            generate(GenerateParameters(), out, Reporter(), model=out / "model")
            start = time.perf_counter()
            metrics = audit(AuditParameters(), out, Reporter(), synthetic=out / "dataset", real=_new_york())
        pairs = (
            f"{test} {metrics[test]:.1%} / {metrics[f'control_{test}']:.1%}"
            for test in metrics
            if f"control_{test}" in metrics
        )
        yield Finding(f"{label}: {_risk(metrics)}; {'; '.join(pairs)}; {time.perf_counter() - start:.0f} s")


def _new_york() -> Traces:
    return imported("checkins/gowalla-nyc.txt.gz", "America/New_York")


def _private(real: Traces, bounds: dict[str, str], must_close_at: int = 0, **zones: Path) -> Iterator[Finding]:
    for epsilon in EPSILONS:
        with TemporaryDirectory() as name:
            out, start = Path(name), time.perf_counter()
            settings = TrainGeneratorParameters.model_validate({"method": "private", "epsilon": epsilon, **bounds})
            train_generator(settings, out, Reporter(), dataset=real, **zones)
            generate(GenerateParameters(), out, Reporter(), model=out / "model")
            seconds, synthetic = time.perf_counter() - start, out / "dataset"
            scores = compare(CompareParameters(), out, Reporter(), real=real, synthetic=synthetic)
            risk = audit(AuditParameters(), out, Reporter(), synthetic=synthetic, real=real)
            _blindfold(synthetic)
            blind = compare(CompareParameters(), out, Reporter(), real=real, synthetic=synthetic)
        for score, title in SCORES.items():
            ours, floor, chain = (scores[f"{series}{score}"] for series in ("", "floor_", "markov_"))
            closed = (blind[score] - ours) / (blind[score] - floor)
            yield Finding(
                f"epsilon {epsilon}, {title}: {ours:.3f}; floor {floor:.3f}, Markov {chain:.3f}, "
                f"no data {blind[score]:.3f}; {closed:.0%} of the distance closed",
                closed >= LEAST_CLOSED if epsilon == must_close_at else None,
            )
        low, high = risk["membership_auc_low"], risk["membership_auc_high"]
        text = f"epsilon {epsilon}: {_risk(risk)}; trained and sampled in {seconds:.0f} s"
        yield Finding(text, (low <= 0.5 <= high or high < MOST_AUC) if epsilon == 1 else None)


def _blindfold(synthetic: Path) -> None:
    """As a generator that sees no data would have it: any zone, at any hour. It keeps the trajectories' lengths."""
    dataset, frame, random = Traces.read(synthetic), Frame.read(synthetic), np.random.default_rng(0)
    records, people = dataset.records, pd.factorize(dataset.records["person"])[0]
    places = frame.centres.iloc[random.integers(len(frame.ids), size=len(records))].reset_index(drop=True)
    shifts = pd.to_timedelta(6 * random.integers(4, size=people.max() + 1)[people], unit="h")
    replace(dataset, records=records.assign(**places, instant=records["instant"] + shifts)).write(synthetic)


def _risk(metrics: Metrics) -> str:
    verdict = next(grade for grade in ("failed", "inconclusive", "passed") if metrics[grade])
    hits = f", hits {metrics['membership_hits']:.1%}" if "membership_hits" in metrics else ""
    auc = "{membership_auc:.3f} ({membership_auc_low:.3f} to {membership_auc_high:.3f})".format(**metrics)
    people = f"{metrics['members']:,} members and {metrics['control']:,} in the control"
    return f"membership AUC {auc}{hits} on {people}; usefulness {metrics['usefulness']:.0%}; {verdict}"


SECTIONS: list[Callable[[], Iterable[Finding]]] = [nyc, simulated, audits]

if __name__ == "__main__":
    sys.exit(run_sections("privacy", __doc__, SECTIONS))
