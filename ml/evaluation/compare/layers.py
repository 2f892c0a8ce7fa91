"""The maps of a comparison, as frontend/src/comparison.ts draws them, and the same as tables to download."""

import json
from pathlib import Path
from typing import Any

import h3
import numpy as np
import pandas as pd

from ml.evaluation.compare.places import OUTSIDE, Places
from ml.evaluation.compare.sides import Sides
from ml.outputs import write_download
from ml.traces.geometry import boxes_overlap, bulk_bounds
from ml.traces.zones import Cells, Zones, simplified_geojson

MAP_FILE = "map.json"
SIDES = ["real", "synthetic"]
ALL_DAY = -1
MOST_ZONES = 8000
MOST_FLOWS = 120  # of a side in an hour
EDGES_ACROSS = 170  # of a cell, in the first view; more would draw cells too small to see
KILOMETRES_A_DEGREE = 111


def write_layers(sides: Sides, places: Places, out: Path) -> dict[str, Any]:
    """Returns what the page must know before it loads them."""
    bounds, others = (
        bulk_bounds(*part.records[["longitude", "latitude"]].to_numpy().T) for part in (sides.real, sides.synthetic)
    )
    zones, names = _visible_zones(places, bounds)
    codes, ids = pd.factorize(names)
    tables = []
    for side, part in zip(SIDES, (sides.real, sides.synthetic), strict=True):
        zone = codes[part.records["zone"]]
        onward = np.where(np.isnan(part.gaps), zone, np.roll(zone, -1))
        table = pd.DataFrame({"hour": part.hours, "zone": zone, "to": onward}).value_counts()
        tables.append(table.rename(side))
    steps = pd.concat(tables, axis=1).fillna(0).astype(int).sort_index().reset_index()
    counts = steps.groupby(["zone", "hour"], as_index=False)[SIDES].sum()
    moves = steps[steps["zone"] != steps["to"]]
    write_download(out / "zone_hours.csv", counts.assign(zone=ids[counts["zone"]]))
    write_download(out / "flows.csv", moves.assign(zone=ids[moves["zone"]], to=ids[moves["to"]]))

    shares = (counts.groupby("zone")[SIDES].sum() / counts[SIDES].sum()).sum(axis=1)
    shown = shares[ids[shares.index] != OUTSIDE].nlargest(MOST_ZONES).index
    drawn = counts.assign(zone=shown.get_indexer(counts["zone"])).query("zone >= 0")
    layers = {
        "format": 1,
        "zones": json.loads(simplified_geojson(zones.shapes(ids[shown]))),
        "centres": zones.centres(ids[shown]).round(5).to_numpy().tolist(),
        "counts": drawn.to_dict("list"),
        "totals": {side: np.bincount(counts["hour"], counts[side], 24).tolist() for side in SIDES},
        "flows": _flows(moves.assign(zone=shown.get_indexer(moves["zone"]), to=shown.get_indexer(moves["to"]))),
    }
    (out / MAP_FILE).write_text(json.dumps(layers, separators=(",", ":")))
    return {
        "bounds": bounds,
        # The synthetic side's, if one view cannot serve both.
        "elsewhere": None if boxes_overlap(bounds, others) else others,
        "h3": zones.resolution if isinstance(zones, Cells) else None,
        "hidden": len(shares) - len(shown) - int(OUTSIDE in ids[shares.index]),
    }


def _visible_zones(places: Places, bounds: list[float]) -> tuple[Zones, np.ndarray]:
    """The zones of the map, and which of them each scored zone is in."""
    if places.is_chosen or not isinstance(places.zones, Cells):
        return places.zones, places.zone_ids.to_numpy()
    west, south, east, north = bounds
    span = KILOMETRES_A_DEGREE * max(north - south, (east - west) * np.cos(np.radians((north + south) / 2)))
    resolution = places.zones.resolution
    while resolution > 1 and span > EDGES_ACROSS * h3.average_hexagon_edge_length(resolution):
        resolution -= 1
    return Cells(resolution), np.array([h3.cell_to_parent(cell, resolution) for cell in places.zone_ids], object)


def _flows(moves: pd.DataFrame) -> dict[str, list[list[float]]]:
    """For each side: hour, origin, destination and share of that hour's moves, the largest first."""
    all_day = moves.groupby(["zone", "to"], as_index=False)[SIDES].sum().assign(hour=ALL_DAY)
    moves, flows = pd.concat([all_day, moves], ignore_index=True), {}
    for side in SIDES:
        table = moves.assign(share=moves[side] / moves.groupby("hour")[side].transform("sum"))
        table = table.query("zone >= 0 and to >= 0 and share > 0").sort_values("share", ascending=False, kind="stable")
        largest = table.groupby("hour").head(MOST_FLOWS)[["hour", "zone", "to", "share"]].round(6)
        flows[side] = [list(row) for row in largest.itertuples(index=False)]
    return flows
