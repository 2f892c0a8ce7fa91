"""All of a kind's scores side by side, with a row for each combination of a sweep, as a paper prints them."""

from collections.abc import Sequence
from dataclasses import dataclass

from apps.experiments.grid import Cell, Grid
from apps.experiments.scores import Score, Yardstick
from apps.jobs.registry import Measure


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
    """Runs that were tested on different items have no best, and no baseline in common."""
    if len(measures) < 2:
        return None
    rows: dict[tuple[int, ...], tuple[list[str], list[Entry]]] = {}
    baselines: dict[str, list[str]] = {}
    for column, measure in enumerate(measures):
        yardstick = Yardstick.of(measure, grid.jobs)
        cells = grid.cells(yardstick)
        best = _best(measure, cells) if same_items else None
        for cell in cells:
            labels = [axis.label(cell.values[axis.setting.name]) for axis in grid.axes]
            _, entries = rows.setdefault(grid.place(next(iter(cell.scores))), (labels, [Entry()] * len(measures)))
            entries[column] = Entry(cell.mean, cell.mean.value == best)
        texts = {cell.mean.baseline_text for cell in cells}
        if same_items and yardstick.baseline and len(texts) == 1:
            baselines.setdefault(yardstick.baseline_title, [""] * len(measures))[column] = texts.pop()
    ordered = [rows[place] for place in sorted(rows)]
    # A baseline that was swept too has its row already.
    baselines = {title: texts for title, texts in baselines.items() if all([title] != row[0] for row in ordered)}
    return ScoreTable(measures, ordered, baselines, any(entry.is_best for row in ordered for entry in row[1]))


def _best(measure: Measure, cells: Sequence[Cell]) -> float | None:
    values = {cell.mean.value for cell in cells}
    return (min if measure.lower_is_better else max)(values) if len(values) > 1 else None
