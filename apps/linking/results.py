"""What the result page of a linking job shows. The page's query holds its filters and its selection."""

from typing import Any

from django.core.paginator import Paginator
from django.db.models import F, Q
from django.db.models.functions import MD5
from django.http import QueryDict

from apps.catalog.maps import dataset_map
from apps.catalog.models import Dataset
from apps.jobs.models import Job
from apps.linking import charts, tables

PAGE_ROWS = 12
SCORES = {
    "acc_at_1": ("ACC@1", "The first candidate is right."),
    "acc_at_5": ("ACC@5", "One of the first five is right."),
    "macro_precision": ("Macro precision", "Of the links to a person, the share that is right; mean over people."),
    "macro_recall": ("Macro recall", "Of a person's trajectories, the share that is found; mean over people."),
    "macro_f1": ("Macro F1", "The balance of the two for a person; mean over people."),
    "paper_f1": ("The paper's F1", "The balance of macro precision and macro recall."),
}
SPLITS = {"chronological": "chronological split", "random": "random split", "given": "the file's own split"}
OUTCOMES = {
    "right": ("Right", Q(rank=1)),
    "wrong": ("Wrong", tables.SCORED & ~Q(rank=1)),
    "disputed": ("The linkers disagree", ~Q(candidate=F("counts_candidate"))),
}


def result_context(job: Job, query: QueryDict) -> dict[str, Any]:
    report = job.report
    dataset = Dataset.objects.get(links__job=job, links__role="dataset")
    context = {
        "report": report,
        "has_baseline": report["method"] != "counts",
        "split": SPLITS.get(report["split"]) if report["parts"] else None,
        "embedding": charts.embedding(job),
        "embedded": job.linked_trajectories.exclude(x=None).count(),
        "map": dataset_map(dataset) | {"muted": True},
        **_explorer(job, query),
    }
    if report["scores"]:
        people = tables.people(job)
        context |= {
            "scores": [
                {"title": title, "help": help, **report["scores"][name]} for name, (title, help) in SCORES.items()
            ],
            "scores_chart": charts.scores(report, {name: title for name, (title, _) in SCORES.items()}),
            "length_chart": charts.by_length(report),
            "people_chart": charts.by_person(report, people),
            "people": people,
            "calibration": tables.calibration(job),
            "confusions": tables.confusions(job)[:50],
        }
    return context


def _explorer(job: Job, query: QueryDict) -> dict[str, Any]:
    # PostgreSQL refuses NUL, and no id holds one.
    asked = {
        name: str(query.get(name, "")).replace("\0", "").strip()
        for name in ("person", "candidate", "outcome", "trajectory")
    }
    # Shuffled, the same way each time: any other order would make the first page untypical of the rest.
    trajectories = job.linked_trajectories.order_by(MD5("trajectory"))
    matching = trajectories.filter(**{name: asked[name] for name in ("person", "candidate") if asked[name]})
    offered = {"disputed": job.report["method"] != "counts"}
    outcomes = {name: outcome for name, outcome in OUTCOMES.items() if offered.get(name, job.report["scores"])}
    if asked["outcome"] in outcomes:
        matching = matching.filter(outcomes[asked["outcome"]][1])
    page = Paginator(matching, PAGE_ROWS).get_page(query.get("page"))
    return {
        "asked": asked,
        "outcomes": {name: title for name, (title, _) in outcomes.items()},
        "page": page,
        "selected": trajectories.filter(trajectory=asked["trajectory"]).first()
        if asked["trajectory"]
        else next(iter(page), None),
    }
