"""What a linking job's trajectories say about each person."""

from typing import Any

from django.db.models import Count, F, Q

from apps.jobs.models import Job

# The count linker ranks everyone that the model knows, so this is "the true person is a candidate".
SCORED = Q(counts_rank__isnull=False)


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


def confusions(job: Job) -> list[dict[str, Any]]:
    """Who is mistaken for whom, the commonest first, beside how often the count linker makes the same mistake."""
    scored = job.linked_trajectories.filter(SCORED)
    totals = dict(scored.values_list("person").annotate(Count("pk")))
    by_counts = {
        (person, named): n
        for person, named, n in scored.values_list("person", "counts_candidate").annotate(Count("pk"))
    }
    mistakes = scored.exclude(candidate=F("person")).values_list("person", "candidate").annotate(times=Count("pk"))
    return [
        {
            "person": person,
            "mistaken_for": named,
            "times": times,
            "counts_times": by_counts.get((person, named), 0),
            "trajectories": totals[person],
        }
        for person, named, times in mistakes.order_by("-times", "person", "candidate")
    ]
