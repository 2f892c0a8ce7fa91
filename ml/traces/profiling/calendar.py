"""Records over time and by hour of the week, on the local clock."""

from collections import Counter

import numpy as np

from ml.traces.profile import OUTLIER_GAP_DAYS, Period, Timeline

MOST_BARS = 400
STRAY_SHARE = 0.2  # of the records of the fullest period
THURSDAY = 3  # the weekday of 1 January 1970


class Calendar:
    def __init__(self) -> None:
        self._by_hour: Counter[int] = Counter()

    def add(self, local_times: np.ndarray) -> None:
        hours, counts = np.unique(local_times.astype("datetime64[h]").view(np.int64), return_counts=True)
        self._by_hour.update(dict(zip(hours.tolist(), counts.tolist(), strict=True)))

    def period(self) -> Period:
        return _period(self._rows())

    def week(self) -> list[list[int]]:
        return _by_hour_of_week(*self._rows().T)

    def week_hours(self) -> list[list[int]]:
        """In ten days some weekdays come twice, and their totals would pass for a weekly rhythm."""
        return _by_hour_of_week(np.concatenate([np.arange(rows[0, 0], rows[-1, 0] + 1) for rows in self._periods()]))

    def timeline(self) -> Timeline:
        """Small periods at either end, over a year from the rest, are set aside: they would squeeze it into one bar."""
        periods = self._periods()
        sizes = np.array([period[:, 1].sum() for period in periods])
        first, last = np.flatnonzero(sizes >= STRAY_SHARE * sizes.max())[[0, -1]]
        hours, counts = np.concatenate(periods[first : last + 1]).T
        times = hours.astype("datetime64[h]")
        for unit, code in {"hour": "h", "day": "D", "week": "W", "month": "M", "year": "Y"}.items():  # noqa: B007
            shift = np.timedelta64(THURSDAY * 24 if code == "W" else 0, "h")  # numpy's weeks begin on a Thursday
            bars = (times + shift).astype(f"datetime64[{code}]")
            positions = (bars - bars[0]).astype(int)
            if positions[-1] < MOST_BARS:
                break
        starts = (bars[0] + np.arange(positions[-1] + 2)) - shift
        return Timeline(
            unit=unit,  # type: ignore[arg-type]
            starts=np.datetime_as_string(starts, "m" if unit == "hour" else "D").tolist(),
            counts=np.bincount(positions, counts).astype(int).tolist(),
            strays=[_period(np.concatenate(side)) for side in (periods[:first], periods[last + 1 :]) if side],
        )

    def _periods(self) -> list[np.ndarray]:
        rows = self._rows()
        return np.split(rows, np.flatnonzero(np.diff(rows[:, 0]) > OUTLIER_GAP_DAYS * 24) + 1)

    def _rows(self) -> np.ndarray:
        return np.array(sorted(self._by_hour.items()))


def _by_hour_of_week(hours: np.ndarray, counts: np.ndarray | None = None) -> list[list[int]]:
    return np.bincount((hours + THURSDAY * 24) % 168, counts, 168).astype(int).reshape(7, 24).tolist()


def _period(rows: np.ndarray) -> Period:
    first_day, last_day = (rows[[0, -1], 0] // 24).astype("datetime64[D]").tolist()
    return Period(first_day=first_day, last_day=last_day, records=int(rows[:, 1].sum()))
