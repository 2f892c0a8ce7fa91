"""What came from what. Jobs join assets; a deleted asset keeps its place in the chain."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from apps.accounts.models import Project
from apps.catalog.models import Asset, Dataset, SavedModel
from apps.jobs.models import Link


class Lineage:
    """A project's links, read once. Given assets, only the links that say what they came from and were made into."""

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
        return self._across(asset, lambda here, there: here.is_output and not there.is_output)

    def products(self, asset: Asset) -> list[Asset]:
        return self._across(asset, lambda here, there: there.is_output and not here.is_output)

    def descendants(self, assets: Iterable[Asset], type: str = "") -> list[Asset]:
        """These, and all that was made from them at any remove. With a type, only by way of assets of that type."""
        return reachable(assets, lambda asset: [made for made in self.products(asset) if type in ("", made.type)])

    def models_of(self, datasets: Iterable[Asset]) -> list[Asset]:
        """Those that were trained on these data sets, and those that were fine-tuned from them."""
        trained = [made for each in datasets for made in self.products(each) if made.type == SavedModel.TYPE]
        return self.descendants(trained, SavedModel.TYPE)

    def generated_from(self, datasets: Iterable[Asset]) -> list[Asset]:
        """The generated data sets that came from these, by way of any models."""
        made = {each.pk: each for each in self.descendants(datasets)}
        generated = Dataset.objects.filter(pk__in=made, origin=Dataset.Origin.GENERATED).values_list("pk", flat=True)
        return [made[pk] for pk in generated]

    def connected(self, asset: Asset) -> list[Asset]:
        """The asset, and all that any chain of jobs ties to it."""
        return reachable([asset], lambda asset: self._across(asset, lambda here, there: True))

    def _across(self, asset: Asset, follow: Callable[[Link, Link], bool]) -> list[Asset]:
        pairs = ((here, there) for here in self._of_asset[asset.pk] for there in self._of_job[here.job_id])
        return list(dict.fromkeys(there.asset for here, there in pairs if follow(here, there)))


def reachable(start: Iterable[Asset], neighbours: Callable[[Asset], Iterable[Asset]]) -> list[Asset]:
    found = {asset.pk: asset for asset in start}
    waiting = list(found.values())
    while waiting:
        new = {asset.pk: asset for asset in neighbours(waiting.pop()) if asset.pk not in found}
        found |= new
        waiting += new.values()
    return list(found.values())


def not_deleted(assets: Iterable[Asset]) -> list[Asset]:
    return [asset for asset in assets if not asset.deleted]
