"""The chart of an import's preview."""

from typing import Any

NIGHT_END_HOUR = 6


def records_by_hour(counts: list[int]) -> dict[str, Any]:
    hours = [{"hour": hour, "end": hour + 1, "records": records} for hour, records in enumerate(counts)]
    bars = {"x1": "hour", "x2": "end", "y": "records", "inset": 1, "insetBottom": 0, "fill": "var(--model)"}
    return {
        "height": 200,
        "marginLeft": 44,
        "x": {"label": "Local hour", "ticks": list(range(0, 25, 3)), "domain": [0, 24]},
        "y": {"label": "Records", "grid": True, "tickFormat": "~s" if max(counts) > 9 else None},
        "marks": [
            {"mark": "rectY", "data": hours, **bars, "tip": {"format": {"y": ","}}},
            {"mark": "rect", "data": [{"a": 0, "b": NIGHT_END_HOUR}], "x1": "a", "x2": "b", "fillOpacity": 0.2},
        ],
    }
