"""Deletes assets, with the results that repeat their content, and frees rows, files and caches."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from apps.catalog import backup_lock, pending_tables, storage
from apps.catalog.models import Asset, Dataset, Upload
from apps.catalog.staging import purge_cache
from apps.jobs import guards
from apps.jobs.lineage import Lineage, not_deleted
from apps.jobs.models import Discarded, Job, Link

UNUSED_UPLOAD_LIFE = timedelta(days=1)


def results_lost_with(assets: Iterable[Asset]) -> QuerySet[Job]:
    """A result shows the records of what its job took and made, so it cannot stay when they go."""
    shown = [asset for asset in assets if asset.type != Upload.TYPE]
    linked = Link.objects.filter(asset__in=shown).values("job")
    return Job.objects.filter(pk__in=linked, state=Job.State.SUCCEEDED, cleared="")


def delete(asset: Asset, *, with_derived: bool = False) -> list[Asset]:
    """Raises ValidationError, and deletes nothing, while any of it is in use."""
    with guards.lock_projects(asset.project):
        guards.require_present(asset)
        if not backup_lock.try_acquire_shared():
            raise ValidationError("A backup is being made. Try again when it has ended.")
        doomed = not_deleted(Lineage(asset.project).descendants([asset])) if with_derived else [asset]
        guards.require_no_job(doomed)
        guards.require_no_erasure(doomed)
        # An erasure from another data set may be rewriting an import's rejected rows.
        list(results_lost_with(doomed).select_for_update(no_key=True).order_by("pk").values("pk"))
        for each in doomed:
            for job in results_lost_with([each]):
                clear_result(job, f"the {each.noun} “{each}” was deleted")
        for each in doomed:
            purge_asset(each)
    return doomed


def release_uploads(uploads: QuerySet[Upload], *, even_unused: bool = False) -> None:
    """An upload holds columns that nobody mapped, so it goes once it is imported, or after a day of not being."""
    spent = Q(links__job__state=Job.State.SUCCEEDED) | Q(created__lt=Now() - UNUSED_UPLOAD_LIFE)
    for upload in (
        (uploads if even_unused else uploads.filter(spent)).exclude(links__job__state__in=Job.ACTIVE).distinct()
    ):
        with suppress(ValidationError), guards.lock_projects(upload.project):
            guards.require_no_erasure([upload])
            if Upload.objects.filter(pk=upload.pk).exclude(links__job__state__in=Job.ACTIVE).exists():
                purge_asset(upload)


def clear_result(job: Job, reason: str) -> None:
    for table in job.declaration.tables.values():
        table._default_manager.filter(job=job).delete()
    job.events.filter(data__type="log").delete()
    discard(job.folder)
    job.report, job.cleared, job.folder, job.files = {"finding": job.finding}, reason, "", []
    job.save(update_fields=["report", "cleared", "folder", "files"])


def discard(folder: str) -> None:
    """Remove a folder from storage, once the transaction that stops naming it has committed."""
    if folder:
        Discarded.objects.create(folder=folder)
    transaction.on_commit(free_space, robust=True)


def free_space() -> None:
    """What a backup is copying, or storage cannot remove now, is left to the sweeper."""
    purge_cache()
    pending_tables.drop_abandoned()
    for discarded in Discarded.objects.all():
        with transaction.atomic():
            if not backup_lock.try_acquire_shared():
                return
            storage.delete(discarded.folder)
            discarded.delete()


def purge_asset(asset: Asset) -> None:
    """Leave only the bare row, and that only where a job names it."""
    from apps.catalog.publishing import empty_dataset  # brings in pandas, which the sweeper never needs

    whole = asset.subclass.objects.get(pk=asset.pk)
    if isinstance(whole, Dataset):
        empty_dataset(whole)
    discard(whole.folder)
    whole.delete(keep_parents=True)
    row = Asset.objects.filter(pk=asset.pk)
    row.update(deleted=Now(), folder="", files=[], description="", stored_bytes=0)
    row.filter(links=None).delete()
