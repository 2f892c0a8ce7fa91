"""Features into zones: one valid shape for each id, with every feature accounted for."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely

from ml.contract import InputError
from ml.traces.importing.table import listed
from ml.traces.importing.zones import columns
from ml.traces.importing.zones.features import Features
from ml.traces.importing.zones.id_column import find_id_column, offer, unique_columns
from ml.traces.importing.zones.parameters import ZoneParameters, mention
from ml.traces.polygons import repair

REPAIRED, CUT, MERGED, LEFT_OUT = "Repaired", "Cut at the antimeridian", "Merged", "Left out"
ID_LENGTH = 200
SLIVER_SHARE = 0.001  # of the smaller zone
MOST_OVERLAPS = 10_000


@dataclass(frozen=True)
class Assembled:
    id_column: str | None  # None where the zones were numbered
    shapes: pd.Series  # by id
    cells: pd.DataFrame  # by id
    changes: pd.DataFrame  # file, feature, id, change, reason
    notes: list[str]


def assemble(features: Features, settings: ZoneParameters, tables: list[pd.DataFrame]) -> Assembled:
    repaired = repair(features.shapes)
    has_area = pd.Series(~shapely.is_missing(repaired.shapes))
    if not has_area.any():
        raise InputError("None of the polygons has an area. Export the file again.")
    column, notes = find_id_column(features.cells[has_area], settings, tables)
    if column:
        ids, cells = columns.as_ids(features.cells[column]), features.cells.drop(columns=column)
        _check_ids(ids[has_area].dropna(), column)
    else:
        ids, cells = pd.Series(np.arange(len(has_area)) + 1).astype("str"), features.cells

    kept = has_area & ids.notna()
    repeated = kept & ids.where(kept).duplicated(keep=False)
    differs = cells[repeated].groupby(ids[repeated]).nunique(dropna=False) > 1
    if differs.any(axis=None) and not settings.merge_repeats:
        raise InputError(
            f"The column '{column}' gives one id to polygons whose attributes differ: "
            f"{listed(differs.index[differs.any(axis=1)])}. If those are parts of one zone, set "
            f"{mention('merge_repeats')}. If not, set {mention('id_column')}{offer(unique_columns(cells[kept]))}."
        )
    first = kept & ~ids.where(kept).duplicated()
    index = pd.Index(ids[first], name="zone")
    shapes, cells = pd.Series(repaired.shapes[first], index), cells[first].set_axis(index)
    for zone, rows in ids[repeated].groupby(ids).groups.items():
        shapes[zone] = shapely.union_all(repaired.shapes[rows])
    if differs.any(axis=None):
        cells = cells.mask(differs.reindex(index, fill_value=False))

    faults = pd.Series(repaired.faults, dtype=object)
    reasons = [
        (LEFT_OUT, pd.Series("It is not a polygon with an area", ids.index[~has_area])),
        (LEFT_OUT, pd.Series("It has no id", ids.index[has_area & ~kept])),
        (REPAIRED, faults[faults.index.isin(ids.index[kept])]),
        (CUT, pd.Series("It reaches across longitude 180", ids.index[kept].intersection(repaired.crossing))),
        (MERGED, pd.Series("An earlier polygon has its id", ids.index[kept & ~first])),
    ]
    changes = pd.concat(pd.DataFrame({"change": change, "reason": why}) for change, why in reasons)
    changes = features.sources.assign(id=ids).join(changes, how="inner").sort_index()
    return Assembled(column, shapes, cells, changes, notes)


def _check_ids(ids: pd.Series, column: str) -> None:
    if ids.empty or ids.str.len().max() > ID_LENGTH:
        fault = "is empty" if ids.empty else f"has values of more than {ID_LENGTH} characters"
        raise InputError(f"The column '{column}' {fault}. Set {mention('id_column')} to another.")
    columns.refuse_rounded(ids, column)


def find_overlaps(zones: pd.Series) -> pd.DataFrame:
    """Pairs of zones that share more than a sliver, the largest share first. It stops at ``MOST_OVERLAPS``."""
    shapes = zones.to_numpy()
    tree, areas = shapely.STRtree(shapes), shapely.area(shapes)
    found: list[tuple[str, str, float]] = []
    for row, shape in enumerate(shapes):
        others = tree.query(shape, predicate="intersects")
        others = others[others > row]
        shares = shapely.area(shapely.intersection(shape, shapes[others])) / np.minimum(areas[row], areas[others])
        large = shares > SLIVER_SHARE
        found += [(zones.index[row], *pair) for pair in zip(zones.index[others[large]], shares[large], strict=True)]
        if len(found) >= MOST_OVERLAPS:
            break
    table = pd.DataFrame(found[:MOST_OVERLAPS], columns=["zone", "other_zone", "share_of_smaller"])
    return table.round(4).sort_values("share_of_smaller", ascending=False, kind="stable")
