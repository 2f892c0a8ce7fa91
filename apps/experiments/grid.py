"""A sweep's runs arranged by the values of its settings, with their scores averaged over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from apps.experiments.formatting import format_assignment, format_setting
from apps.experiments.models import Sweep
from apps.experiments.scores import Score, Scorer
from apps.experiments.sweeps import SEED
from apps.jobs.models import Job
from apps.jobs.registry import Measure, Setting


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
        return self.setting.labels.get(value) or format_setting(value)

    def describe(self, value: Any) -> str:
        text, unit = format_assignment(self.setting.title, self.label(value)), self.setting.unit_to_add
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
        """The mean of each field over the seeds, so the interval is a typical run's and is not narrowed."""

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

    def cells(self, scorer: Scorer) -> list[Cell]:
        cells: dict[tuple[int, ...], Cell] = {}
        for job in sorted(self.jobs, key=self.place):
            if score := scorer.score(job):
                values = {axis.setting.name: job.parameters[axis.setting.name] for axis in self.axes}
                cells.setdefault(self.place(job), Cell(values, {})).scores[job] = score
        return list(cells.values())

    def describe(self, cell: Cell) -> str:
        return " and ".join(axis.describe(cell.values[axis.setting.name]) for axis in self.axes)


@dataclass(frozen=True)
class Entry:
    score: Score | None = None
    is_best: bool = False


@dataclass(frozen=True)
class ScoreTable:
    measures: Sequence[Measure]
    rows: list[tuple[list[str], list[Entry]]]  # the settings' values, and an entry for each measure
    baselines: dict[str, list[str]]  # by title, with a text for each measure
    marks_best: bool


def score_table(grid: Grid, measures: Sequence[Measure], *, same_items: bool) -> ScoreTable | None:
    """All of a kind's scores, with a row for each combination. Runs on different test items have no best."""
    if len(measures) < 2:
        return None
    rows: dict[tuple[int, ...], tuple[list[str], list[Entry]]] = {}
    baselines: dict[str, list[str]] = {}
    for column, measure in enumerate(measures):
        scorer = Scorer.of(measure, grid.jobs)
        cells = grid.cells(scorer)
        best = _best(measure, cells) if same_items else None
        for cell in cells:
            labels = [axis.label(cell.values[axis.setting.name]) for axis in grid.axes]
            _, entries = rows.setdefault(grid.place(next(iter(cell.scores))), (labels, [Entry()] * len(measures)))
            entries[column] = Entry(cell.mean, cell.mean.value == best)
        texts = {cell.mean.baseline_text for cell in cells}
        if same_items and scorer.baseline and len(texts) == 1:
            baselines.setdefault(scorer.baseline_title, [""] * len(measures))[column] = texts.pop()
    ordered = [rows[place] for place in sorted(rows)]
    # A baseline that was swept too has its row already.
    baselines = {title: texts for title, texts in baselines.items() if all([title] != row[0] for row in ordered)}
    return ScoreTable(measures, ordered, baselines, any(entry.is_best for row in ordered for entry in row[1]))


def _best(measure: Measure, cells: Sequence[Cell]) -> float | None:
    values = {cell.mean.value for cell in cells}
    return (min if measure.lower_is_better else max)(values) if len(values) > 1 else None
