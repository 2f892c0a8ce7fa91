"""The train-generator job, which fits the private generator or a classical baseline."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ml.contract import InputError, Metrics, Reporter
from ml.linking.model import SPLIT_COLUMNS
from ml.linking.splits import LABELLED_PARTS, split_dataset
from ml.metadata import blank_metadata
from ml.outputs import MODEL_FOLDER, write_report
from ml.progress import Progress
from ml.stulig.timing import TimeSampler
from ml.synthesis.classical import ClassicalModel, EPRModel, HiddenMarkovModel, MarkovChain, PlaceModel
from ml.synthesis.parameters import CLASSICAL_LABELS, PRIVATE_LABEL, TrainGeneratorParameters
from ml.synthesis.private.data import build_domain
from ml.synthesis.private.mechanisms import UNIT
from ml.synthesis.private.model import EPSILON_SHARES, SIGNIFICANT_SCALES, PrivateModel
from ml.traces.records import Source, read_timezone
from ml.traces.venues import Venues

MAX_EMISSIONS = 20_000_000  # hidden states x places
MIN_SIGNIFICANT_ZONES = 5
MOSTLY_NOISE = (
    "Hardly any zone stands clear of the noise. More people, larger zones or a higher epsilon would give a better copy."
)


def train_generator(
    parameters: TrainGeneratorParameters, out: Path, reporter: Reporter, *, dataset: Source, zones: Path | None = None
) -> Metrics:
    parameters.check(blank_metadata(dataset=dataset, zones=zones))
    progress = Progress(reporter)
    if parameters.method != "private":
        return _train_classical(parameters, out, progress, dataset)
    domain = replace(
        build_domain(parameters, zones), control_share=parameters.control_share, control_seed=parameters.seed
    )
    model = PrivateModel.fit(dataset, domain, parameters.spends, parameters.cap, progress)
    model.save(out / MODEL_FOLDER)
    return _report_private(model, out)


def _report_private(model: PrivateModel, out: Path) -> Metrics:
    """This is given only the model, so the guarantee covers the report and the metrics too."""
    tables = {
        name: {
            "epsilon": share * model.epsilon,
            "cells": model.tables[name].size,
            "noise": model.scales[name] / UNIT * (1 if name == "people" else model.cap),
            "clear": int((model.tables[name] > SIGNIFICANT_SCALES * model.scales[name]).sum()),
            "by_chance": model.tables[name].size * np.exp(-SIGNIFICANT_SCALES) / 2,
        }
        for name, share in EPSILON_SHARES.items()
    }
    n_zones, n_significant = len(model.domain.zone_ids), int(model.tables["clear"][0])
    notes = [MOSTLY_NOISE] * (n_significant < min(MIN_SIGNIFICANT_ZONES, n_zones))
    write_report(out, {"label": PRIVATE_LABEL, "timezone": model.timezone, "tables": tables, "notes": notes})
    n_people = round(model.people_per_bin.sum())
    return {"epsilon": model.epsilon, "people": n_people, "zones": n_zones, "clear_zones": n_significant}


def _train_classical(parameters: TrainGeneratorParameters, out: Path, progress: Progress, source: Source) -> Metrics:
    cutting_share = 0.2 if parameters.method == "hmm" else 0.8  # the other methods fit in no time
    progress.part(0, cutting_share, "Cutting trajectories")
    dataset = split_dataset(source, parameters.linker_parameters)
    train = dataset.trajectories.part(*LABELLED_PARTS)
    venues = Venues.from_trajectories(train)
    places = venues.encode(train)

    fitting = progress.part(cutting_share, 1, "Fitting")
    place_model: PlaceModel
    match parameters.method:
        case "markov":
            place_model = MarkovChain.fit(places, train.lengths)
            metrics = {"transitions": int((place_model.origins < len(venues)).sum())}
        case "hmm":
            if parameters.states > (max_states := MAX_EMISSIONS // len(venues)):
                raise InputError(f"With {len(venues):,} places, choose at most {max_states:,} hidden states.")
            place_model = HiddenMarkovModel.fit(
                places, train.lengths, venues.points, parameters.states, parameters.seed, fitting
            )
            metrics = {"states": len(place_model.emissions)}
        case _:
            place_model = EPRModel.fit(places, train.labels(dataset.people)[train.trajectory_index], venues.points)
            metrics = {"rho": np.round(place_model.rho, 4).item(), "gamma": np.round(place_model.gamma, 4).item()}

    split = dataset.trajectories.table[SPLIT_COLUMNS]
    model = ClassicalModel(
        parameters.model_dump(), read_timezone(source), split, venues, TimeSampler.fit(train), place_model
    )
    model.save(out / MODEL_FOLDER)
    write_report(out, {"label": CLASSICAL_LABELS[parameters.method], "funnel": dataset.funnel})
    sizes = {"trajectories": len(train), "records": len(places), "held_out": len(dataset.trajectories.part("test"))}
    return {"people": len(dataset.people), "places": len(venues), **sizes, **metrics}
