"""Carries out an erasure, whose changes are one transaction: they happen whole, or not at all."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from tempfile import mkdtemp

from django.db import connection, transaction
from django.db.models import Q
from django.utils import timezone

from apps.accounts.log import subject_of
from apps.accounts.models import LogEntry, Project
from apps.catalog import owners, records, storage
from apps.catalog.models import NAME_LENGTH, Asset, Dataset, SavedModel, Upload
from apps.catalog.publishing import empty_dataset, fill_dataset, keep_provenance
from apps.catalog.staging import purge_cache
from apps.core.scratch import scratch_folder
from apps.core.tags import counted
from apps.jobs import ledger
from apps.jobs.deleting import bury, clear_result, discard
from apps.jobs.forgetting import hidden
from apps.jobs.lineage import Lineage
from apps.jobs.marking import mark
from apps.jobs.models import Erasure, Job
from ml.contract import REPORT_FILE
from ml.synthesis.provenance import Provenance, with_aliases
from ml.traces.records import Traces, read_chunks, read_description, write_chunks

SHORTEST_ID_IN_NAMES = 5  # “Week 7” is not about the person 7

logger = logging.getLogger(__name__)


def erase(erasure_id: int) -> None:
    """Until it has ended, the sweeper sends it again. So neither step is lost to a failure."""
    for step in (_change, _end):
        with transaction.atomic():
            waiting = Erasure.objects.select_for_update(skip_locked=True).filter(pk=erasure_id, ended=None)
            if not (erasure := waiting.first()):
                return
            with connection.cursor() as cursor:  # or a frozen worker would keep others from it for good
                cursor.execute("SET LOCAL idle_in_transaction_session_timeout = '1h'")
            step(erasure)
            erasure.save()


def _change(erasure: Erasure) -> None:
    if erasure.found is not None or erasure.error:
        return
    storage.delete(_new_files(erasure))  # of a try that was interrupted
    try:
        with transaction.atomic(), scratch_folder("erasure") as scratch:
            erasure.receipt = [*_erase(erasure, scratch), *erasure.receipt]
    except Exception as error:
        logger.exception("%s failed", erasure)
        storage.delete(_new_files(erasure))
        erasure.error = f"Nothing was erased, because of an unexpected {type(error).__name__}. Try again."


def _end(erasure: Erasure) -> None:
    """The log comes after the changes, because until they are committed a download is logged under the old name."""
    if not erasure.error:
        _erase_from_log(erasure.project, erasure.person)
    erasure.person, erasure.ended = "", timezone.now()


def _new_files(erasure: Erasure) -> str:
    return f"rewritten/{erasure.pk}"


def _erase(erasure: Erasure, scratch: Path) -> Iterator[str]:
    person, lineage = erasure.person, Lineage(erasure.project)
    # Locked, so that two erasures from one data set take turns.
    assets = list(Asset.objects.select_for_update(no_key=True, of=["self"]).filter(erasures=erasure).order_by("pk"))
    yield from _erase_from_names(assets, erasure)
    datasets = list(Dataset.objects.filter(erasures=erasure))
    provenances = {each: found for each in datasets if (found := _provenance(each, scratch))}
    ids = with_aliases(person, provenances.values())
    for each, provenance in provenances.items():
        if not provenance.is_traceable(provenances.values()):
            yield f"“{each}” may still stand for the person: the generated data that tells how is gone. Delete it."
    standing_for = [each for each, provenance in provenances.items() if provenance.names_any(ids)]
    named_in = {*standing_for, *owners.holding(datasets, ids)}
    holders = [each for each in datasets if each in named_in]

    # Nobody can tell any more whether a deleted data set held them.
    held = [*holders, *(each for each in assets if each.deleted and each.type == Dataset.TYPE)]
    made = [model.pk for model in lineage.models_of(held)]
    for model in SavedModel.objects.select_for_update(no_key=True).filter(pk__in=made).order_by("pk"):
        mark(model, ids, Path(mkdtemp(dir=scratch)), f"{_new_files(erasure)}/model-{model.pk}")
        yield f"Marked the model “{model}”. It cannot name the person, but it remembers their habits. Train it again."

    # An import's rejected rows may name a person who has no record.
    uploads = [each for each in assets if each.type == Upload.TYPE]
    touched = Job.objects.filter(Q(links__asset__in=[*held, *uploads]) | Q(links__asset__in=made))
    for job in Job.objects.select_for_update(no_key=True).filter(pk__in=touched, cleared="").order_by("pk"):
        yield from _erase_from_job(job, erasure, ids, Path(mkdtemp(dir=scratch)))
    for upload in Upload.objects.filter(erasures=erasure):
        bury(upload)
        yield f"Deleted the uploaded file “{upload}”."
    yield from _erase_from_history(erasure)
    # Last, as in a deletion, since it locks the table of all records: any other order could deadlock with one.
    yield from _erase_records({each: provenances.get(each) for each in holders}, erasure, ids, scratch)
    # Under that lock, so that of two projects that erase one person at once, the second sees what the first did.
    yield from ledger.forget(person, erasure.project)
    erasure.found = bool(holders)


def _provenance(dataset: Dataset, scratch: Path) -> Provenance | None:
    storage.fetch(dataset.folder, dataset.files, folder := Path(mkdtemp(dir=scratch)))
    return Provenance.read(folder)


def _erase_from_names(assets: list[Asset], erasure: Erasure) -> Iterator[str]:
    """A data set is named after its file, and that perhaps after its person."""
    if len(erasure.person) < SHORTEST_ID_IN_NAMES:
        return
    for asset in assets:
        texts = [hidden(erasure.person, text, f"erased-{erasure.pk}") for text in (asset.name, asset.description)]
        if texts != [asset.name, asset.description]:
            asset.name, asset.description = texts[0][:NAME_LENGTH], texts[1]
            asset.save(update_fields=["name", "description"])
            yield f"Took the id out of the name or description of “{asset}”."


def _erase_from_history(erasure: Erasure) -> Iterator[str]:
    """A failed job quotes rows that reached no data set, and jobs and receipts repeat the names of assets."""
    person, jobs = erasure.person, erasure.project.jobs.exclude(state__in=Job.ACTIVE)
    for job in jobs.filter(error__contains=person):
        if hidden(person, job.error) != job.error:
            _erase_messages(job)
            yield f"Removed the message of {job}, which held the id."
    if len(person) < SHORTEST_ID_IN_NAMES:
        return
    for job in jobs.filter(Q(name__contains=person) | Q(cleared__contains=person)):
        job.name, job.cleared = hidden(person, job.name)[:NAME_LENGTH], hidden(person, job.cleared)
        job.save(update_fields=["name", "cleared"])
    for earlier in erasure.project.erasures.filter(receipt__icontains=person):
        earlier.receipt = [hidden(person, line) for line in earlier.receipt]
        earlier.save(update_fields=["receipt"])


def _erase_from_log(project: Project, person: str) -> None:
    """Also from the logs of the projects that its assets were moved from. Who did what to which number stays."""
    entries = LogEntry.objects.filter(name__contains=person).exclude(action__in=LogEntry.OF_MEMBERS)
    if len(person) < SHORTEST_ID_IN_NAMES or not entries.exists():
        return
    ours = [subject_of(row) for rows in (project.assets, project.jobs) for row in rows.defer("files")]
    for entry in entries.filter(Q(subject__in=ours) | Q(subject__in=project.log.values("subject"))):
        entry.name = hidden(person, entry.name)
        entry.save(update_fields=["name"])


def _erase_records(
    datasets: dict[Dataset, Provenance | None], erasure: Erasure, ids: list[str], scratch: Path
) -> Iterator[str]:
    # All are read before any is dropped, since they are read through another connection, which would wait for this one.
    for dataset in datasets:
        records.export(dataset, whole := Path(mkdtemp(dir=scratch)))
        others = (Traces(chunk.records[~chunk.records["person"].isin(ids)]) for chunk in read_chunks(whole))
        write_chunks(scratch / str(dataset.pk), others, *read_description(whole))
    for dataset, provenance in datasets.items():
        before, source = dataset.records + dataset.filled_records, scratch / str(dataset.pk)
        if provenance:
            provenance.without(ids).write(source)
            discard(dataset.folder)
            keep_provenance(dataset, source, f"{_new_files(erasure)}/dataset-{dataset.pk}")
        empty_dataset(dataset)
        fill_dataset(dataset, source)
        if removed := before - dataset.records - dataset.filled_records:
            yield f"Removed {counted(removed, 'record')} from “{dataset}”."
        else:
            yield f"No record of “{dataset}” stands for the person, but its model learnt from their data set."
    transaction.on_commit(purge_cache, robust=True)  # each machine also does so by itself


def _erase_messages(job: Job) -> None:
    job.events.filter(data__type="log").delete()  # logs and errors may quote rows
    if job.error:
        job.error = "This job failed. Its message was removed when a person was erased, since it may have quoted them."
        job.save(update_fields=["error"])


def _erase_from_job(job: Job, erasure: Erasure, ids: list[str], folder: Path) -> Iterator[str]:
    _erase_messages(job)
    if job.state != Job.State.SUCCEEDED:
        return
    if job.declaration.forget is None:
        clear_result(job, "a person was erased from its data")
        yield f"Removed the result of {job}."
        return
    storage.fetch(job.folder, job.files, folder)
    for id in ids:
        job.declaration.forget(job, id, folder)
    (folder / REPORT_FILE).write_text(json.dumps(job.report, indent=2))
    discard(job.folder)
    job.folder, job.erased_people = f"{_new_files(erasure)}/{job.pk}", job.erased_people + 1
    job.files = storage.store(storage.files_in(folder), job.folder)
    job.save(update_fields=["report", "folder", "files", "erased_people"])
    yield f"Took the person out of the tables and downloads of {job}."
