"""What came from what. Jobs join assets; a deleted asset keeps its place in the chain."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from apps.accounts.models import Project
from apps.catalog.models import Asset, Dataset, SavedModel
from apps.jobs.models import Link


class Lineage:
    """The graph of a project's assets and jobs, read in one query. Given assets, only their direct neighbours."""

    def __init__(self, scope: Project | Iterable[Asset]) -> None:
        if isinstance(scope, Project):
            links = Link.objects.filter(job__project=scope)
        else:
            links = Link.objects.filter(job__in=Link.objects.filter(asset__in=list(scope)).values("job"))
        self._of_job: dict[int, list[Link]] = defaultdict(list)
        self._of_asset: dict[int, list[Link]] = defaultdict(list)
        for link in links.select_related("asset").defer("asset__files"):
            self._of_job[link.job_id].append(link)
            self._of_asset[link.asset_id].append(link)

    def sources(self, asset: Asset) -> list[Asset]:
        return self._neighbours(asset, lambda link, other: link.is_output and not other.is_output)

    def products(self, asset: Asset) -> list[Asset]:
        return self._neighbours(asset, lambda link, other: other.is_output and not link.is_output)

    def descendants(self, assets: Iterable[Asset], type: str = "") -> list[Asset]:
        """These assets and all that derive from them. With a type, only through assets of that type."""
        return reachable(
            assets, lambda asset: [product for product in self.products(asset) if type in ("", product.type)]
        )

    def models_of(self, datasets: Iterable[Asset]) -> list[Asset]:
        """The models trained on these data sets, and those fine-tuned from such models."""
        trained = [
            product for dataset in datasets for product in self.products(dataset) if product.type == SavedModel.TYPE
        ]
        return self.descendants(trained, SavedModel.TYPE)

    def generated_from(self, datasets: Iterable[Asset]) -> list[Asset]:
        """The generated data sets that came from these, by way of any models."""
        product = {asset.pk: asset for asset in self.descendants(datasets)}
        generated = Dataset.objects.filter(pk__in=product, origin=Dataset.Origin.GENERATED).values_list("pk", flat=True)
        return [product[pk] for pk in generated]

    def connected(self, asset: Asset) -> list[Asset]:
        """The asset, and all that any chain of jobs ties to it."""
        return reachable([asset], lambda asset: self._neighbours(asset, lambda link, other: True))

    def _neighbours(self, asset: Asset, follow: Callable[[Link, Link], bool]) -> list[Asset]:
        pairs = ((link, other) for link in self._of_asset[asset.pk] for other in self._of_job[link.job_id])
        return list(
            dict.fromkeys(other.asset for link, other in pairs if follow(link, other) and other.asset_id != asset.pk)
        )


def reachable(start: Iterable[Asset], neighbours: Callable[[Asset], Iterable[Asset]]) -> list[Asset]:
    found = {asset.pk: asset for asset in start}
    frontier = list(found.values())
    while frontier:
        new = {asset.pk: asset for asset in neighbours(frontier.pop()) if asset.pk not in found}
        found |= new
        frontier += new.values()
    return list(found.values())


def not_deleted(assets: Iterable[Asset]) -> list[Asset]:
    return [asset for asset in assets if not asset.deleted]
