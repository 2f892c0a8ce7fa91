"""Gives each data set that only PostGIS holds, as earlier releases stored it, a file and a first version."""

from django.db import transaction

from apps.catalog import records, storage, versions
from apps.catalog.models import Dataset
from apps.core.scratch import scratch_folder


def store_as_files() -> None:
    """One data set at a time, so that an interrupted upgrade goes on where it stopped. No digest changes."""
    for pk in Dataset.objects.filter(version=0).values_list("pk", flat=True):
        with scratch_folder("upgrade") as scratch, transaction.atomic():
            dataset, folder = versions.lock(pk), storage.new_folder(f"upgrade {pk}")
            if not records.RECORDS.size(dataset):  # its records are lost, which `doctor` reports
                Dataset.objects.filter(pk=pk).update(version=1)
                continue
            storage.delete(folder)  # of a try that was interrupted
            records.export(dataset, source := scratch / "dataset")
            delivery = versions.describe(dataset, source, folder)
            delivery.number = dataset.version = 1
            delivery.digest = dataset.digest
            versions.store(delivery, source)
            versions.publish(dataset, [delivery], source)
            dataset.versions.update(created=dataset.created)
