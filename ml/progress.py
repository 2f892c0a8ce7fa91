"""A job's progress bar, shared out among its stages."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self, TypeVar

from ml.contract import Reporter

ProgressCallback = Callable[[float], None]  # takes the share of some work that is done
Item = TypeVar("Item")

LEAST_ADVANCE = 0.001  # so that a loop over rows does not report each


def silent(share: float) -> None:
    """The progress of work that nobody watches."""


def between(start: float, end: float, progress: ProgressCallback) -> ProgressCallback:
    """For a piece of the work that takes up these shares of it."""
    return lambda share: progress(start + (end - start) * share)


@dataclass(frozen=True)
class LocalProgress:
    """Reports in this process, and is silent in any other that it is sent to."""

    progress: ProgressCallback

    def __call__(self, share: float) -> None:
        self.progress(share)

    def __reduce__(self) -> tuple[type[Self], tuple[ProgressCallback]]:
        return type(self), (silent,)


def side_by_side(tasks: int, progress: ProgressCallback) -> list[ProgressCallback]:
    """One for each of the tasks, which run at once and count alike."""
    shares = [0.0] * tasks

    def advance(task: int, share: float) -> None:
        shares[task] = share
        progress(sum(shares) / tasks)

    return [partial(advance, task) for task in range(tasks)]


def tracked(
    items: Iterable[Item], total: float, progress: ProgressCallback, size: Callable[[Item], float] = lambda item: 1
) -> Iterator[Item]:
    """The items, each of which counts as done when the next is asked for. Their sizes add up to ``total``."""
    done = reported = 0.0
    for item in items:
        yield item
        if (done := done + size(item)) - reported > LEAST_ADVANCE * total:
            progress((reported := done) / total)


@dataclass(frozen=True)
class Progress:
    """A stretch of the bar. Call it with the share of that stretch that is done."""

    reporter: Reporter
    stage: str = ""
    start: float = 0.0
    end: float = 1.0

    def __call__(self, share: float) -> None:
        self.reporter.progress(self._at(share), self.stage)

    def part(self, start: float, end: float, stage: str = "") -> Self:
        """Begin a stage, or a piece of this one, that takes up these shares of this stretch."""
        part = type(self)(self.reporter, stage or self.stage, self._at(start), self._at(end))
        part(0)
        return part

    def _at(self, share: float) -> float:
        return float(self.start * (1 - share) + self.end * share)
