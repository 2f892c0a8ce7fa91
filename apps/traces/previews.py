"""What the import's form shows of a file before it is imported."""

from typing import Any

from django.forms import BoundField

from apps.core.formatting import counted
from apps.jobs.forms import JobForm
from apps.traces.charts import records_by_hour
from ml.traces.importing.parameters import NO_COLUMN

MAX_COLUMNS_SHOWN = 60


def preview_context(form: JobForm, report: dict[str, Any]) -> dict[str, Any]:
    names, positions = report.get("column_names") or [], report.get("columns") or {}
    role_at = {position: role for role, position in positions.items()}
    shown = [position for position in range(len(names)) if position < MAX_COLUMNS_SHOWN or position in role_at]
    context = {
        "roles": [_role(field, names, positions) for field in form.column_fields()],
        "header": [(names[position], role_at.get(position)) for position in shown],
        "rows": [
            [(row[position], role_at.get(position)) for position in shown if position < len(row)]
            for row in report.get("rows") or []
        ],
        "found": {
            "timezone": report.get("timezone"),
            "crs": report.get("projection"),
            "time_format": report.get("time_format"),
        },
    }
    if report.get("rows_kept") and not report["problem"]:
        context |= {
            "finding": _finding(report),
            "map": {"points": report["points"]},
            "hours": records_by_hour(report["records_by_hour"]),
        }
    return context


def _finding(report: dict[str, Any]) -> str:
    rows = counted(report["rows_read"], "row")
    whose = f"of {counted(report['people'], 'person,people')}" if report["people"] else "that name no person"
    kept = f"{counted(report['rows_kept'], 'record')} {whose}"
    return f"{f'The {rows}' if report['is_whole'] else f'A sample of {rows}'} would give {kept}."


def _role(field: BoundField, names: list[str], positions: dict[str, int]) -> dict[str, Any]:
    guess, value = positions.get(field.name.removesuffix("_column")), field.value() or ""
    # By name where that is clear, so that a saved mapping survives a change of order.
    columns = {
        name if name == name.strip() and name not in ("", NO_COLUMN) and names.count(name) == 1 else str(number): name
        for number, name in enumerate(names, 1)
    }
    options = {
        "": "find it" if value else "none found" if guess is None else f"{names[guess]} (found)",
        **{key: name if key == name else f"{name} (column {key})" for key, name in columns.items()},
        NO_COLUMN: "no column",
    }
    options.setdefault(value, value)
    return {
        "field": field,
        "title": str(field.label).removesuffix(" column"),
        "value": value,
        "options": list(options.items()),
        "is_used": guess is not None,
    }
