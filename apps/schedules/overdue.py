"""Notices that a vendor has stopped delivering. An empty inbox alone does not show it: the next file may not be due."""

from datetime import timedelta
from itertools import pairwise
from statistics import median

from apps.catalog.models import Dataset
from apps.core.formatting import counted
from apps.jobs import alerts
from apps.schedules.models import Run

GRACE = 1.5  # times the usual wait
JITTER = timedelta(hours=2)  # between a run's start and its append's end
VERSIONS_CONSIDERED = 8


def check(run: Run, dataset: Dataset) -> None:
    """For a run that found nothing to append. It speaks up now if the next run would be too late to."""
    delivered = dataset.versions.filter(number__in=dataset.deliveries.values("number")).exclude(last_day=None)
    if not (run.due and (latest := list(delivered.order_by("-number")[:VERSIONS_CONSIDERED]))):
        return
    gains = [(newer.last_day - older.last_day).days for newer, older in pairwise(latest)]  # type: ignore[operator]
    usual = timedelta(max(median(gains or [dataset.days.count()]), 1))
    since, next_run = latest[0].created, run.schedule.next_due or run.created
    if run.created - since >= usual - JITTER and next_run - since > GRACE * usual:
        text = (
            f"A delivery is overdue. One usually brings {counted(usual.days, 'day')}, "
            f"and the last came on {since.day} {since:%b %Y}."
        )
        run.add_note(text)
        alerts.raise_alert(run.account, dataset, f"overdue after version {latest[0].number}", text)
