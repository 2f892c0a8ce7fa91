"""Summaries of a linking job's trajectories: accuracy by person, confusions and calibration."""

from itertools import pairwise
from typing import Any

from django.db.models import Avg, Case, Count, F, Q, When

from apps.jobs.models import Job

SCORED = Q(rank__isnull=False)
PERCENT_BANDS = [0, 20, 40, 60, 80, 95, 100]


def people(job: Job) -> list[dict[str, Any]]:
    """Each person's accuracy, the most exposed first."""
    tallies = (
        job.linked_trajectories.filter(SCORED)
        .values_list("person")
        .annotate(Count("pk"), right=Count("pk", filter=Q(rank=1)), counts=Count("pk", filter=Q(counts_rank=1)))
    )
    rows = [
        {"person": person, "trajectories": total, "acc_at_1": right / total, "counts_acc_at_1": counts / total}
        for person, total, right, counts in tallies
    ]
    return sorted(rows, key=lambda row: (-row["acc_at_1"], -row["trajectories"], row["person"]))


def confusions(job: Job, most: int | None = None) -> list[dict[str, Any]]:
    """Who is mistaken for whom, the commonest first, beside how often the count linker makes the same mistake."""
    scored = job.linked_trajectories.filter(SCORED)
    mistakes = scored.exclude(candidate=F("person")).values_list("person", "candidate").annotate(times=Count("pk"))
    commonest = list(mistakes.order_by("-times", "person", "candidate")[:most])
    if most:
        scored = scored.filter(person__in={person for person, _, _ in commonest})
    totals = dict(scored.values_list("person").annotate(Count("pk")))
    by_counts = {
        (person, named): n
        for person, named, n in scored.values_list("person", "counts_candidate").annotate(Count("pk"))
    }
    return [
        {
            "person": person,
            "mistaken_for": named,
            "times": times,
            "counts_times": by_counts.get((person, named), 0),
            "trajectories": totals[person],
        }
        for person, named, times in commonest
    ]


def calibration(job: Job) -> list[dict[str, Any]]:
    """How often each linker was right, by the probability that it gave."""

    def tally(prefix: str, low: int, high: int) -> dict[str, Any]:
        band = {f"{prefix}probability__gt": low / 100, f"{prefix}probability__lte": high / 100}
        right = Avg(Case(When(Q(**{f"{prefix}rank": 1}), then=1.0), default=0.0))
        return job.linked_trajectories.filter(SCORED, **band).aggregate(links=Count("pk"), right=right)

    return [
        {"low": low, "high": high, "tallies": [tally(prefix, low, high) for prefix in ("", "counts_")]}
        for low, high in pairwise(PERCENT_BANDS)
    ]
