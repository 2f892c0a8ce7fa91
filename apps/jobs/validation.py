"""Refuses settings and inputs that cannot work together, from what is stored about those inputs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.core.files.storage import default_storage

from apps.catalog.models import Asset, Dataset, SavedModel, ZoneSet
from apps.jobs.registry import Kind
from ml.contract import InputError
from ml.metadata import Metadata
from ml.model_files import MODEL_FILE, parse_model_file


def check_compatibility(kind: Kind, inputs: Mapping[str, Asset], values: Mapping[str, Any]) -> None:
    parameters = kind.parse(values)
    parameters.check({name: metadata_of(asset) for name, asset in inputs.items()})
    if kind.check:
        kind.check(inputs, parameters)


@contextmanager
def as_validation_error() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise ValidationError({error.field or NON_FIELD_ERRORS: str(error)}) from error


def metadata_of(asset: Asset) -> Metadata:
    """Empty for a model while storage is unreachable. The job then makes the checks itself."""
    if asset.type == Dataset.TYPE:
        return _dataset_metadata(Dataset.of(asset))
    match asset.subclass.objects.get(pk=asset.pk):
        case ZoneSet() as zones:
            return Metadata(attributes=list(zones.ranges))
        case SavedModel() as model if MODEL_FILE in model.files:
            with suppress(OSError), default_storage.open(f"{model.folder}/{MODEL_FILE}") as file:
                return Metadata(model=parse_model_file(file.read()))
    return Metadata()


def _dataset_metadata(dataset: Dataset) -> Metadata:
    profile = dataset.profile and (dataset.profile.get("with_filled") or dataset.profile)
    return Metadata(
        observed_records=dataset.records,
        filled_records=dataset.filled_records,
        has_owners=profile and profile["owner"] is not None,
        people=None if dataset.since and dataset.people else dataset.people,
        is_whole=not dataset.since,
        splits=profile and profile.get("splits"),
        days=(dataset.first_day, dataset.last_day) if dataset.first_day and dataset.last_day else None,
    )
