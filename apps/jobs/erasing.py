"""Carries out an erasure, whose changes are one transaction: they happen whole, or not at all."""

import json
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import mkdtemp

from django.db import connection, transaction
from django.db.models import Model, Q
from django.utils import timezone

from apps.accounts.log import Action
from apps.catalog import owners, records, storage
from apps.catalog.models import Asset, Dataset, SavedModel, Upload
from apps.catalog.publishing import empty_dataset, fill_dataset, keep_provenance
from apps.catalog.staging import purge_cache
from apps.core.scratch import scratch_folder
from apps.core.tags import counted
from apps.jobs import ledger, searching
from apps.jobs.deleting import bury, clear_result, discard
from apps.jobs.lineage import Lineage
from apps.jobs.marking import mark, names_any
from apps.jobs.models import Erasure, Job, Link
from apps.jobs.redacting import redact_log, redact_names
from ml.contract import REPORT_FILE
from ml.synthesis.provenance import Provenance, with_aliases
from ml.traces.records import Traces, read_chunks, read_description, write_chunks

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
        redact_log(erasure.project, erasure.person)
    if not erasure.found:
        entries = erasure.project.log.filter(action=Action.ERASED, detail=erasure.in_log)
        entries.update(detail=f"{erasure.in_log}: {'it failed' if erasure.error else 'the id was in no row'}")
    erasure.assets.remove(*Upload.objects.filter(erasures=erasure).values_list("pk", flat=True))  # only searched
    erasure.person, erasure.ended = "", timezone.now()


def _new_files(erasure: Erasure) -> str:
    return f"rewritten/{erasure.pk}"


def _erase(erasure: Erasure, scratch: Path) -> Iterator[str]:
    person, lineage = erasure.person, Lineage(erasure.project)
    # Before anything is locked, since they read whole files.
    uploads = {each: searching.upload_has(each, person) for each in Upload.objects.filter(erasures=erasure)}
    spared = set(Link.objects.filter(asset__in=erasure.left.all()).values_list("job", flat=True))
    imports = set(searching.imports_naming(erasure.project, person)) - spared

    # Locked, so that two erasures from one data set take turns.
    assets = list(Asset.objects.select_for_update(no_key=True, of=["self"]).filter(erasures=erasure).order_by("pk"))
    yield from redact_names(erasure)
    datasets = list(Dataset.objects.filter(erasures=erasure))
    provenances = searching.provenances(datasets, scratch)
    ids = with_aliases(person, provenances.values())
    standing_for = [each for each, provenance in provenances.items() if provenance.names_any(ids)]
    named_in = {*standing_for, *owners.holding(datasets, ids)}
    holders = [each for each in datasets if each in named_in]

    # Nobody can tell any more whether a deleted data set held them. It counts once any data set or model has the id.
    deleted = [each for each in assets if each.deleted and each.type == Dataset.TYPE]
    their_models = SavedModel.objects.filter(pk__in=[model.pk for model in lineage.models_of(deleted)])
    is_known = bool(holders) or any(names_any(model, ids, _folder(scratch)) for model in their_models)
    held = [*holders, *deleted] if is_known else []
    for each, provenance in provenances.items():
        if is_known and not provenance.is_traceable(provenances.values()):
            yield f"“{each}” may still stand for the person: the generated data that tells how is gone. Delete it."
    made = [model.pk for model in lineage.models_of(held)]
    for model in SavedModel.objects.select_for_update(no_key=True).filter(pk__in=made).order_by("pk"):
        mark(model, ids, _folder(scratch), f"{_new_files(erasure)}/model-{model.pk}")
        yield f"Marked the model “{model}”. It cannot name the person, but it remembers their habits. Train it again."

    files = _files_with_person(erasure, uploads, [source for each in held for source in lineage.sources(each)])
    failed = _pks(searching.unfinished(erasure.project).filter(links__asset__in=files))
    touched = Job.objects.filter(Q(links__asset__in=[*_pks(held), *made]) | Q(pk__in=[*imports, *failed]))
    for job in Job.objects.select_for_update(no_key=True).filter(pk__in=touched, cleared="").order_by("pk"):
        if job.pk in imports:
            yield f"Found the id among the rejected rows or the files' names of {job}."
        yield from _erase_from_job(job, erasure, ids, _folder(scratch))
    for upload in Upload.objects.filter(erasures=erasure).order_by("pk"):
        if upload.pk in files or uploads[upload] is None:
            bury(upload)
            why = "had the id" if upload.pk in files else "could not be searched whole"
            yield f"Deleted the uploaded file “{upload}”, which {why}."
    quoting = [job for job in searching.jobs_quoting(erasure.project, person) if job.pk not in spared]
    yield from (_erase_quotation(job, person) for job in quoting)

    # Last, as in a deletion, since it locks the table of all records: any other order could deadlock with one.
    yield from _erase_records({each: provenances.get(each) for each in holders}, erasure, ids, scratch)
    # Under that lock, so that of two projects that erase one person at once, the second sees what the first did.
    yield from ledger.forget(person, erasure.project)
    erasure.found = bool(is_known or imports or files or (quoting and searching.is_distinctive(person)))


def _folder(scratch: Path) -> Path:
    return Path(mkdtemp(dir=scratch))


def _pks(rows: Iterable[Model]) -> list[int]:
    return [row.pk for row in rows]


def _files_with_person(erasure: Erasure, searched: dict[Upload, bool | None], sources: list[Asset]) -> list[int]:
    """By the search, by the analyst's word on a file that was gone, or as the same as a source of their records."""
    uploads = erasure.project.assets.filter(type=Upload.TYPE)
    return [
        *(each.pk for each, has in searched.items() if has),
        *_pks(uploads.filter(erasures=erasure, deleted__lt=erasure.created)),
        *_pks(uploads.filter(digest__in=[source.digest for source in sources])),
    ]


def _erase_quotation(job: Job, person: str) -> str:
    if not searching.is_distinctive(person):
        return (
            f"Left the message of {job}, whose input is gone. It has the id, but perhaps as a line's number or a "
            "count. The form for erasing offers a failed import's message for you to judge."
        )
    _erase_messages(job)
    return f"Removed the message and the log of {job}, which had the id."


def _erase_records(
    datasets: dict[Dataset, Provenance | None], erasure: Erasure, ids: list[str], scratch: Path
) -> Iterator[str]:
    # All are read before any is dropped, since they are read through another connection, which would wait for this one.
    for dataset in datasets:
        records.export(dataset, whole := _folder(scratch))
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
        yield f"Removed the message and the log of {job}, which read the person's rows."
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
