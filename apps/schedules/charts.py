"""Each metric over a schedule's runs, beside its baselines, as frontend/src/chart.ts draws them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import Any
from zoneinfo import ZoneInfo

from apps.core.formatting import figure, percent
from apps.jobs.models import Job
from apps.jobs.registry import Kind, Measure
from apps.schedules.models import Run

OWN = "This step"
BASELINE_COLOURS = ["var(--baseline)", "#44bb99", "#aa4499", "#cc6677", "#999933", "var(--chance)"]


@dataclass
class StepHistory:
    """One step's jobs over the runs, or their sequels."""

    title: str
    points: list[tuple[int, Job]] = field(default_factory=list)  # each with its run's place on the axis
    changes: list[float] = field(default_factory=list)  # between two runs whose steps were set differently
    charts: list[dict[str, Any]] = field(default_factory=list)

    @property
    def latest(self) -> Job:
        return self.points[-1][1]


def scored_jobs(run: Run) -> Iterator[tuple[int, Job, bool]]:
    """The run's jobs that have metrics, each with its step's position and whether it is a sequel.

    It leaves out jobs that were moved to another project.
    """
    for started in run.started.all():
        for job in () if started.is_kept else started.jobs:  # a kept step counts in the run that started it
            if job.metrics and job.state == Job.State.SUCCEEDED and job.project_id == run.schedule.project_id:
                yield started.position, job, job.pk != started.job_id


def step_histories(runs: Sequence[Run]) -> list[StepHistory]:
    """The runs come oldest first. The last step's track leads, since it holds what the chain is for."""
    found: dict[tuple[int, str, bool], StepHistory] = {}
    order, settings = {}, dict[Any, Any]()
    for index, run in enumerate(runs):
        chain = run.chain
        for position, job, is_sequel in scored_jobs(run):
            key = chain[position].key, job.kind, is_sequel
            history = found.setdefault(key, StepHistory(""))
            history.title = f"{'After step' if is_sequel else 'Step'} {position + 1}: {job.declaration.title}"
            history.points.append((index, job))
            # The steps before it count too, since it takes what they make.
            now = [replace(step, name="", limits={}) for step in chain[: position + 1]]
            if settings.setdefault(key, now) != now:
                history.changes.append(index - 0.5)
            settings[key], order[key] = now, (position, is_sequel)
    for history in found.values():
        names = {name for _, job in history.points for name in job.metrics}
        history.charts = [_chart(history, measure, runs) for measure in measures(history.latest.declaration, names)]
    return [found[key] for key in sorted(found, key=order.__getitem__, reverse=True)]


def measures(kind: Kind, names: Collection[str]) -> list[Measure]:
    """The kind's scores, with those of their baselines that are there, and then its other metrics by name."""
    scores = [
        replace(measure, baselines={name: title for name, title in measure.baselines.items() if name in names})
        for measure in (kind.scoring.measures if kind.scoring else ())
        if measure.name in names
    ]
    others = set(names) - {name for measure in scores for name in (measure.name, *measure.baselines)}
    return scores + [Measure(name, name.replace("_", " ").capitalize(), "", is_share=False) for name in sorted(others)]


def _chart(history: StepHistory, measure: Measure, runs: Sequence[Run]) -> dict[str, Any]:
    def formatted(value: float | None) -> str:
        return (
            "n/a"
            if value is None
            else percent(value)
            if measure.is_share
            else f"{figure(value)} {measure.unit}".strip()
        )

    baselines = zip(measure.baselines.items(), cycle(BASELINE_COLOURS))
    lines = {OWN: (measure.name, "var(--model)")} | {title: (name, colour) for (name, title), colour in baselines}
    rows = [
        {"run": index, "line": line, "value": value, "tip": f"{line}: {formatted(value)}\n{runs[index]}\n{job}"}
        for line, (metric, _) in reversed(lines.items())  # the step's own is drawn last, on top
        for index, job in history.points
        if (value := job.metrics.get(metric)) is not None
    ]
    last, local = len(runs) - 1, [run.created.astimezone(ZoneInfo(run.schedule.timezone)) for run in runs]
    is_count = all(isinstance(row["value"], int) for row in rows) and max(row["value"] for row in rows) >= 5
    position = {"data": rows, "x": "run", "y": "value"}
    spec = {
        "height": 170,
        "marginTop": 22,
        "marginRight": 24,
        "marginBottom": 34,
        "x": {
            "label": None,
            "domain": [-0.5, last + 0.5],
            "ticks": sorted({0, last // 2, last}),
            "tickLabels": [f"{time.day} {time:%b}\n{time:%H:%M}" for time in local],
        },
        "y": {
            "label": None if measure.is_share else measure.unit.capitalize() or measure.title,
            "labelArrow": "none",
            "zero": True,
            "nice": True,
            "grid": True,
            "ticks": 4,
            **({"tickFormat": ".2~%"} if measure.is_share else {"tickFormat": "~s"} if is_count else {}),
        },
        "color": {"domain": list(lines), "range": [colour for _, colour in lines.values()]},
        "marks": [
            {"mark": "ruleX", "data": history.changes, "strokeDasharray": "3 3", "stroke": "var(--chance)"},
            {"mark": "line", **position, "z": "line", "stroke": "line"},
            {"mark": "dot", **position, "fill": "line", "r": 3 if last < 30 else 1.5, "title": "tip", "tip": True},
        ],
    }
    latest = history.latest.metrics
    return {
        "measure": measure,
        "spec": spec,
        "value": formatted(latest.get(measure.name)),
        "baselines": [
            (line, colour, formatted(latest.get(name))) for line, (name, colour) in lines.items() if line != OWN
        ],
    }
