"""Turn an upload's features into zones: convert them to degrees, repair them, and merge them by id."""

from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import pyproj
import shapely

from ml.contract import InputError
from ml.traces.importing.crs import find_crs, in_area_of_use
from ml.traces.importing.readers.upload import prefix_errors
from ml.traces.importing.readers.vectors import VectorLayer, VectorUpload
from ml.traces.importing.table import quote_names
from ml.traces.importing.zones.ids import as_ids, choices_phrase, find_id_column, refuse_rounded, unique_columns
from ml.traces.importing.zones.parameters import ZoneParameters, mention
from ml.traces.importing.zones.values import as_texts, unique_names
from ml.traces.polygons import repair

MAX_EDGE_METRES = 5000  # a straight projected edge of this length is within about 0.5 m of straight in degrees
MAX_COORDINATE_METRES = 1e8

REPAIRED, CUT, MERGED, LEFT_OUT = "Repaired", "Cut at the antimeridian", "Merged", "Left out"
MAX_ID_LENGTH = 200
SLIVER_SHARE = 0.001  # of the smaller zone
MAX_OVERLAPS = 10_000


@dataclass(frozen=True)
class ZoneFeatures:
    shapes: np.ndarray
    cells: pd.DataFrame  # text
    sources: pd.DataFrame  # file, feature
    notes: list[str]


@dataclass(frozen=True)
class AssembledZones:
    id_column: str | None  # None where the zones were numbered
    shapes: pd.Series  # by id
    cells: pd.DataFrame  # by id
    changes: pd.DataFrame  # file, feature, id, change, reason
    notes: list[str]


def gather_features(vectors: VectorUpload, settings: ZoneParameters) -> ZoneFeatures:
    """The upload's features in degrees, each with its file and its number in that file."""
    layers = _choose_layers(vectors.layers, settings.layer)
    notes: list[str] = []
    shapes = []
    for layer in layers:
        with prefix_errors(layer.file_name, len(layers) > 1):
            shapes.append(_to_degrees(layer, settings.crs, notes))
        notes += layer.notes
    unread = {layer.file_name for layer in vectors.layers} - {layer.file_name for layer in layers}
    if skipped := sorted(unread | set(vectors.skipped)):
        notes.append(f"Passed over: {quote_names(skipped)}.")
    sources = [
        pd.DataFrame({"file": layer.file_name, "feature": np.arange(len(layer.geometries)) + 1}) for layer in layers
    ]
    return ZoneFeatures(
        np.concatenate(shapes),
        pd.concat(map(_attribute_texts, layers), ignore_index=True),
        pd.concat(sources, ignore_index=True),
        list(dict.fromkeys(notes)),
    )


def _choose_layers(layers: list[VectorLayer], requested: str | None) -> list[VectorLayer]:
    """Files with the same columns are parts of one zone set, such as a file for each state."""
    named = [layer for layer in layers if requested in (layer.file_name, PurePosixPath(layer.file_name).stem)]
    layers = [layer for layer in named or layers if (shapely.get_dimensions(layer.geometries) == 2).any()]
    if not layers:
        raise InputError("The upload holds no polygons. Give outlines of areas, not points or lines.")
    if len({frozenset(layer.attributes.column_names) for layer in layers}) > 1:
        files = quote_names([layer.file_name for layer in layers])
        raise InputError(f"The upload holds different sets of polygons. Set {mention('layer')} to one of: {files}.")
    return layers


def _attribute_texts(layer: VectorLayer) -> pd.DataFrame:
    cells = [column.combine_chunks() for column in layer.attributes.columns]
    return as_texts(unique_names(layer.attributes.column_names), cells, len(layer.geometries))


def _to_degrees(layer: VectorLayer, requested: str | None, notes: list[str]) -> np.ndarray:
    shapes, crs = shapely.force_2d(layer.geometries), find_crs(requested or layer.crs)
    points = shapely.get_coordinates(shapes)
    max_x, max_y = np.abs(points).max(axis=0)
    set_crs = f"Set {mention('crs')} to the code of their projection, such as EPSG:2227."
    if not np.isfinite(points).all():
        raise InputError("Some corners of the polygons are not numbers. Export the file again.")
    if crs is None:
        notes.append("The file declares no projection, so its coordinates were taken as degrees (WGS 84).")
    elif requested and layer.crs:
        notes.append(f"{crs.name} was used as you asked, whatever the file declares.")

    if crs and crs.is_projected:
        metres = crs.axis_info[0].unit_conversion_factor
        if max_x <= 360 and max_y <= 90:
            raise InputError(f"The coordinates look like degrees, not {crs.name}. Set {mention('crs')} to EPSG:4326.")
        if max(max_x, max_y) * metres > MAX_COORDINATE_METRES:
            raise InputError(f"The coordinates are too large for {crs.name}. {set_crs}")
        valid = shapely.is_valid(shapes)  # GEOS would silently repair the others here, and lose parts
        shapes[valid] = shapely.segmentize(shapes[valid], MAX_EDGE_METRES / metres)
    elif max(max_x, max_y) > 360.001:
        raise InputError(f"The coordinates are too large to be degrees. {set_crs}")
    elif max_y > 90.001:
        raise InputError("Some latitudes lie beyond a pole. Export the file again with longitude first.")
    if crs is None or crs.equals(4326, ignore_axis_order=True):
        return shapes

    notes.append(f"Coordinates were converted from {crs.name}.")
    transformer = pyproj.Transformer.from_crs(crs, 4326, always_xy=True)
    shapes = shapely.transform(shapes, transformer.transform, interleaved=False)
    points = shapely.get_coordinates(shapes)
    if not np.isfinite(points).all() or (
        crs.is_projected and not in_area_of_use(points[:, 0], points[:, 1], crs).any()
    ):
        raise InputError(f"The polygons fall outside the area of {crs.name}. {set_crs}")
    return shapes


def assemble(features: ZoneFeatures, settings: ZoneParameters, tables: list[pd.DataFrame]) -> AssembledZones:
    """Make one valid shape for each id, and list every feature that was repaired, merged or left out."""
    repaired = repair(features.shapes)
    has_area = pd.Series(~shapely.is_missing(repaired.shapes))
    if not has_area.any():
        raise InputError("None of the polygons has an area. Export the file again.")
    column, notes = find_id_column(features.cells[has_area], settings, tables)
    if column:
        ids, cells = as_ids(features.cells[column]), features.cells.drop(columns=column)
        _check_ids(ids[has_area].dropna(), column)
    else:
        ids, cells = pd.Series(np.arange(len(has_area)) + 1).astype("str"), features.cells

    kept = has_area & ids.notna()
    repeated = kept & ids.where(kept).duplicated(keep=False)
    differs = cells[repeated].groupby(ids[repeated]).nunique(dropna=False) > 1
    if differs.any(axis=None) and not settings.merge_repeats:
        raise InputError(
            f"The column '{column}' gives one id to polygons whose attributes differ: "
            f"{quote_names(differs.index[differs.any(axis=1)])}. If those are parts of one zone, set "
            f"{mention('merge_repeats')}. If not, set {mention('id_column')}"
            f"{choices_phrase(unique_columns(cells[kept]))}."
        )
    first = kept & ~ids.where(kept).duplicated()
    index = pd.Index(ids[first], name="zone")
    shapes, cells = pd.Series(repaired.shapes[first], index), cells[first].set_axis(index)
    for zone, rows in ids[repeated].groupby(ids).groups.items():
        shapes[zone] = shapely.union_all(repaired.shapes[rows])
    if differs.any(axis=None):
        cells = cells.mask(differs.reindex(index, fill_value=False))

    problems = pd.Series(repaired.problems, dtype=object)
    reasons = [
        (LEFT_OUT, pd.Series("It is not a polygon with an area", ids.index[~has_area])),
        (LEFT_OUT, pd.Series("It has no id", ids.index[has_area & ~kept])),
        (REPAIRED, problems[problems.index.isin(ids.index[kept])]),
        (CUT, pd.Series("It reaches across longitude 180", ids.index[kept].intersection(repaired.crossing))),
        (MERGED, pd.Series("An earlier polygon has its id", ids.index[kept & ~first])),
    ]
    changes = pd.concat(pd.DataFrame({"change": change, "reason": reason}) for change, reason in reasons)
    changes = features.sources.assign(id=ids).join(changes, how="inner").sort_index()
    return AssembledZones(column, shapes, cells, changes, notes)


def _check_ids(ids: pd.Series, column: str) -> None:
    if ids.empty or ids.str.len().max() > MAX_ID_LENGTH:
        problem = "is empty" if ids.empty else f"has values of more than {MAX_ID_LENGTH} characters"
        raise InputError(f"The column '{column}' {problem}. Set {mention('id_column')} to another.")
    refuse_rounded(ids, column)


def find_overlaps(zones: pd.Series) -> pd.DataFrame:
    """Pairs of zones that share more than a sliver, the largest share first. It stops at ``MAX_OVERLAPS``."""
    shapes = zones.to_numpy()
    tree, areas = shapely.STRtree(shapes), shapely.area(shapes)
    pairs: list[tuple[str, str, float]] = []
    for row, shape in enumerate(shapes):
        others = tree.query(shape, predicate="intersects")
        others = others[others > row]
        shares = shapely.area(shapely.intersection(shape, shapes[others])) / np.minimum(areas[row], areas[others])
        large = shares > SLIVER_SHARE
        pairs += [(zones.index[row], *pair) for pair in zip(zones.index[others[large]], shares[large], strict=True)]
        if len(pairs) >= MAX_OVERLAPS:
            break
    table = pd.DataFrame(pairs[:MAX_OVERLAPS], columns=["zone", "other_zone", "share_of_smaller"])
    return table.round(4).sort_values("share_of_smaller", ascending=False, kind="stable")
