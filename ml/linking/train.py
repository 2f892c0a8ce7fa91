"""The entry point that trains a linker and tests it beside the count linker."""

import json
from pathlib import Path

import numpy as np

from ml.contract import Metrics, Reporter
from ml.linking.best.rehearsal import comes_later
from ml.linking.counts import CountLinker
from ml.linking.model import DIVERGENCES_FILE, SPLIT_COLUMNS, Model
from ml.linking.parameters import GENERATIVE_METHODS, METHOD_LABELS, NEURAL_METHODS, TrainLinkerParameters
from ml.linking.ranking import CalibratedLinker, calibrate, predict_with_ranks
from ml.linking.results import Background, Truth, write_results
from ml.linking.shortlist import Regions, describe_shortlists
from ml.linking.splits import (
    CONTROL_TEST,
    LABELLED_PARTS,
    NOT_AMONG,
    PARTS,
    LinkingDataset,
    TrainingSplits,
    split_dataset,
)
from ml.outputs import MODEL_FOLDER
from ml.progress import Progress
from ml.stulig.timing import TimeSampler
from ml.traces.records import Traces


def train_linker(parameters: TrainLinkerParameters, out: Path, reporter: Reporter, *, dataset: Traces) -> Metrics:
    # Where preparing ends and where testing starts, as shares of the time.
    prepared, fitted = {"counts": (0.4, 0.6), "best": (0.01, 0.85)}.get(parameters.method, (0.01, 0.95))
    progress = Progress(reporter)
    progress.part(0, prepared, "Cutting trajectories")
    study = split_dataset(dataset, parameters)
    test = study.trajectories.part("test")
    transductive = parameters.is_transductive
    parts = TrainingSplits(
        study.trajectories.part("train"),
        study.trajectories.part("validation"),
        test.anonymous().take(np.full(len(test), transductive)),
        study.people,
    )
    sizes = dict(zip(PARTS, map(len, (parts.train, parts.validation, test)), strict=True))
    reporter.log(
        f"{len(study.people):,} people. Trajectories: {sizes['train']:,} to train on, "
        f"{sizes['validation']:,} to validate, {sizes['test']:,} to test."
    )

    fitting = progress.part(prepared, fitted, "Counting visits")
    counts, counts_accuracy = _fit_counts(parts)
    method, history = counts, None
    if parameters.method == "counts":
        reporter.device("CPU")
    elif parameters.method == "best":
        from ml.linking.best.linker import fit_best  # torch takes seconds to import, and counts need none

        by_time = _tests_the_future(study, parameters)
        method, history = fit_best(parts, parameters, reporter, fitting, counts_accuracy, by_time=by_time)
        test = study.trajectories.part("test", CONTROL_TEST)
    else:
        from ml.linking.neural import fit_network

        method, history = fit_network(parts, parameters, reporter, fitting, counts_accuracy)
    model = Model(parameters, dataset.timezone, study.people, study.trajectories.table[SPLIT_COLUMNS], method, counts)
    model.save(out / MODEL_FOLDER)
    if history and parameters.method in GENERATIVE_METHODS:
        TimeSampler.fit(parts.train.concat(parts.validation)).save(out / MODEL_FOLDER)
        (out / MODEL_FOLDER / DIVERGENCES_FILE).write_text(json.dumps(history.divergences))
    training = history.summary() if history else None

    shortlist = _test_shortlists(study, parameters) if parameters.shortlists_by_region else None
    notes = _notes(parameters, study)
    background = Background(study.funnel, transductive, sizes, shortlist, training, notes)
    testing = progress.part(fitted, 1, "Testing")
    truth = Truth.of(test, study.people, study.roster)
    return write_results(out, model, test, truth, background, settings=parameters, progress=testing)


def _tests_the_future(study: LinkingDataset, settings: TrainLinkerParameters) -> bool:
    if settings.split != "given":
        return settings.split == "chronological"
    table = study.trajectories.table
    return comes_later(table["started"][table["part"] == "test"], table["started"][table["part"].isin(LABELLED_PARTS)])


def _fit_counts(parts: TrainingSplits) -> tuple[CalibratedLinker, float]:
    """The count linker on all labelled data, and the validation accuracy of one that has not seen that part."""
    final = CountLinker.fit(parts.train.concat(parts.validation), parts.people)
    if not len(parts.validation):
        return CalibratedLinker(final), 0.0
    trial, truth = CountLinker.fit(parts.train, parts.people), parts.validation.labels(parts.people)
    accuracy = (predict_with_ranks(trial, parts.validation, truth, len(parts.people))[1] == 1).mean()
    return CalibratedLinker(final, calibrate(trial, parts.validation, truth, len(parts.people)).temperature), float(
        accuracy
    )


def _test_shortlists(study: LinkingDataset, settings: TrainLinkerParameters) -> dict[str, float] | None:
    labelled, test = study.trajectories.part(*LABELLED_PARTS), study.trajectories.part("test")
    labels = test.labels(study.people)
    if (labels < 0).all():
        return None
    regions = Regions(labelled, labelled.labels(study.people), len(study.people), settings.region_metres)
    return describe_shortlists(regions.shortlists(test, settings.shortlist_size), labels)


def _notes(settings: TrainLinkerParameters, study: LinkingDataset) -> list[str]:
    notes, label = [], METHOD_LABELS[settings.method]
    fields = {name: field for name, field in TrainLinkerParameters.model_fields.items() if name in settings.unused}
    if settings.method not in NEURAL_METHODS:
        del fields["transductive"]  # stored schedules hold it for every method, though nobody chose it
    if changed := [f"“{field.title}”" for name, field in fields.items() if getattr(settings, name) != field.default]:
        notes.append(f"These settings were changed, but have no effect on this run ({label}): {', '.join(changed)}.")
    if settings.venues_only and "venues_only" not in settings.unused:
        notes.append(
            f"{label} links by venues alone, as published, while STULIG and the count linker also see hours and "
            "positions. Switch off “Baselines see venues only” to compare them on the same inputs."
        )
    if settings.max_people and study.roster["why_not_assessed"].str.startswith(NOT_AMONG).any():
        notes.append(
            "Only the busiest people were kept, and they are the easiest to name. Leave “Most people” empty to assess "
            "everyone with enough records."
        )
    if settings.split == "random":
        notes.append("A random split tests on the same weeks that it trains on, which flatters every linker.")
    if (study.trajectories.records["file_venue"] == "").any():
        notes.append("Where a record names no venue, its H3 cell (about 130 m across) stands in for one.")
    tested, learned = (study.trajectories.part(*names).table for names in (["test"], LABELLED_PARTS))
    if copies := tested["fingerprint"].isin(learned["fingerprint"]).sum():
        notes.append(
            f"{copies:,} of the {len(tested):,} test trajectories have the very times and places of one in training, "
            "which flatters every linker."
        )
    return notes
