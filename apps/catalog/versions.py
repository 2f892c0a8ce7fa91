"""Makes a data set's versions. The caller holds the transaction, so a change happens whole or not at all."""

import hashlib
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from apps.catalog import figures, owners, pending_tables, records, storage
from apps.catalog.models import Dataset, Delivery, Version
from apps.catalog.staging import delivery_files
from ml.progress import ProgressCallback, between, side_by_side, silent
from ml.traces import parts
from ml.traces.records import RECORDS_FILE, count_records, read_description

# Not its name or description, which may have been edited meanwhile.
SAVED_FIELDS = [
    *("digest", "stored_bytes", "folder", "files"),
    *(field.name for field in Dataset._meta.local_fields if not field.primary_key and field.name != "erased"),
]


@dataclass(frozen=True)
class Overlap:
    """How a new delivery stands to those that a data set holds."""

    new: Path  # a data set of the records that none of them has
    repeated: int
    conflicts: Counter[int]  # new records at an instant at which their person has another, by that one's delivery
    amid: Counter[int]  # new records between two that their person has in a delivery, by that delivery


def lock(dataset_id: int) -> Dataset:
    """Its latest version, which nobody else can add to until the transaction ends."""
    return Dataset.objects.select_for_update(no_key=True, of=["self"]).get(pk=dataset_id)


def describe(dataset: Dataset, source: Path, folder: str, file_names: Sequence[str] = ()) -> Delivery:
    """The delivery that these records would be, not yet stored. Its file is to lie under `folder`."""
    days: Counter[str] = Counter()
    for table in parts.read_tables(source / RECORDS_FILE):
        dates, rows = np.unique(parts.local_times(table, dataset.timezone).astype("M8[D]"), return_counts=True)
        days.update(dict(zip(map(str, dates), rows.tolist(), strict=True)))
    names = "\0".join(sorted(name.rpartition("/")[2] for name in file_names))
    return Delivery(
        dataset=dataset,
        folder=f"{folder}/records",
        digest=storage.digest(source),
        stored_bytes=(source / RECORDS_FILE).stat().st_size,
        days=dict(days),
        source=hashlib.sha256(f"{dataset.salt}{names}".encode()).hexdigest() if names else "",
    )


def store(delivery: Delivery, source: Path) -> None:
    storage.store([source / RECORDS_FILE], delivery.folder)
    delivery.save()


def overlap(delivery: Delivery, source: Path, held: Iterable[Delivery], scratch: Path) -> Overlap:
    """Reads only the deliveries that share a day with the new one."""
    others = [other for other in held if not other.days.keys().isdisjoint(delivery.days)]
    conflicts: Counter[int] = Counter()
    amid: Counter[int] = Counter()
    if not others:
        return Overlap(source, 0, conflicts, amid)
    timezone, origin = read_description(source)

    def new_records() -> Iterator[pa.Table]:
        for merged in parts.merge([*delivery_files(others, scratch), source / RECORDS_FILE], timezone, delivery.dates):
            is_new = merged.parts == len(others)
            conflicting = merged.conflicts_with[is_new & (merged.conflicts_with >= 0)]
            conflicts.update(others[position].number for position in conflicting)
            amid.update({other.number: int(merged.amid(part)[is_new].sum()) for part, other in enumerate(others)})
            yield merged.records.filter(is_new)

    written = parts.write_tables(new := Path(tempfile.mkdtemp(dir=scratch)), new_records(), timezone, origin)
    return Overlap(new, delivery.rows - written, conflicts, amid)


def first(
    dataset: Dataset, source: Path, folder: str, file_names: Sequence[str] = (), progress: ProgressCallback = silent
) -> None:
    delivery = describe(dataset, source, folder, file_names)
    delivery.number = dataset.version = 1
    store(delivery, source)
    publish(dataset, [delivery], source, progress)


def append(dataset: Dataset, delivery: Delivery, source: Path, new: Path, progress: ProgressCallback = silent) -> None:
    """Add the delivery in `source`, of whose records those in `new` repeat none. It may replace another."""
    held = [other for other in dataset.held_deliveries() if other.number != delivery.replaces]
    has_totals = dataset.version > 1 and not delivery.replaces
    delivery.number = dataset.version = dataset.version + 1
    store(delivery, source)
    if has_totals:
        publish(dataset, [*held, delivery], new, progress, is_addition=True)
    else:
        rebuild(dataset, [*held, delivery], source.parent, progress)


def take_back(dataset: Dataset, delivery: Delivery, scratch: Path, progress: ProgressCallback = silent) -> None:
    """Make a version without the delivery. One that it replaced counts again."""
    numbers = {other.number for other in dataset.held_deliveries()} - {delivery.number} | {delivery.replaces}
    dataset.version += 1
    rebuild(dataset, [other for other in dataset.deliveries.all() if other.number in numbers], scratch, progress)


def rebuild(dataset: Dataset, held: list[Delivery], scratch: Path, progress: ProgressCallback = silent) -> None:
    """Compute the latest version anew from these deliveries' files."""
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        tables = parts.combine(delivery_files(held, Path(name)), dataset.timezone)
        parts.write_tables(source := Path(name) / "dataset", tables, *dataset.timezone_and_origin)
        publish(dataset, held, source, progress)


def empty(dataset: Dataset) -> None:
    """Drop its tables."""
    for table in (records.RECORDS, *figures.TABLES):
        table.drop(dataset)


def digest_of(deliveries: Sequence[Delivery]) -> str:
    digests = [delivery.digest for delivery in deliveries]
    return digests[0] if len(digests) == 1 else hashlib.sha256(" ".join(digests).encode()).hexdigest()


def publish(
    dataset: Dataset, held: list[Delivery], source: Path, progress: ProgressCallback = silent, is_addition: bool = False
) -> None:
    """`source` has all records of the version or, for an addition, the new ones."""
    is_in_postgis = count_records(source) + (dataset.records if is_addition else 0) <= records.MAX_RECORDS
    others = dataset.deliveries.exclude(pk__in=[delivery.pk for delivery in held])
    with figures.workspace(dataset, source.parent) as computed, ThreadPoolExecutor(1) as thread:
        earlier = computed.fetch_kept() if is_addition else None
        withdrawn = [] if is_addition else delivery_files(others, computed.scratch)
        # PostgreSQL keeps one core busy with the records, which leaves another for the figures.
        on_measured, on_loaded = side_by_side(2, between(0, 0.8, progress))
        computing = thread.submit(copy_context().run, computed.compute, source, earlier, withdrawn, on_measured)
        partition = [records.load(dataset, source, on_loaded)] if is_in_postgis and not is_addition else []
        if is_in_postgis and is_addition:
            records.add(dataset, source, on_loaded)
        on_loaded(1)
        computing.result()
        loaded = computed.load()
    # Last, since pages wait from here until the commit.
    if owners.OWNERS.size(dataset):  # a new data set has nothing to drop, and need not wait for a backup
        for table in figures.TABLES if is_in_postgis and is_addition else (records.RECORDS, *figures.TABLES):
            table.drop(dataset)
    pending_tables.publish([*partition, *loaded])
    tables = sum(table.size(dataset) for table in (records.RECORDS, *figures.TABLES))
    dataset.digest = digest_of(held)
    dataset.stored_bytes = tables + sum(dataset.deliveries.values_list("stored_bytes", flat=True))
    dataset.save(update_fields=SAVED_FIELDS)
    own = {name: getattr(dataset, name) for name in ("digest", "records", "people", "first_day", "last_day")}
    numbers = {"deliveries": [delivery.number for delivery in held]}
    Version.objects.update_or_create(dataset=dataset, number=dataset.version, defaults=own | numbers)
    if partition:
        records.attach(dataset)
