"""The kinds that fit a generator and sample from one."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import tzfpy
from django.db.models import Q
from django.http import QueryDict

from apps.catalog.models import Asset, Dataset, SavedModel, ZoneSet
from apps.core.tags import counted
from apps.jobs.models import Job
from apps.jobs.registry import Input, Kind, Output, Sequel, names_nobody
from apps.synthesis.audit.kind import AUDIT
from apps.synthesis.audit.words import verdict
from apps.synthesis.comparison.kind import COMPARE
from apps.synthesis.releasing import check_release, release_context, release_preview
from ml.contract import InputError
from ml.synthesis.parameters import GENERATOR_LABELS, UNUSED_BY_MODEL, GenerateParameters, TrainGeneratorParameters
from ml.traces.notices import with_epsilon


def _check_training(inputs: Mapping[str, Asset], parameters: TrainGeneratorParameters) -> None:
    """A data set on another clock than its city's may hold local hours marked as UTC, or true instants."""
    check_release(inputs, parameters)
    if not parameters.spends or parameters.timezone:
        return
    dataset = Dataset.objects.get(pk=inputs["dataset"].pk)
    west, south, east, north = dataset.bounds
    local = tzfpy.get_tz((west + east) / 2, (south + north) / 2)
    noon = datetime.fromisoformat(f"{dataset.first_day}T12:00")
    if local and ZoneInfo(local).utcoffset(noon) != ZoneInfo(dataset.timezone).utcoffset(noon):
        raise InputError(
            f"“{dataset}” has the time zone {dataset.timezone}, but lies in {local}, so its hours can be read in two "
            f"ways. Give a time zone (--timezone): {dataset.timezone} if the hours on its page are the local ones, and "
            f"otherwise {local}.",
            "timezone",
        )


def _training_finding(job: Job) -> str:
    metrics = job.metrics
    if "epsilon" in metrics:
        clear = f" ({metrics['clear_zones']:,} clear of the noise)" if "clear_zones" in metrics else ""
        return (
            f"{job.report['label']} with epsilon {metrics['epsilon']:g} for each person, over "
            f"{counted(metrics['zones'], 'zone')}{clear}. By its noisy count it learnt from about "
            f"{counted(metrics['people'], 'person,people')}."
        )
    return (
        f"{job.report['label']}, fitted on {counted(metrics['trajectories'], 'trajectory,trajectories')} of "
        f"{counted(metrics['people'], 'person,people')} at {counted(metrics['places'], 'place')}. "
        f"Another {metrics['held_out']:,} are held out, to score what it generates."
    )


def _finding(job: Job) -> str:
    records, people = counted(job.metrics["records"], "record"), counted(job.metrics["people"], "person,people")
    return f"{job.report['label']} generated {records} of {people}, under new ids."


def _training_data(inputs: Mapping[str, Asset]) -> Asset | None:
    training = Job.objects.filter(links__asset=inputs.get("model"), links__is_output=True)
    return Dataset.objects.filter(links__job__in=training, links__is_output=False).first()


def _comparison(job: Job) -> Sequel | None:
    real = Dataset.objects.filter(links__job=job, links__is_output=False).first()
    if not (real and job.parameters["compare"]):
        return None
    return Sequel(COMPARE, {"real": real, "synthetic": job.outputs[0].asset}, {"seed": job.parameters["seed"]})


def _generated_context(job: Job, query: QueryDict) -> dict[str, Any]:
    audits = Job.objects.filter(kind=AUDIT.name, state=Job.State.SUCCEEDED, cleared="", project=job.project_id)
    copies = [link.asset_id for link in job.outputs]
    audit = audits.filter(links__role="synthetic", links__asset__in=copies).first()
    caution = with_epsilon(job.report.get("caution", ""), job.report.get("label"))
    return {"audit": audit, "verdict": audit and verdict(audit.report), "caution": caution}


TRAIN_GENERATOR = Kind(
    name="train-generator",
    title="Train generator",
    help="Fit a model of movement in seconds: a private one to share, or a classical one to set beside the networks.",
    icon="topology-ring-3",
    parameters=TrainGeneratorParameters,
    entry_point="ml.synthesis.train:train_generator",
    queue="cpu",
    inputs=(
        Input(
            "dataset",
            Dataset,
            "Check-ins or stays of known people.",
            only=Q(people__gte=2),
            unless="names fewer than two people.",
            as_folder=True,
        ),
        Input("zones", ZoneSet, "For private: the zones to release.", required=False, suggested=Q(pk=None)),
    ),
    check=_check_training,
    preview=release_preview("ml.synthesis.preview:preview_generator"),
    outputs=(Output("model", SavedModel, "{dataset} {method}"),),
    result_template="synthesis/training.html",
    result_context=release_context,
    finding=_training_finding,
    forget=names_nobody,
)

GENERATE = Kind(
    name="generate",
    title="Generate",
    help="Sample a new data set from a trained model, and score it against real data that the model has not seen.",
    icon="sparkles",
    parameters=GenerateParameters,
    entry_point="ml.synthesis.generate:generate",
    queue="gpu",
    saving_share=0.1,
    inputs=(
        Input(
            "model",
            SavedModel,
            "From “Train linker” (STULIG, STUL or TULVAE), “Train PMT” or “Train generator”.",
            only=Q(method__in=GENERATOR_LABELS),
            unless="cannot generate: it only links.",
            unused_by_method=UNUSED_BY_MODEL,
        ),
        Input(
            "dataset",
            Dataset,
            "The real data, to compare with and to take a prefix from. Automatic is what the model was trained on.",
            required=False,
            as_folder=True,
            fallback=_training_data,
            suggested=Q(pk=None),
        ),
    ),
    outputs=(Output("dataset", Dataset, "Generated by {model}", Dataset.Origin.GENERATED),),
    result_template="synthesis/generated.html",
    result_context=_generated_context,
    finding=_finding,
    sequel=_comparison,
    forget=names_nobody,
)
