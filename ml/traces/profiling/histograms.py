"""Histograms that are filled chunk by chunk: of any values, and of local times."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ml.traces.profile import OUTLIER_GAP_DAYS, Distribution, Period, Timeline

MIN_EXPONENT, MAX_EXPONENT = -3, 12  # of ten; smaller values count as zero
DIGITS = 5
MIN_MANTISSA, PER_DECADE = 10 ** (DIGITS - 1), 9 * 10 ** (DIGITS - 1)
DIGIT_VALUES = 10.0 ** (np.arange(MIN_EXPONENT, MAX_EXPONENT + 1) - DIGITS + 1)  # of the last digit, by decade

MAX_BARS = 400
MIN_PERIOD_SHARE = 0.2  # of the largest period's records; a smaller period at either end is an outlier
THURSDAY = 3  # the weekday of 1 January 1970


class StreamingHistogram:
    """A histogram and a median in bounded memory.

    It counts values rounded to five significant digits. Rounding keeps their order, so the median has five too.
    """

    def __init__(self, edges: Sequence[float]) -> None:
        self._edges = list(edges)
        self._codes = self._counts = np.zeros(0, np.int64)  # of the rounded values that occur, in order

    def add(self, values: ArrayLike) -> None:
        codes, counts = np.unique(_encode(values), return_counts=True)
        self._codes, positions = np.unique(np.append(self._codes, codes), return_inverse=True)
        self._counts = np.bincount(positions, np.append(self._counts, counts)).astype(np.int64)

    def distribution(self, *, trimmed: bool = True) -> Distribution:
        """The last bin also holds all that lies beyond it. Trimming drops the empty bins at both ends."""
        total = int(self._counts.sum())
        if not total:
            return Distribution(count=0, median=None, edges=[], counts=[])
        below = np.append(0, self._counts.cumsum())
        middle = self._codes[below[1:].searchsorted([(total + 1) // 2, total // 2 + 1])]
        counts = np.diff(below[self._codes.searchsorted(_encode(self._edges[:-1]))], append=total)
        first, last = np.flatnonzero(counts)[[0, -1]] if trimmed else (0, len(counts) - 1)
        return Distribution(
            count=total,
            median=sum(map(_decode, middle.tolist())) / 2,
            edges=self._edges[first : last + 2],
            counts=counts[first : last + 1].tolist(),
        )


def _encode(values: ArrayLike) -> np.ndarray:
    values = np.asarray(values, float)
    clipped = np.clip(values, 10.0**MIN_EXPONENT, 10.0**MAX_EXPONENT)
    decades = np.floor(np.log10(clipped)).astype(np.int64) - MIN_EXPONENT
    digits = np.rint(clipped / DIGIT_VALUES[decades]).astype(np.int64)
    return np.where(values < 10.0**MIN_EXPONENT, 0, 1 + decades * PER_DECADE + digits - MIN_MANTISSA)


def _decode(code: int) -> float:
    decade, digits = divmod(code - 1, PER_DECADE)
    return float(f"{MIN_MANTISSA + digits}e{decade + MIN_EXPONENT - DIGITS + 1}") if code else 0.0


class Calendar:
    """Counts records by local hour, for the timeline and the hours of the week."""

    def __init__(self) -> None:
        self._by_hour: Counter[int] = Counter()

    def add(self, local_times: np.ndarray) -> None:
        hours, counts = np.unique(local_times.astype("datetime64[h]").view(np.int64), return_counts=True)
        self.add_counts(hours.tolist(), counts.tolist())

    def add_counts(self, hours: Sequence[int], counts: Sequence[int]) -> None:
        for hour, count in zip(hours, counts, strict=True):
            self._by_hour[hour] += count

    def period(self) -> Period:
        return _period(self._rows())

    def week(self) -> list[list[int]]:
        return _by_hour_of_week(*self._rows().T)

    def week_hours(self) -> list[list[int]]:
        """How often each hour of the week occurs. Without it, a part of a week would look like a weekly rhythm."""
        return _by_hour_of_week(np.concatenate([np.arange(rows[0, 0], rows[-1, 0] + 1) for rows in self._periods()]))

    def timeline(self) -> Timeline:
        """Counts over time. Small periods over a year from the rest would flatten the chart, and are listed apart."""
        periods = self._periods()
        sizes = np.array([period[:, 1].sum() for period in periods])
        first, last = np.flatnonzero(sizes >= MIN_PERIOD_SHARE * sizes.max())[[0, -1]]
        hours, counts = np.concatenate(periods[first : last + 1]).T
        times = hours.astype("datetime64[h]")
        for unit, code in {"hour": "h", "day": "D", "week": "W", "month": "M", "year": "Y"}.items():  # noqa: B007
            shift = np.timedelta64(THURSDAY * 24 if code == "W" else 0, "h")  # numpy's weeks begin on a Thursday
            bars = (times + shift).astype(f"datetime64[{code}]")
            positions = (bars - bars[0]).astype(int)
            if positions[-1] < MAX_BARS:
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
        """[n, 2]: hours since 1970, in order, and their counts."""
        return np.array(sorted(self._by_hour.items()))


def _by_hour_of_week(hours: np.ndarray, counts: np.ndarray | None = None) -> list[list[int]]:
    return np.bincount((hours + THURSDAY * 24) % 168, counts, 168).astype(int).reshape(7, 24).tolist()


def _period(rows: np.ndarray) -> Period:
    first_day, last_day = (rows[[0, -1], 0] // 24).astype("datetime64[D]").tolist()
    return Period(first_day=first_day, last_day=last_day, records=int(rows[:, 1].sum()))
