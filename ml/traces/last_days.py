"""The setting by which any job reads only a data set's latest days. Whoever stages the data set applies it."""

from collections.abc import Mapping
from datetime import date, timedelta
from statistics import median_high

from ml.contract import Parameters, setting

LAST_DAYS = "last_days"
STRAY_SHARE = 0.05  # of the median day's records


class LastDays(Parameters):
    last_days: int | None = setting(
        None,
        "Last days",
        "Read only this many local days, counted back from the data set's last. Empty reads all.",
        unit="days",
        advanced=True,
        ge=1,
        le=36_500,
    )


def last_regular_day(records_by_day: Mapping[date, int]) -> date | None:
    """The last day, but for a few records that a wrong clock has put after a gap."""
    if not (days := sorted(records_by_day)):
        return None
    few, last = STRAY_SHARE * median_high(records_by_day.values()), days[-1]
    while records_by_day[day := days.pop()] < few:
        if (day - days[-1]).days > 1:
            last = days[-1]
    return last


def first_of_last_days(last_day: date, days: int) -> date:
    return last_day - timedelta(days - 1)
