"""Renames, moves and deletes assets for a member, and says so in the log."""

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.accounts.log import Action, Actor, record
from apps.accounts.models import Project
from apps.catalog.models import Asset
from apps.jobs import deletion, guards
from apps.jobs.lineage import Lineage, not_deleted
from apps.jobs.models import Erasure, Job


def check_name(asset: Asset, name: str) -> None:
    if not name.isprintable():
        raise ValidationError("A name is one line of text.")
    if asset.subclass.objects.filter(project=asset.project_id, name=name).exclude(pk=asset.pk).exists():
        raise ValidationError(f"There is already a {asset.noun} named “{name}”. Choose another name.")


def check_move(asset: Asset, target: Project) -> list[Asset]:
    """All that would move. A job's page shows what it took, so assets that jobs tie together stay together."""
    moving = Lineage(asset.project).connected(asset)
    guards.require_no_job(moving)
    guards.require_no_erasure(moving)
    for each in not_deleted(moving):
        if each.subclass.objects.filter(project=target, name=each.name).exists():
            raise ValidationError(f"“{target}” already has a {each.noun} named “{each}”. Rename one of them first.")
    return moving


def move(by: Actor, asset: Asset, target: Project) -> None:
    with guards.lock_projects(asset.project, target):
        guards.require_present(asset)
        moving = check_move(asset, target)
        for each in not_deleted(moving):
            record(by, asset.project, Action.MOVED, each, f"to the project “{target}”")
            record(by, target, Action.MOVED, each, f"here from the project “{asset.project}”")
        Job.objects.filter(links__asset__in=moving).update(project=target)
        Asset.objects.filter(pk__in=[each.pk for each in moving]).update(project=target)
        # A receipt that also names what stays behind is not for the other project's eyes.
        Erasure.objects.filter(assets__in=moving).exclude(assets__project=asset.project).update(project=target)


@transaction.atomic
def delete(by: Actor, asset: Asset, *, with_derived: bool = False) -> list[Asset]:
    deleted = deletion.delete(asset, with_derived=with_derived)
    for each in deleted:
        record(by, asset.project, Action.DELETED, each)
    return deleted
