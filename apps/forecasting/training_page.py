"""The result of training a mobility model. The page's query picks the slots and the score that are shown."""

from datetime import datetime
from typing import Any

from django.http import QueryDict

from apps.catalog.models import SavedModel
from apps.core.tags import counted, percent
from apps.forecasting import charts
from apps.jobs.models import Job
from ml.forecasting.baseline_names import WITH_HINDSIGHT

SUBSETS = {
    "all": ("All day", "Every slot whose zone is known."),
    "daytime": ("Daytime", "Slots that start from 7:30 until 19:30, when people are harder to predict."),
    "moves": ("Moves only", "Slots whose zone is not the last known one. Staying put is always wrong here."),
}
SCORES = {"acc_at_1": "Acc@1", "acc_at_3": "Acc@3", "acc_at_10": "Acc@10"}
RIVALS = {
    "stay": "staying put",
    "favourites": "staying put and then trying favourite places",
    "past_frequency": "each person's most frequent zones so far",
    "frequency": "each person's most frequent zones, counted with hindsight",
    "blind_frequency": "each person's most frequent zones",
    "markov": "a Markov chain",
}


def verdict(lead: dict[str, Any]) -> str:
    """What a paired difference allows one to say."""
    if lead["value"] == 0:
        return "the same as"
    if lead["low"] is None:
        return "against"
    if lead["low"] <= 0 <= lead["high"]:
        return "not clearly different from"
    return "better than" if lead["value"] > 0 else "worse than"


def training_finding(job: Job) -> str:
    report, table = job.report, job.report["next"]["all"]
    rows = {row["name"]: row for row in table["rows"]}

    def compared(score: str, unit: str = "") -> str:
        lead = table["leads"][score]
        ours, theirs = (percent(rows[name][score]["value"]) for name in ("model", lead["over"]))
        return f"{ours}{unit}, {verdict(lead)} {RIVALS[lead['over']]} ({theirs})"

    unseen = "whom it never saw, on later dates than it learnt" if report.get("dates_unseen") else "whom it never saw"
    return (
        f"For {counted(table['people'], 'person,people')} {unseen}, {report['label']} names the next zone in "
        f"{compared('acc_at_1', ' of slots')}; with three guesses, in {compared('acc_at_3')}."
    )


def training_context(job: Job, query: QueryDict) -> dict[str, Any]:
    report, asked = job.report, str(query.get("score"))
    score = asked if asked in SCORES else "acc_at_1"
    return {
        "report": report,
        "model": SavedModel.objects.get(links__job=job, links__is_output=True),
        "tables": [
            {"name": name, "title": title, "help": help, **_table(report["next"][name])}
            for name, (title, help) in SUBSETS.items()
            if report["next"][name]
        ],
        "cutoff": report.get("cutoff") and datetime.fromisoformat(report["cutoff"]),
        "score": score,
        "score_titles": SCORES,
        "history_chart": report["history"] and charts.by_history(report, score),
        "history_slots": sum(band["slots"] for band in report["history"]),
        "removal_chart": report["imputation"] and charts.by_removal(report),
        "sample_chart": report["sample"] and charts.sample(report["sample"]),
        "sampling_rate": report["sample"]
        and f"{100 * report['sample']['people'] / report['sample']['population']:.2g}%",
        "context_span": charts.span(report["context"] * report["slot_minutes"] / 60),
    }


def _table(table: dict[str, Any]) -> dict[str, Any]:
    rows = [
        row
        | {"scores": [{"is_rival": table["leads"][name]["over"] == row["name"], **row[name]} for name in SCORES]}
        | {"has_hindsight": row["name"] in WITH_HINDSIGHT}
        for row in table["rows"]
    ]
    return table | {"rows": rows, "leads": [table["leads"][name] for name in SCORES]}
