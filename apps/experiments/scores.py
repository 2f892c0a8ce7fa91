"""A job's metrics, each with the baseline and the interval that its kind declares."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from apps.experiments.formatting import format_range, format_score
from apps.jobs.models import Job
from apps.jobs.registry import Measure


@dataclass(frozen=True)
class Score:
    measure: Measure
    value: float
    low: float | None
    high: float | None
    baseline: float | None

    def __str__(self) -> str:
        return format_score(self.measure, self.value)

    @property
    def interval(self) -> str:
        return "" if self.low is None or self.high is None else format_range(self.measure, self.low, self.high)

    @property
    def baseline_text(self) -> str:
        return "" if self.baseline is None else format_score(self.measure, self.baseline)


@dataclass(frozen=True)
class Scorer:
    """Reads one measure from several jobs, each against the same baseline: the strongest on average."""

    measure: Measure
    baseline: str | None  # the name of the baseline's metric

    @classmethod
    def of(cls, measure: Measure, jobs: Sequence[Job]) -> "Scorer":
        values = {name: [job.metrics[name] for job in jobs if name in job.metrics] for name in measure.baselines}
        means = {name: fmean(scores) for name, scores in values.items() if scores}
        strongest = min if measure.lower_is_better else max
        return cls(measure, strongest(means, key=means.__getitem__) if means else None)

    @property
    def baseline_title(self) -> str:
        return self.measure.baselines[self.baseline] if self.baseline else ""

    def score(self, job: Job) -> Score | None:
        """A job whose result was removed keeps its metrics, but not their intervals."""
        name, scoring = self.measure.name, job.declaration.scoring
        if job.metrics.get(name) is None:
            return None
        intervals = scoring.intervals(job.report) if scoring and scoring.intervals and not job.cleared else {}
        bounds = intervals.get(name, {})
        baseline = job.metrics.get(self.baseline)
        return Score(self.measure, job.metrics[name], bounds.get("low"), bounds.get("high"), baseline)


def declared_measures(jobs: Sequence[Job]) -> list[Measure]:
    """The kind's measures that any of these jobs has."""
    scoring = jobs[0].declaration.scoring
    measures = scoring.measures if scoring else ()
    return [measure for measure in measures if any(measure.name in job.metrics for job in jobs)]


def other_measures(jobs: Sequence[Job]) -> list[Measure]:
    """The remaining metrics, under their own names."""
    known = {name for measure in declared_measures(jobs) for name in (measure.name, *measure.baselines)}
    names = {name for job in jobs for name in job.metrics} - known
    return [Measure(name, name, "", is_share=False) for name in sorted(names)]


def score_columns(jobs: Sequence[Job]) -> dict[str, list[float | None]]:
    """Every metric for a download, with a cell for each job: the scores first, each with its interval."""
    columns: dict[str, list[float | None]] = {}
    for measure in declared_measures(jobs):
        scores = [Scorer(measure, None).score(job) for job in jobs]
        columns[measure.name] = [score.value if score else None for score in scores]
        if any(score and score.interval for score in scores):
            columns[f"{measure.name}_low"] = [score.low if score else None for score in scores]
            columns[f"{measure.name}_high"] = [score.high if score else None for score in scores]
    others = sorted({name for job in jobs for name in job.metrics} - columns.keys())
    return columns | {name: [job.metrics.get(name) for job in jobs] for name in others}
