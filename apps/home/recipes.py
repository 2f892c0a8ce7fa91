"""The ready-made schedule that runs every method each week."""

from typing import Any

from apps.accounts.models import Project
from apps.catalog.models import Dataset, ZoneSet
from apps.catalog.zones import zones_around
from apps.jobs.registry import all_kinds
from apps.schedules import choices
from apps.schedules.recipes import Recipe, register_recipe
from apps.schedules.steps import ASSET, PREVIOUS, STEP, EditorStep

LAST_DAYS = 28


def _weekly_steps(project: Project) -> list[EditorStep]:
    """Every method, on a data set that grows. Entropy and PMT come last, as check-ins are too sparse for them."""
    imported = {"dataset": f"{STEP}:1:dataset"}
    like = Dataset.originals(project).first()
    zone_set = zones_around(like) if like else ZoneSet.objects.filter(project=project).order_by("pk").last()
    zoned = imported | ({"zones": f"{ASSET}:{zone_set.pk}"} if zone_set else {})
    steps: list[tuple[str, dict[str, Any]]] = [
        (
            "import-traces",
            choices.default_sources(project, all_kinds()["import-traces"], []) | {"append_to": f"{PREVIOUS}:dataset"},
        ),
        ("train-linker", imported),
        ("train-generator", zoned),
        ("generate", {"model": f"{STEP}:3:model"}),
        ("audit", {"synthetic": f"{STEP}:4:dataset"}),
        ("entropy", zoned | {"last_days": LAST_DAYS}),
        ("train-pmt", zoned | {"last_days": LAST_DAYS, "model": f"{PREVIOUS}:model"}),
    ]
    return [EditorStep(key, all_kinds()[kind], values) for key, (kind, values) in enumerate(steps, 1)]


register_recipe(
    Recipe(
        name="weekly",
        title="Weekly",
        link_text="Run every method each Monday",
        help=(
            "Every Monday this appends what is new to one data set, trains a linker, makes and audits a private copy, "
            "measures entropy and fine-tunes last week's PMT. The last two read the last four weeks, and need phones "
            "or vehicles that report through the day: remove them for check-ins. "
            "Give step 3 a period, and zones or an area, that will cover the coming files."
        ),
        cron="0 2 * * MON",
        steps=_weekly_steps,
    )
)
