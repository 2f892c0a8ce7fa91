"""The preview that shows what a private release would spend."""

from typing import Any

from apps.jobs.ledger import Ledger
from apps.jobs.registry import Preview
from ml.traces.notices import grade_epsilon


def release_preview(entry_point: str) -> Preview:
    return Preview(entry_point, "synthesis/release_preview.html", _budget_after, reads_records=False, needs="guarantee")


def _budget_after(form: Any, report: dict[str, Any]) -> dict[str, Any]:
    if not report.get("epsilon"):
        return {}
    ledger = Ledger(form.chosen("dataset"))
    total = round(ledger.spent + report["epsilon"], 6)
    return {"ledger": ledger, "total": total, "total_grade": grade_epsilon(total)}
