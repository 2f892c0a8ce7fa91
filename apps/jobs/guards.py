"""Locks and checks that keep jobs, deletions, moves and erasures from conflicting."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.accounts.models import Project
from apps.catalog.models import Asset
from apps.jobs.models import Job


@contextmanager
def lock_projects(*projects: Project) -> Iterator[None]:
    """A transaction during which nothing else is submitted, deleted or moved in these projects."""
    with transaction.atomic():
        list(Project.objects.select_for_update(no_key=True).filter(pk__in=[project.pk for project in projects]))
        yield


def require_present(asset: Asset) -> None:
    if not Asset.objects.filter(pk=asset.pk, project=asset.project_id, deleted=None).exists():
        raise ValidationError(f"“{asset}” has just been moved or deleted.")


def require_no_job(assets: Iterable[Asset]) -> None:
    if job := Job.objects.filter(state__in=Job.ACTIVE, links__asset__in=assets).first():
        raise ValidationError(f"{job} has not ended, and needs what this would change. Wait for it, or cancel it.")


def require_no_erasure(assets: Iterable[Asset]) -> None:
    erasing = Asset.objects.filter(erasures__isnull=False, erasures__ended=None)
    if asset := erasing.filter(pk__in=[asset.pk for asset in assets]).first():
        raise ValidationError(f"A person is being erased from “{asset}”. Try again when that has ended.")
