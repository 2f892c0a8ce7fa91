"""A forecast's result page."""

import csv
from datetime import datetime
from pathlib import Path
from typing import Any

from django.http import QueryDict
from django.urls import reverse

from apps.catalog.models import Dataset
from apps.core.tags import counted, percent
from apps.forecasting.training_page import verdict
from apps.jobs.forgetting import forget_in_csv
from apps.jobs.models import Job
from ml.spreadsheets import protect

COUNTS_FILE, ZONES_FILE, PEOPLE_FILE = "zone_counts.parquet", "zones.parquet", "forecast.csv"
MAP_FILES = [COUNTS_FILE, "zone_counts.csv", ZONES_FILE]
BASELINES = {
    "stay": "staying put",
    "day_before": "repeating the day before",
    "frequency": "each person's most frequent zone",
    "markov": "a Markov chain",
}


def forecast_finding(job: Job) -> str:
    report, scores = job.report, job.report["scores"]
    start, hours = datetime.fromisoformat(report["times"][0]), len(report["times"]) * report["slot_minutes"] / 60
    period = f"{f'{hours:g} hours' if hours != 1 else 'hour'} from {start.day} {start:%b %Y, %H:%M}"
    forecast = f"{report['label']} forecast the zones of {counted(report['people'], 'person,people')} for the {period}"
    if not scores:
        if report.get("unscored_people"):
            return f"{forecast}. There is no score, because the model learnt the records that it would be scored on."
        return f"{forecast}; the data set does not say what happened then, so there is no score."
    shares = {row["name"]: row["accuracy"]["value"] for row in scores["rows"] if row["accuracy"]}
    # Staying put is an easy mark where people move a lot, so the best baseline is named too.
    best = max((name for name in BASELINES if name in shares), key=lambda name: shares[name])
    against = " and ".join(f"{percent(shares[name])} for {BASELINES[name]}" for name in dict.fromkeys(["stay", best]))
    position = "held-out position" if "unscored_people" in report else "known position"
    people, slots = counted(scores["people"], "person,people"), counted(scores["slots"], position)
    score = f"the right zone for {percent(shares['sampled'])} of {slots} of {people}, against {against}."
    if (lead := scores.get("lead")) and lead["low"] is not None:
        score += f" That is {verdict(lead)} the best baseline."
    if starts := report.get("backtest_starts"):
        return f"{forecast}. Tried on {counted(len(starts), 'earlier day')}, it named {score}"
    return f"Over the {period}, {report['label']} names {score}"


def forecast_context(job: Job, query: QueryDict) -> dict[str, Any]:
    report = job.report
    dataset = Dataset.objects.filter(links__job=job, links__is_output=False).first()
    forecast = {
        "zones": reverse("forecast-zones", args=[job.pk]),
        "counts": reverse("forecast-counts", args=[job.pk]),
        **{key: report[key] for key in ("times", "seen", "people")},
        "reporting": report.get("reporting"),
        "unscored": report.get("unscored_people", 0),
    }
    return {
        "report": report,
        "scores": report["scores"],
        "forecast": forecast if COUNTS_FILE in job.files else None,
        "backtest_starts": [datetime.fromisoformat(each) for each in report.get("backtest_starts", [])],
        "scored_learnt_people": report["scores"] and report["scores"]["people"] - report.get("scored_new_people", 0),
        "is_known": any(report["seen"]),
        "map": {"bounds": dataset.bounds} if dataset and dataset.bounds else {},
    }


def forget_forecast(job: Job, person: str, files: Path) -> None:
    """The zones' counts go with their rows: less the rows of everyone else, the counts would be this person's track."""
    with (files / PEOPLE_FILE).open(encoding="utf-8", newline="") as file:
        if protect(person) not in (row["user_id"] for row in csv.DictReader(file)):
            return
    forget_in_csv(files / PEOPLE_FILE, person, owner="user_id", change=lambda column, row: row[column])
    for name in MAP_FILES:
        (files / name).unlink(missing_ok=True)
