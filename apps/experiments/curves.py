"""Several jobs' training charts, overlaid."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import F

from apps.core.charts import Chart
from apps.experiments.charts import BASELINE_COLOUR, COLOURS, DASHED, legend, value_axis, value_format
from apps.jobs.models import Event, Job

Curve = dict[int, float]  # by step
Lines = dict[str, dict[int, Curve]]  # by the line's name, and then by job id


def curves(jobs: Sequence[Job]) -> list[tuple[str, Chart]]:
    """Accuracies come first."""
    charts: dict[tuple[str, str], Lines] = defaultdict(lambda: defaultdict(lambda: defaultdict(dict)))
    events = Event.objects.filter(job__in=jobs, attempt=F("job__attempt"), data__type="metric")
    for job_id, data in events.values_list("job", "data"):
        for line, value in data["values"].items():
            charts[data["chart"], data.get("unit", "Epoch")][line][job_id][data["step"]] = value
    ordered = sorted(charts.items(), key=lambda chart: not _holds_shares(chart[0][0]))
    return [panel for (title, unit), lines in ordered for panel in _panels(jobs, title, unit, lines)]


def _holds_shares(title: str) -> bool:
    return title.lower().endswith("accuracy")


def _panels(jobs: Sequence[Job], title: str, unit: str, lines: Lines) -> Iterator[tuple[str, Chart]]:
    """A colour is a run, so a chart with several lines of its own becomes a chart for each."""
    scoring = jobs[0].declaration.scoring
    baselines = {name: lines[name] for name in (scoring.baseline_lines if scoring else ()) if name in lines}
    own = {name: line for name, line in lines.items() if name not in baselines}
    merged = {job_id: curve for line in own.values() for job_id, curve in line.items()}
    if len(merged) == sum(map(len, own.values())):  # one line a run, though each method may call it by its own name
        yield title, _chart(jobs, unit, merged, baselines, is_share=_holds_shares(title))
    else:
        for name, line in own.items():
            yield f"{title}: {name.lower()}", _chart(jobs, unit, line, baselines, is_share=_holds_shares(title))


def _chart(jobs: Sequence[Job], unit: str, own: dict[int, Curve], baselines: Lines, *, is_share: bool) -> Chart:
    colours = {f"#{job.pk}": colour for job, colour in zip(jobs, COLOURS, strict=False) if job.pk in own}
    place = {"x": "step", "y": "value"}
    marks: list[dict[str, Any]] = []
    label = None if is_share else "Nats"
    for name, line in baselines.items():
        if len(levels := {value for curve in line.values() for value in curve.values()}) == 1:
            colours[name] = BASELINE_COLOUR
            marks.append({"mark": "ruleY", "data": list(levels), "stroke": BASELINE_COLOUR, **DASHED})
        else:
            label = f"{'' if is_share else 'Nats. '}Dashed: each run's own baseline ({name})"
            marks.append({"mark": "line", "data": _points(line), **place, "stroke": "run", **DASHED})
    points, tip = _points(own), {"format": {"y": value_format(is_share=is_share)}}
    last = max((point["step"] for point in points), default=0)
    marks += [
        {"mark": "line", "data": points, **place, "stroke": "run", "strokeWidth": 1.75},
        {"mark": "dot", "data": points, **place, "fill": "run", "r": 1.75, "tip": tip},
    ]
    return {
        "height": 240,
        "marginLeft": 46,
        "x": {"label": unit, "tickFormat": ",d", "domain": [0, max(last, 1)], "ticks": min(max(last, 1), 6)},
        "y": value_axis(label, is_share=is_share) | {"labelArrow": "none"},
        "color": legend(colours),
        "marks": marks,
    }


def _points(line: dict[int, Curve]) -> list[dict[str, Any]]:
    return [
        {"run": f"#{job_id}", "step": step, "value": value}
        for job_id, curve in line.items()
        for step, value in sorted(curve.items())
    ]
