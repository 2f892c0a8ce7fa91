"""A score against each of a sweep's settings, with a line for each value of the other."""

from collections.abc import Iterator, Sequence
from typing import Any

from apps.core.charts import Chart
from apps.experiments.charts import BASELINE_COLOUR, COLOURS, DASHED, legend, value_axis, value_format
from apps.experiments.grid import Axis, Cell, Grid
from apps.experiments.scores import Yardstick
from apps.experiments.words import assigned

LOG_RATIO = 10  # of the largest value to the smallest
DODGE_PIXELS = 7  # between the lines, so that their intervals stay apart
LEVEL_CHARACTERS = 60  # of all an axis's labels; more would overlap in a chart half a page wide


def sweep_charts(
    grid: Grid, yardstick: Yardstick, cells: Sequence[Cell], *, intervals: bool
) -> Iterator[tuple[str, Chart]]:
    for axis in grid.axes:
        other = next((each for each in grid.axes if each is not axis), None)
        if other is None or len(other.values) <= len(COLOURS):  # the cap on runs leaves one chart at least
            yield f"{yardstick.measure.title} by {axis.setting.title}", _chart(axis, other, yardstick, cells, intervals)


def _chart(axis: Axis, other: Axis | None, yardstick: Yardstick, cells: Sequence[Cell], intervals: bool) -> Chart:
    measure = yardstick.measure
    lines = {measure.title: list(cells)}
    if other:
        lines = {
            assigned(other.setting.title, other.label(value)): [
                cell for cell in cells if cell.values[other.setting.name] == value
            ]
            for value in other.values
        }
    colours = dict(zip(lines, COLOURS, strict=False))
    marks: list[dict[str, Any]] = []
    means = {name: [_point(axis, cell) | {"line": name} for cell in line] for name, line in lines.items()}
    if yardstick.baseline:
        marks += _baselines(axis, means, colours, yardstick.baseline_title)
    for number, (name, points) in enumerate(means.items()):
        place = {"x": "x", "dx": (number - (len(lines) - 1) / 2) * DODGE_PIXELS}
        bounded = [point for point in points if intervals and point["low"] is not None]
        seeds = [{"x": point["x"], "value": value, "line": name} for point in points for value in point["each"]]
        marks += [
            {"mark": "ruleX", "data": bounded, **place, "y1": "low", "y2": "high", "stroke": "line", "opacity": 0.35},
            {"mark": "dot", "data": seeds, **place, "y": "value", "stroke": "line", "r": 2.5, "strokeWidth": 1},
            {"mark": "line", "data": points, **place, "y": "value", "stroke": "line", "strokeWidth": 2},
            {"mark": "dot", "data": points, **place, "y": "value", "fill": "line", "r": 4},
        ]
    # One unseen mark holds the tooltip, since each mark with its own would show them all at once.
    tip = {"format": {"y": value_format(is_share=measure.is_share), "x": False}}
    everything = [point for points in means.values() for point in points]
    channels = {axis.setting.title: "label", "seeds": "seeds"} | ({"with": "line"} if other else {})
    marks.append({"mark": "dot", "data": everything, "x": "x", "y": "value", "r": 0, "channels": channels, "tip": tip})
    return {
        "height": 340,
        "marginLeft": 52,
        "marginBottom": 78 if _is_crowded(axis) else 38,
        "x": _scale(axis),
        "y": value_axis(measure.title, is_share=measure.is_share),
        "color": legend(colours),
        "marks": marks,
    }


def _point(axis: Axis, cell: Cell) -> dict[str, Any]:
    value, mean = cell.values[axis.setting.name], cell.mean
    return {
        "x": value if axis.is_numeric else axis.label(value),
        "label": axis.label(value),
        "seeds": len(cell.scores),
        "each": [score.value for score in cell.scores.values()] if len(cell.scores) > 1 else [],
        **{part: getattr(mean, part) for part in ("value", "low", "high", "baseline")},
    }


def _baselines(
    axis: Axis, means: dict[str, list[dict[str, Any]]], colours: dict[str, str], title: str
) -> list[dict[str, Any]]:
    """One dashed line where all lines share their baseline, which joins the legend; otherwise one in each's colour."""
    known = [point for points in means.values() for point in points if point["baseline"] is not None]
    shared = {point["x"]: point["baseline"] for point in known}
    if all(abs(point["baseline"] - shared[point["x"]]) < 1e-9 for point in known):
        colours[title] = BASELINE_COLOUR
        if max(shared.values(), default=0) - min(shared.values(), default=0) < 1e-9:
            return [{"mark": "ruleY", "data": known[:1], "y": "baseline", "stroke": BASELINE_COLOUR, **DASHED}]
        order = axis.values if axis.is_numeric else axis.labels
        known = [{"x": x, "baseline": shared[x], "line": title} for x in order if x in shared]
    place = {"data": known, "x": "x", "y": "baseline", "stroke": "line"}
    return [{"mark": "line", **place, **DASHED}, {"mark": "dot", **place, "r": 3, "symbol": "times"}]


def _is_crowded(axis: Axis) -> bool:
    return not axis.is_numeric and sum(map(len, axis.labels)) > LEVEL_CHARACTERS


def _scale(axis: Axis) -> dict[str, Any]:
    if not axis.is_numeric:
        return {
            "label": axis.setting.heading,
            "type": "point",
            "domain": axis.labels,
            "tickRotate": -35 * _is_crowded(axis),
        }
    first, last = axis.values[0], axis.values[-1]
    is_log = first > 0 and last / first >= LOG_RATIO
    return {
        "label": f"{axis.setting.heading}, log scale" if is_log else axis.setting.heading,
        "type": "log" if is_log else "linear",
        "domain": [first, last],
        "ticks": axis.values,
        "tickFormat": ",~g",
        "inset": 36,
    }
