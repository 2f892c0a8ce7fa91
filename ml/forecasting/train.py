"""The entry point that trains a mobility model, and tests it on people and dates that it has not seen."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from ml.contract import InputError, Metrics, Reporter
from ml.forecasting import examining
from ml.forecasting.baselines import Markov
from ml.forecasting.description import Description
from ml.forecasting.model import Model
from ml.forecasting.parameters import LONGEST_CONTEXT, SHORTEST_CONTEXT, TrainPmtParameters
from ml.forecasting.planning import Plan, make_plan, require_memory
from ml.forecasting.pretraining import Pretraining
from ml.forecasting.residents import describe_sample
from ml.forecasting.sequences import Sequences
from ml.forecasting.shapes import Shape
from ml.forecasting.silence import Silence
from ml.forecasting.splitting import PARTS, Parts, Split
from ml.forecasting.study import Study, make_study
from ml.outputs import MODEL_FOLDER, table_file, write_report
from ml.pmt.embeddings.atlas import write_atlas
from ml.progress import Progress
from ml.traces.records import Source, read_timezone
from ml.training.devices import best_device, device_name, gpus, memory_of, problem_with, usable_gpus

FEW_TEST_PEOPLE = 10
MANY_STRANGE_SLOTS = 0.01


def train_pmt(
    parameters: TrainPmtParameters,
    out: Path,
    reporter: Reporter,
    *,
    dataset: Source,
    zones: Path | None = None,
    model: Path | None = None,
) -> Metrics:
    progress, device = Progress(reporter), best_device()
    reporter.device(device_name(device))
    processes = _processes(parameters, device, reporter)
    study = make_study(parameters, dataset, zones, model, progress.part(0, 0.02, "Making sequences"))
    split = study.split()
    sequences, parts = split.sightings.sequences(), split.parts()
    vocabulary = _vocabulary(parts.train, study.base)
    parts = parts.coded_by(pd.Index(vocabulary["zone"]))
    shape = _shape(parameters, study.base, parts.train, len(vocabulary))
    plan = make_plan(parameters, shape, len(parts.train.codes), device.type, processes)
    require_memory(plan, memory_of(device), processes if device.type == "cpu" else 1, processes)
    reporter.log(
        f"{len(parts.train):,} people to train on, {len(parts.validation):,} to validate, {len(parts.test):,} to test. "
        f"{len(vocabulary):,} zones. {shape.label}, size {plan.shape.size}: {plan.steps:,} steps of {plan.windows} "
        f"windows of {shape.context:,} slots, then {plan.imputation_steps:,} for imputation."
    )

    saved = Model.load(model, torch.device("cpu")) if model else None
    school = Pretraining(parameters, plan, parts, vocabulary, device, processes, saved)
    predictor, predicting = school.predictor(progress.part(0.02, 0.58, "Learning to predict"))
    imputer, filling = school.imputer(predictor, progress.part(0.58, 0.86, "Learning to fill gaps"))
    settings = parameters.model_dump() | {name: getattr(plan.shape, name) for name in ("method", "variant", "size")}
    timezone = read_timezone(dataset)
    first_day = pd.Timestamp(sequences.clock.start_of(int(np.median(parts.train.firsts)))).date()
    cutoff = None if split.cutoff is None else sequences.clock.start_of(split.cutoff).item()
    people = _people(split, study)
    learnt = _learnt(parts, people, study.base)
    description = Description(
        plan.shape, study.zones, vocabulary, people, settings, timezone, first_day, cutoff, learnt
    )
    markov, silence = Markov.fit(parts.train, len(vocabulary)), Silence.fit(parts.train, len(vocabulary))
    trained = Model(description, predictor, imputer, markov, silence)
    trained.save(out / MODEL_FOLDER)

    since = int(sequences.firsts.min()) if split.cutoff is None else split.cutoff
    testable = parts.test.take(parts.test.lasts >= since)
    # Their history is read, but it is the scored slots that take the time.
    tested = testable.at_most(plan.test_slots / np.mean(testable.slots >= since), parameters.seed)
    report = _examine(trained, tested, since, plan, parameters.seed, out, progress.part(0.86, 0.98))
    progress.part(0.98, 1, "Mapping the embedding")
    vectors = predictor.zones.detach().cpu().numpy()
    report |= {
        "label": shape.label,
        "size": plan.shape.size,
        "weights": sum(each.numel() for each in predictor.parameters()),
        "context": shape.context,
        "slot_minutes": sequences.clock.minutes,
        "zones": len(vocabulary),
        "parts": split.sizes(),
        "cutoff": None if split.cutoff is None else sequences.clock.text_of(split.cutoff),
        "dates_unseen": bool(learnt["last_slot"].max() < since),  # a saved model may have learnt them
        "funnel": study.census.funnel(),
        "occupancy": float(study.census.passing["occupancy"].mean()),
        "steps": predicting.step,
        "best_step": predicting.best_step,
        "training_seconds": predicting.seconds + filling.seconds,
        "step_seconds": predicting.seconds / predicting.step,
        "sample": describe_sample(sequences, study.population, out),
        "atlas": write_atlas(out / MODEL_FOLDER, out, study.zones, vocabulary, vectors, parameters.seed),
        "notes": [
            *_test_notes(split, len(testable), tested, since, shape),
            *_notes(study, plan, predicting.step + filling.step),
        ],
    }
    write_report(out, report)
    return _metrics(report)


def _processes(settings: TrainPmtParameters, device: torch.device, reporter: Reporter) -> int:
    if device.type == "cpu":
        return settings.processes or 1
    for gpu in filter(problem_with, gpus()):
        reporter.log(f"The GPU {gpu} is left out, because {problem_with(gpu)}.")
    if (settings.processes or 0) > (usable := len(list(usable_gpus()))):
        raise InputError(f"Each process needs a GPU of its own, and this worker can use {usable}.")
    return settings.processes or usable


def _vocabulary(train: Sequences, base: Description | None) -> pd.DataFrame:
    """The zones of the training people. A saved model's keep their rows, and the larger count: the data may overlap."""
    seen = train.zone_counts().query("visits > 0").sort_values("zone")
    return pd.concat([base.vocabulary, seen] if base else [seen]).groupby("zone", sort=False, as_index=False).max()


def _shape(settings: TrainPmtParameters, base: Description | None, train: Sequences, zones: int) -> Shape:
    asked = settings.context or (base.shape.context if base else min(train.clock.week, LONGEST_CONTEXT))
    context = max(min(asked, int(train.lengths.max())), SHORTEST_CONTEXT)  # later columns would never be trained
    if base:
        return replace(base.shape, zones=zones, context=context, smoothing=settings.label_smoothing)
    return Shape(
        settings.method,
        settings.variant,
        settings.size,
        zones,
        context,
        train.clock.day,
        smoothing=settings.label_smoothing,
    )


def _people(split: Split, study: Study) -> pd.DataFrame:
    groups = {name: split.ids(name) for name in PARTS} | {
        "earlier": study.already_learnt,
        "unused": split.ids("unused"),
    }
    table = pd.concat(pd.DataFrame({"person": people, "part": name}) for name, people in groups.items())
    fingerprints = study.census.sightings.fingerprints().reindex(table["person"], fill_value=0)
    return table.assign(fingerprint=fingerprints.to_numpy()).drop_duplicates("person")


def _learnt(parts: Parts, people: pd.DataFrame, base: Description | None) -> pd.DataFrame:
    """Validation people count, since they chose the weights."""
    ends = pd.concat(
        pd.DataFrame({"person": part.people, "last_slot": part.lasts.astype(float)})
        for part in (parts.train, parts.validation)
    )
    own = people[["person", "fingerprint"]].merge(ends)
    return pd.concat([base.learnt, own]).drop_duplicates() if base else own


def _examine(
    model: Model, test: Sequences, since: int, plan: Plan, seed: int, out: Path, progress: Progress
) -> dict[str, Any]:
    slots = plan.spare_slots
    scores, tallies = examining.next_location(model, test, since, progress.part(0, 0.3, "Testing predictions"))
    tallies.to_parquet(table_file(out, "people"), index=False)
    to_fill = test.at_most(max(slots / 8, plan.test_slots / 16) / np.mean(test.slots >= since), seed)
    return {
        "next": scores,
        "history": examining.by_history(
            model, test, since, slots / 3, seed, progress.part(0.3, 0.4, "Testing cold starts")
        ),
        "imputation": examining.imputation(model, to_fill, since, seed, progress.part(0.4, 0.65, "Testing imputation")),
        "forecasts": examining.forecasts(model, test, since, slots, seed, progress.part(0.65, 1, "Testing forecasts")),
    }


def _test_notes(split: Split, testable: int, tested: Sequences, since: int, shape: Shape) -> Iterator[str]:
    if unused := len(split.ids("unused")):
        yield f"People who only appear on the held-out dates, and so were not learnt from: {unused:,}."
    if gone := len(split.ids("test")) - testable:
        yield f"Test people who are not seen on the held-out dates, and so in no score: {gone:,}."
    if len(tested) < testable:
        yield f"To keep to the time, {len(tested):,} of the {testable:,} test people were drawn and scored."
    if len(tested) < FEW_TEST_PEOPLE:
        yield f"Test people: only {len(tested)}. Another fold may give quite different scores."
    if (strange := np.mean(tested.codes[tested.known & (tested.slots >= since)] >= shape.zones)) >= MANY_STRANGE_SLOTS:
        reach = "can only stay in or return to such a zone" if shape.has_memory else "can never name such a zone"
        yield (
            f"Test people spend {strange:.1%} of their slots in zones that no training person visited. The model "
            f"{reach}. These slots count in the accuracies, but not in the loss."
        )


def _notes(study: Study, plan: Plan, steps: int) -> Iterator[str]:
    if steps < (planned := plan.steps + plan.imputation_steps):
        yield f"The time budget ended the training after {steps:,} of {planned:,} steps, so a repeat may differ."
    if study.base:
        yield "This model was fine-tuned from a saved one. People whom that one learnt from, by id, were not tested on."
    if filled := study.census.sightings.filled_records:
        yield f"Records that were filled in by a model were left out: {filled:,}."


def _metrics(report: dict[str, Any]) -> Metrics:
    figures = {name: report[name] for name in ("zones", "weights", "steps", "training_seconds", "step_seconds")}
    figures |= {"people": report["funnel"][-1]["people"], "test_people": report["parts"]["test"]}
    figures |= {name: report["atlas"][name] for name in ("distance_spearman", "distance_pearson")}
    for subset, table in report["next"].items():
        for row in table["rows"] if table and subset == "all" else table["rows"][:1] if table else []:
            prefix = "".join(f"{word}_" for word in (subset, row["name"]) if word not in ("all", "model"))
            for name in ("loss", *(f"acc_at_{top}" for top in examining.TOPS)):
                figures[prefix + name] = row[name] and row[name]["value"]
    for row in report["imputation"]:
        name = f"imputation_acc_{100 * row['removed']:.0f}"
        figures |= {name: row["model"]["value"], f"nearest_{name}": row["nearest"]["value"]}
    return {name: value for name, value in figures.items() if value is not None}
