"""Finds where one person is, and asks a worker to erase them; erasing.py does it."""

from collections.abc import Collection
from dataclasses import dataclass

from apps.accounts.access import require_editor
from apps.accounts.log import Action, Actor, record
from apps.accounts.models import Account
from apps.catalog import owners
from apps.catalog.models import Asset, Dataset, Upload
from apps.jobs import guards, states
from apps.jobs.lineage import Lineage, reach
from apps.jobs.models import Erasure


@dataclass(frozen=True)
class Holder:
    """A data set with records under the id."""

    dataset: Dataset
    is_derived: bool  # the data set that was asked about, or made from it
    is_related: bool  # from the same source, so the id means the same person


def find_holders(dataset: Dataset, person: str) -> list[Holder]:
    lineage = Lineage(dataset.project)
    uploads = list(dataset.project.assets.filter(type=Upload.TYPE).defer("files"))

    def kin(asset: Asset) -> list[Asset]:
        same_file = [upload for upload in uploads if upload.digest == asset.digest]
        near = lineage.sources(asset) + lineage.products(asset) + same_file
        return [each for each in near if each.type in (Dataset.TYPE, Upload.TYPE)]

    derived = {asset.pk for asset in lineage.descendants([dataset], Dataset.TYPE)}
    related = {asset.pk for asset in reach([dataset], kin)}
    return [
        Holder(each, each.pk in derived, each.pk in related)
        for each in owners.holding(Dataset.objects.filter(project=dataset.project).order_by("pk"), [person])
    ]


def request_erasure(account: Account, dataset: Dataset, person: str, others: Collection[Dataset] = ()) -> Erasure:
    """Erase the person from these data sets and from all that was made from them."""
    require_editor(account, dataset.project)
    with guards.changing(dataset.project):
        for each in (dataset, *others):
            guards.require_present(each)
        lineage = Lineage(dataset.project)

        # Nobody can pick a deleted data set, yet its models and their results may still name the person.
        def deleted_kin(asset: Asset) -> list[Asset]:
            near = lineage.sources(asset) + lineage.products(asset)
            return [each for each in near if each.deleted and each.type == Dataset.TYPE]

        datasets = reach(lineage.descendants([dataset, *others], Dataset.TYPE), deleted_kin)
        datasets += [each for each in lineage.generated_from(datasets) if each not in datasets]
        models = lineage.models_of(datasets)
        files = [source.digest for each in datasets for source in lineage.sources(each) if source.type == Upload.TYPE]
        assets = [*datasets, *models, *dataset.project.assets.filter(type=Upload.TYPE, digest__in=files)]
        guards.require_no_job(assets)
        spared = Dataset.objects.filter(project=dataset.project).exclude(pk__in=[each.pk for each in datasets])
        left = len(owners.holding(spared, [person]))
        receipt = [f"Data sets that were not ticked, and still have records under this id: {left:,}."] if left else []
        erasure = Erasure.objects.create(project=dataset.project, account=account, person=person, receipt=receipt)
        erasure.assets.set(asset.pk for asset in assets)
        for each in dict.fromkeys([dataset, *others]):
            record(Actor(account), dataset.project, Action.ERASED, each, f"erasure #{erasure.pk}")
    send(erasure)
    return erasure


def send(erasure: Erasure) -> None:
    states.send_task("jobs.erase", erasure.pk, "io")
