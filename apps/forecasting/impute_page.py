"""The result of filling a data set's gaps."""

from typing import Any

from django.http import QueryDict

from apps.catalog.maps import dataset_map
from apps.catalog.models import Dataset
from apps.core.tags import counted, percent
from apps.forecasting import charts
from apps.forecasting.training_page import verdict
from apps.jobs.models import Job


def impute_finding(job: Job) -> str:
    report, trial = job.report, job.report["trial"]
    done = (
        f"{report['label']} filled {counted(report['filled'], 'slot')}, which raises occupancy from "
        f"{percent(report['occupancy_before'])} to {percent(report['occupancy_after'])}"
    )
    if not trial and report.get("hidden_learnt"):
        return f"{done}. There is no check, because the model learnt the records that it would be checked on."
    if not trial:
        return f"{done}. There were too few records to check it on."
    return (
        f"{done}. On records hidden to test it, it is right in {percent(trial['model']['value'])}, "
        f"{verdict(trial['lead'])} taking the nearest known slot ({percent(trial['nearest']['value'])})."
    )


def impute_context(job: Job, query: QueryDict) -> dict[str, Any]:
    return {
        "report": job.report,
        "map": dataset_map(Dataset.objects.get(links__job=job, links__is_output=True), include_filled=True),
        "probability_chart": charts.histogram(job.report["histogram"], "Probability", "Filled records"),
    }
