"""Takes a person out of every delivery of a data set, and so out of every version."""

import tempfile
from pathlib import Path

from apps.catalog import versions
from apps.catalog.models import Dataset, Delivery
from apps.catalog.publishing import keep_provenance
from apps.catalog.staging import delivery_files
from apps.jobs.deletion import discard
from ml.traces import parts
from ml.traces.importing.appending import erased_digest
from ml.traces.provenance import Provenance
from ml.traces.records import count_records


def rewrite_files(dataset: Dataset, provenance: Provenance | None, ids: list[str], folder: str, scratch: Path) -> None:
    """Files that change go to `folder` in storage. The data set's tables and figures are left to `recompute`."""
    for delivery in dataset.deliveries.all():
        with tempfile.TemporaryDirectory(dir=scratch) as name:
            others = parts.of_people(parts.read_tables(*delivery_files([delivery], Path(name))), ids, invert=True)
            parts.write_tables(source := Path(name) / "dataset", others, *dataset.timezone_and_origin)
            if provenance:  # a generated data set has one delivery
                provenance.without(ids).write(source)
                discard(dataset.folder)
                keep_provenance(dataset, source, folder)
            if provenance or count_records(source) < delivery.rows:
                _replace_file(delivery, source, f"{folder}/{delivery.number}")


def recompute(dataset: Dataset, scratch: Path) -> None:
    """The latest version's figures, and each earlier one's digest. Earlier totals still count the person."""
    deliveries = {delivery.number: delivery for delivery in dataset.deliveries.all()}
    for version in dataset.versions.all():
        version.digest = versions.digest_of([deliveries[number] for number in version.deliveries])
        version.save(update_fields=["digest"])
    versions.rebuild(dataset, dataset.held_deliveries(), scratch)


def suppress(dataset: Dataset, person: str) -> None:
    """Keep the person out of later deliveries."""
    dataset = versions.lock(dataset.pk)
    Dataset.objects.filter(pk=dataset.pk).update(erased=sorted({*dataset.erased, erased_digest(dataset.salt, person)}))


def _replace_file(delivery: Delivery, source: Path, folder: str) -> None:
    discard(delivery.folder)
    rewritten = versions.describe(delivery.dataset, source, folder)
    for name in ("folder", "digest", "stored_bytes", "days"):
        setattr(delivery, name, getattr(rewritten, name))
    versions.store(delivery, source)
