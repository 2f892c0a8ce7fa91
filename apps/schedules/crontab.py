"""When a cron expression is due in a time zone."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from django.core.exceptions import ValidationError
from django.utils import dateformat, timezone

FIELDS = "minute, hour, day of the month, month and day of the week"


def check_cron(cron: str) -> None:
    if len(cron.split()) != 5:  # cronsim also takes six, with seconds and other rules for clock changes
        raise ValidationError(f"Give five fields: {FIELDS}. “30 2 * * MON” is 02:30 on Mondays.")
    try:
        first = next(due_times(cron, "UTC", timezone.now()), None)
    except CronSimError as error:
        field = str(error).removeprefix("Bad ").replace("-of-", " of the ")
        raise ValidationError(f"The {field} is not valid. The five fields are {FIELDS}.") from error
    if first is None:
        raise ValidationError("No day matches this, so it would never run.")


def due_times(cron: str, zone: str, after: datetime) -> Iterator[datetime]:
    """The times after `after` at which the expression is due, in UTC and strictly increasing.

    A fixed time that the clocks skip is due when they land, and one that they repeat is due on its first pass. With a
    star for the minute or the hour, the expression follows the clock as it passes.
    """
    for local in CronSim(cron, after.astimezone(ZoneInfo(zone))):
        # Asked during the second pass of a repeated hour, cronsim answers with times of the first.
        if (due := local.astimezone(UTC)) > after:
            yield (after := due)


def upcoming(cron: str, zone: str) -> dict[str, Any]:
    """The expression in words, with its next five times."""
    runs = [format_local(due, zone) for due in islice(due_times(cron, zone, timezone.now()), 5)]
    return {"words": describe(cron), "zone": zone, "runs": runs}


def describe(cron: str) -> str:
    return CronSim(cron, timezone.now()).explain()


def format_local(instant: datetime, zone: str) -> str:
    """The local time with its zone's abbreviation, which tells the two passes of a repeated hour apart."""
    local = instant.astimezone(ZoneInfo(zone))
    return f"{dateformat.format(local, 'D j M Y, H:i')} {local.tzname()}"
