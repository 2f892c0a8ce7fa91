"""The entry point that fits a classical or a private generator."""

from pathlib import Path

import numpy as np

from ml.contract import InputError, Metrics, Reporter
from ml.linking.model import SPLIT_COLUMNS
from ml.linking.splits import LABELLED_PARTS, split_dataset
from ml.metadata import blank_metadata
from ml.outputs import MODEL_FOLDER, write_report
from ml.progress import Progress
from ml.stulig.timing import TimeSampler
from ml.synthesis.chains import Markov
from ml.synthesis.classical import Classical, Router
from ml.synthesis.exploration import Exploration
from ml.synthesis.parameters import CLASSICAL_LABELS, TrainGeneratorParameters
from ml.synthesis.private.train import train_private
from ml.traces.records import Source, Traces
from ml.traces.venues import Venues

MOST_EMISSIONS = 20_000_000


def train_generator(
    parameters: TrainGeneratorParameters,
    out: Path,
    reporter: Reporter,
    *,
    dataset: Source,
    zones: Path | None = None,
) -> Metrics:
    parameters.check(blank_metadata(dataset=dataset, zones=zones))
    if parameters.method == "private":
        return train_private(parameters, out, reporter, dataset, zones)
    return _train_classical(parameters, out, reporter, dataset if isinstance(dataset, Traces) else Traces.read(dataset))


def _train_classical(parameters: TrainGeneratorParameters, out: Path, reporter: Reporter, dataset: Traces) -> Metrics:
    progress = Progress(reporter)
    cut = 0.2 if parameters.method == "hmm" else 0.8  # the others only count
    progress.part(0, cut, "Cutting trajectories")
    study = split_dataset(dataset, parameters.study)
    train = study.trajectories.part(*LABELLED_PARTS)
    venues = Venues.from_trajectories(train)
    places, figures = venues.encode(train), {}
    fitting = progress.part(cut, 1, "Fitting")
    router: Router
    match parameters.method:
        case "markov":
            router = Markov.fit(places, train.lengths)
            figures = {"transitions": int((router.origins < len(venues)).sum())}
        case "hmm":
            if parameters.states * len(venues) > MOST_EMISSIONS:
                most = MOST_EMISSIONS // len(venues)
                raise InputError(f"With {len(venues):,} places, choose at most {most:,} hidden states.")
            from ml.synthesis.baum_welch import fit_hidden_markov

            router = fit_hidden_markov(
                places, train.lengths, venues.points, parameters.states, parameters.seed, fitting
            )
            figures = {"states": len(router.emissions)}
        case "epr":
            router = Exploration.fit(places, train.labels(study.people)[train.trajectory_index], venues.points)
            figures = {name: np.round(getattr(router, name), 4).item() for name in ("rho", "gamma")}
    split = study.trajectories.table[SPLIT_COLUMNS]
    Classical(parameters, dataset.timezone, split, venues, TimeSampler.fit(train), router).save(out / MODEL_FOLDER)

    report = {"label": CLASSICAL_LABELS[parameters.method], "funnel": study.funnel}
    write_report(out, report)
    sizes = {"trajectories": len(train), "records": len(places), "held_out": len(study.trajectories.part("test"))}
    return {"people": len(study.people), "places": len(venues), **sizes, **figures}
