"""The jobs that a page offers for an asset."""

from apps.catalog.models import Asset, Dataset, SavedModel, ZoneSet
from apps.jobs.registry import Input, Kind, kinds_taking
from ml.traces.profile import Profile
from ml.traces.profiling.suitability import verdicts


def offers(asset: Asset) -> list[tuple[Kind, Input]]:
    """The likeliest next step first."""
    likely = _likely(asset)
    return sorted(kinds_taking(asset), key=lambda offer: offer[0].name not in likely)


def _likely(asset: Asset) -> list[str]:
    if asset.type == ZoneSet.TYPE:
        return ["train-pmt"]
    if asset.type != Dataset.TYPE or not (dataset := asset if isinstance(asset, Dataset) else asset.dataset).profile:
        return []
    if dataset.origin == Dataset.Origin.GENERATED:
        return ["audit"]
    if not dataset.people:
        return ["link"] if SavedModel.objects.filter(project=dataset.project_id).exists() else []
    return [verdict.kind for verdict in verdicts(Profile.model_validate(dataset.profile)) if verdict.suits == "yes"]
