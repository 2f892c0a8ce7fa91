"""The ready-made schedule that runs every method each week."""

from typing import Any

from apps.accounts.models import Project
from apps.catalog.models import Dataset, ZoneSet
from apps.catalog.zones import zones_around
from apps.jobs.registry import all_kinds
from apps.schedules import choices
from apps.schedules.recipes import Recipe, register_recipe
from apps.schedules.steps import ASSET, STEP, EditorStep


def _weekly_steps(project: Project) -> list[EditorStep]:
    """Every method, on what is new in the inbox. Entropy and PMT come last, as check-ins are too sparse for them."""
    imported = {"dataset": f"{STEP}:1:dataset"}
    like = Dataset.originals(project).first()
    zone_set = zones_around(like) if like else ZoneSet.objects.filter(project=project).order_by("pk").last()
    zoned = imported | ({"zones": f"{ASSET}:{zone_set.pk}"} if zone_set else {})
    steps: list[tuple[str, dict[str, Any]]] = [
        ("import-traces", choices.default_sources(project, all_kinds()["import-traces"], [])),
        ("train-linker", imported),
        ("train-generator", zoned),
        ("generate", {"model": f"{STEP}:3:model"}),
        ("audit", {"synthetic": f"{STEP}:4:dataset"}),
        ("entropy", zoned),
        ("train-pmt", zoned),
    ]
    return [EditorStep(key, all_kinds()[kind], values) for key, (kind, values) in enumerate(steps, 1)]


register_recipe(
    Recipe(
        name="weekly",
        title="Weekly",
        link_text="Run every method each Monday",
        help=(
            "Every Monday this imports what is new, trains a linker, makes and audits a private copy, measures "
            "entropy and trains PMT. The last two need phones or vehicles that report through the day: remove them "
            "for check-ins. Give step 3 a period, and zones or an area, that will cover the coming files."
        ),
        cron="0 2 * * MON",
        steps=_weekly_steps,
    )
)
