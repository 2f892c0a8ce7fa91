"""Estimates the time that a job has left, where its progress allows that."""

from bisect import bisect_right

FIRST_ESTIMATE_SECONDS = 6
MAX_RATE_RATIO = 1.5  # the ratio of the paces in two thirds of the time
# A bar has stalled when it has stood still for this share of the time so far, within these bounds in seconds.
STALL_SHARE, STALL_BOUNDS = 0.1, (5, 300)
MIN_SAMPLE_GAP_SHARE = 0.01  # reports that follow each other within this share of the time so far are not all kept


class EtaEstimator:
    """Times are seconds on any one clock."""

    def __init__(self) -> None:
        self._kept: list[tuple[float, float]] = []  # times and shares
        self._latest = (0.0, 0.0)

    @property
    def share(self) -> float:
        return self._latest[1]

    def report(self, share: float, now: float) -> None:
        if share > self.share:
            self._latest = now, share
        if not self._kept or now - self._kept[-1][0] >= MIN_SAMPLE_GAP_SHARE * (now - self._kept[0][0]):
            self._kept.append((now, self.share))

    def seconds_left(self, now: float) -> float | None:
        """By the last two thirds of the time, since the first holds the start, or the leap to a checkpoint.

        None unless the bar still moves, and has done so about evenly. Until a pause counts as a stall, this rises.
        """
        (moved, share), spent = self._latest, now - self._kept[0][0] if self._kept else 0
        patience = min(max(STALL_SHARE * spent, STALL_BOUNDS[0]), STALL_BOUNDS[1])
        if spent < FIRST_ESTIMATE_SECONDS or now - moved > patience or share >= 1:
            return None
        first, second = (self._share_at(now - spent * thirds / 3) for thirds in (2, 1))
        slower, faster = sorted([second - first, share - second])
        if not 0 < faster <= MAX_RATE_RATIO * slower:
            return None
        return (1 - share) * (spent * 2 / 3) / (share - first)

    def _share_at(self, time: float) -> float:
        return self._kept[bisect_right(self._kept, time, key=lambda report: report[0]) - 1][1]
