from pathlib import Path

from django.db.models import F, Func, Value

from apps.jobs.forgetting import ERASED, forget_in_csv
from apps.jobs.models import Job
from ml.spreadsheets import protect


def forget(job: Job, person: str, files: Path) -> None:
    """Their own trajectories go. Where they were a candidate for another's, the place stays without the name."""
    rows = job.linked_trajectories
    rows.filter(person=person).delete()
    for column in ("candidate", "counts_candidate"):
        rows.filter(**{column: person}).update(**{column: ERASED})
    replaced = Func(F("candidates"), Value(person), Value(ERASED), function="array_replace")
    rows.filter(candidates__contains=[person]).update(candidates=replaced)

    def unnamed(column: str, cell: str) -> str:
        names_someone = column.endswith("_user_id") or column.startswith("candidate_")
        return ERASED if names_someone and cell == protect(person) else cell

    forget_in_csv(files / "predictions.csv", person, owner="user_id", change=unnamed)
