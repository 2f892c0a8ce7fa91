"""Removes a person from a linking result."""

from pathlib import Path

from django.db.models import F, Func, Value

from apps.jobs.erasure.redaction import ERASED, forget_in_csv
from apps.jobs.models import Job
from ml.spreadsheets import protect


def forget(job: Job, person: str, files: Path) -> None:
    """Delete the person's rows. Where they were a candidate for someone else, blank their id and the reasons."""
    rows = job.linked_trajectories
    rows.filter(candidate=person).update(reasons=None, reason_shares=None, reason_others=None)
    for table in (rows, job.linked_people):
        table.filter(person=person).delete()
        for column in ("candidate", "counts_candidate"):
            table.filter(**{column: person}).update(**{column: ERASED})
    replaced = Func(F("candidates"), Value(person), Value(ERASED), function="array_replace")
    rows.filter(candidates__contains=[person]).update(candidates=replaced)

    def unnamed(column: str, row: dict[str, str]) -> str:
        if column == "reasons" and row["predicted_user_id"] == protect(person):
            return ""
        names_someone = column.endswith("_user_id") or column.startswith("candidate_")
        return ERASED if names_someone and row[column] == protect(person) else row[column]

    for download in sorted(files.glob("*.csv")):
        forget_in_csv(download, person, owner="user_id", change=unnamed)
