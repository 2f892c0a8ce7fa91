"""Estimates the time that a job has left, where its progress allows that."""

from bisect import bisect_right

FIRST_ESTIMATE_SECONDS = 6
MAX_RATE_RATIO = 1.5  # the largest ratio between the rates of the last two thirds of the elapsed time
# A bar has stalled when it has stood still for this share of the time so far, within these bounds in seconds.
STALL_SHARE, STALL_BOUNDS = 0.1, (5, 300)
MIN_SAMPLE_GAP_SHARE = 0.01  # reports that follow each other within this share of the time so far are not all kept


class EtaEstimator:
    """Collects a job's progress reports. Times are seconds on any one clock."""

    def __init__(self) -> None:
        self._samples: list[tuple[float, float]] = []  # times and shares
        self._latest = (0.0, 0.0)

    @property
    def share(self) -> float:
        return self._latest[1]

    def report(self, share: float, now: float) -> None:
        if share > self.share:
            self._latest = now, share
        if not self._samples or now - self._samples[-1][0] >= MIN_SAMPLE_GAP_SHARE * (now - self._samples[0][0]):
            self._samples.append((now, self.share))

    def seconds_left(self, now: float) -> float | None:
        """Extrapolates from the last two thirds of the elapsed time, since the first has start-up or a resume.

        None unless progress is still being made, at a roughly even rate. During a pause that is not yet a stall, it
        rises.
        """
        (last_change, share), elapsed = self._latest, now - self._samples[0][0] if self._samples else 0
        stall_seconds = min(max(STALL_SHARE * elapsed, STALL_BOUNDS[0]), STALL_BOUNDS[1])
        if elapsed < FIRST_ESTIMATE_SECONDS or now - last_change > stall_seconds or share >= 1:
            return None
        first, second = (self._share_at(now - elapsed * thirds / 3) for thirds in (2, 1))
        slower, faster = sorted([second - first, share - second])
        if not 0 < faster <= MAX_RATE_RATIO * slower:
            return None
        return (1 - share) * (elapsed * 2 / 3) / (share - first)

    def _share_at(self, time: float) -> float:
        return self._samples[bisect_right(self._samples, time, key=lambda report: report[0]) - 1][1]
