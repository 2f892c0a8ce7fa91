"""A sweep's runs by the values of its settings, and one score over each cell's seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from apps.experiments.models import Sweep
from apps.experiments.scores import Score, Yardstick
from apps.experiments.sweeping import SEED
from apps.experiments.words import assigned, shown
from apps.jobs.models import Job
from apps.jobs.registry import Setting


@dataclass(frozen=True)
class Axis:
    setting: Setting
    values: list[Any]

    @property
    def is_numeric(self) -> bool:
        return all(type(value) in (int, float) for value in self.values)

    @property
    def labels(self) -> list[str]:
        return [self.label(value) for value in self.values]

    def label(self, value: Any) -> str:
        return self.setting.labels.get(value) or shown(value)

    def describe(self, value: Any) -> str:
        text, unit = assigned(self.setting.title, self.label(value)), self.setting.unit_to_add
        return f"{text} {unit}" if unit and value is not None else text


@dataclass(frozen=True)
class Cell:
    """The runs that differ only in their seed, and have the score."""

    values: dict[str, Any]  # by setting
    scores: dict[Job, Score]

    @property
    def least(self) -> float:
        return min(score.value for score in self.scores.values())

    @property
    def most(self) -> float:
        return max(score.value for score in self.scores.values())

    @cached_property
    def mean(self) -> Score:
        """Of each part. So its interval is that of a typical run, and is not narrowed by the seeds."""

        def of(part: str) -> Any:
            values = [getattr(score, part) for score in self.scores.values()]
            return None if None in values else fmean(values)

        return Score(next(iter(self.scores.values())).measure, *map(of, ("value", "low", "high", "baseline")))


@dataclass(frozen=True)
class Grid:
    sweep: Sweep
    jobs: Sequence[Job]  # as they were started

    @cached_property
    def axes(self) -> list[Axis]:
        settings = {setting.name: setting for setting in self.jobs[0].declaration.settings}
        axes = [
            Axis(settings[name], list(dict.fromkeys(job.parameters[name] for job in self.jobs)))
            for name in self.sweep.settings
        ]
        for axis in axes:
            if all(value is None or type(value) in (int, float) for value in axis.values):
                axis.values.sort(key=lambda value: (value is not None, value))
        return axes

    @property
    def title(self) -> str:
        return " and ".join(axis.setting.title for axis in self.axes)

    @property
    def seeds(self) -> int:
        return len({job.parameters.get(SEED) for job in self.jobs})

    @property
    def ended(self) -> int:
        return sum(not job.is_active for job in self.jobs)

    @property
    def is_active(self) -> bool:
        return self.ended < len(self.jobs)

    @property
    def progress(self) -> float:
        return fmean(job.progress if job.is_active else 1 for job in self.jobs)

    @property
    def states(self) -> list[tuple[str, int]]:
        counts = [(state, sum(job.state == state for job in self.jobs)) for state in Job.State.values]
        return [(state, count) for state, count in counts if count]

    def place(self, job: Job) -> tuple[int, ...]:
        return tuple(axis.values.index(job.parameters[axis.setting.name]) for axis in self.axes)

    def cells(self, yardstick: Yardstick) -> list[Cell]:
        cells: dict[tuple[int, ...], Cell] = {}
        for job in sorted(self.jobs, key=self.place):
            if score := yardstick.score(job):
                values = {axis.setting.name: job.parameters[axis.setting.name] for axis in self.axes}
                cells.setdefault(self.place(job), Cell(values, {})).scores[job] = score
        return list(cells.values())

    def describe(self, cell: Cell) -> str:
        return " and ".join(axis.describe(cell.values[axis.setting.name]) for axis in self.axes)
