"""The charts of an entropy result."""

from itertools import pairwise
from typing import Any

from apps.core.charts import Chart

HEIGHT = 250
MOST_LEVEL_TICKS = 11
ENDS, REVEALED = "Ends only", "Points revealed"
BASELINE = {"stroke": "var(--baseline)", "strokeWidth": 2}
COUNTS = {"label": "Trajectories", "grid": True, "tickFormat": "~s"}


def _bars(histograms: dict[str, Any], name: str, label: str) -> list[dict[str, Any]]:
    bins = zip(pairwise(histograms["edges"]), histograms["counts"][name], strict=True)
    return [{"from": low, "to": high, "trajectories": count, "known": label} for (low, high), count in bins]


def entropies(histograms: dict[str, Any]) -> Chart:
    bars = _bars(histograms, "entropy_bits", ENDS) + _bars(histograms, "conditional_bits", REVEALED)
    shape = {"x1": "from", "x2": "to", "y1": 0, "y2": "trajectories", "fill": "known", "fillOpacity": 0.65}
    return {
        "height": HEIGHT - 30,
        "x": {"label": "Bits"},
        "y": COUNTS,
        "color": {"domain": [ENDS, REVEALED], "range": ["var(--baseline)", "var(--model)"], "legend": True},
        "marks": [{"mark": "rect", "data": bars, **shape, "tip": True}],
    }


def ratios(histograms: dict[str, Any]) -> Chart:
    shape = {"x1": "from", "x2": "to", "y": "trajectories", "fill": "var(--model)"}
    return {
        "height": HEIGHT,
        "x": {"label": "Ratio"},
        "y": COUNTS,
        "marks": [
            {"mark": "rectY", "data": _bars(histograms, "ratio", REVEALED), **shape, "tip": True},
            {"mark": "ruleX", "data": [1], **BASELINE},
        ],
    }


def by_revealed(bands: list[dict[str, Any]]) -> Chart:
    rows = [band | {"points": f"{band['fewest']}{'+' * (band['most'] > band['fewest'])}"} for band in bands]
    place, is_crowded = {"data": rows, "x": "points"}, len(rows) > MOST_LEVEL_TICKS
    return {
        "height": HEIGHT,
        "marginBottom": 55 if is_crowded else 35,
        "x": {
            "label": "Points revealed",
            "type": "point",
            "domain": [row["points"] for row in rows],
            "tickRotate": -60 * is_crowded,
        },
        "y": {"label": "Ratio", "grid": True, "zero": True},
        "marks": [
            {"mark": "ruleY", "data": [1], **BASELINE},
            {"mark": "ruleX", **place, "y1": "low", "y2": "high", "stroke": "var(--model)"},
            {
                "mark": "dot",
                **place,
                "y": "median",
                "fill": "var(--model)",
                "channels": {"Up to": "most", "Trajectories": "count"},
                "tip": True,
            },
        ],
    }


def residence(measured: dict[str, Any]) -> Chart:
    place = {"data": measured["thresholds"], "x": "threshold"}
    line = {"y": "minutes", "stroke": "var(--model)", "strokeWidth": 2, "channels": {"Waypoints": "waypoints"}}
    return {
        "height": HEIGHT + 90,
        "x": {"label": "Ratio above", "type": "log", "tickFormat": "~g"},
        "y": {"label": "Mean minutes", "grid": True, "zero": True},
        "marks": [
            {"mark": "areaY", **place, "y1": "low", "y2": "high", "fill": "var(--model)", "fillOpacity": 0.15},
            {"mark": "ruleY", "data": [measured["minutes"]], **BASELINE},
            {"mark": "line", **place, **line, "tip": True},
        ],
    }
