"""The features of an upload, in degrees, each with the file and the place in it that it came from."""

from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import pyproj
import shapely

from ml.contract import InputError
from ml.traces.importing.members import blaming
from ml.traces.importing.places import find_crs, in_area_of_use
from ml.traces.importing.table import listed
from ml.traces.importing.vectors import Layer, Vectors
from ml.traces.importing.zones.columns import as_texts, distinct
from ml.traces.importing.zones.parameters import ZoneParameters, mention

EDGE_METRES = 5000  # an edge this long, straight in its projection, strays about half a metre from straight in degrees
EARTH_METRES = 1e8  # no projection's coordinates go further


@dataclass(frozen=True)
class Features:
    shapes: np.ndarray
    cells: pd.DataFrame  # text
    sources: pd.DataFrame  # file, feature
    notes: list[str]


def gather_features(vectors: Vectors, settings: ZoneParameters) -> Features:
    layers = _choose_layers(vectors.layers, settings.layer)
    notes: list[str] = []
    shapes = []
    for layer in layers:
        with blaming(layer.file_name, len(layers) > 1):
            shapes.append(_to_degrees(layer, settings.crs, notes))
        notes += layer.notes
    unread = {layer.file_name for layer in vectors.layers} - {layer.file_name for layer in layers}
    if passed_over := sorted(unread | set(vectors.passed_over)):
        notes.append(f"Passed over: {listed(passed_over)}.")
    sources = [
        pd.DataFrame({"file": layer.file_name, "feature": np.arange(len(layer.geometries)) + 1}) for layer in layers
    ]
    return Features(
        np.concatenate(shapes),
        pd.concat(map(_cells, layers), ignore_index=True),
        pd.concat(sources, ignore_index=True),
        list(dict.fromkeys(notes)),
    )


def _choose_layers(layers: list[Layer], asked: str | None) -> list[Layer]:
    """Files with the same columns are parts of one set, such as a file for each state."""
    named = [layer for layer in layers if asked in (layer.file_name, PurePosixPath(layer.file_name).stem)]
    layers = [layer for layer in named or layers if (shapely.get_dimensions(layer.geometries) == 2).any()]
    if not layers:
        raise InputError("The upload holds no polygons. Give outlines of areas, not points or lines.")
    if len({frozenset(layer.attributes.column_names) for layer in layers}) > 1:
        files = listed([layer.file_name for layer in layers])
        raise InputError(f"The upload holds different sets of polygons. Set {mention('layer')} to one of: {files}.")
    return layers


def _cells(layer: Layer) -> pd.DataFrame:
    cells = [column.combine_chunks() for column in layer.attributes.columns]
    return as_texts(distinct(layer.attributes.column_names), cells, len(layer.geometries))


def _to_degrees(layer: Layer, asked: str | None, notes: list[str]) -> np.ndarray:
    shapes, crs = shapely.force_2d(layer.geometries), find_crs(asked or layer.crs)
    points = shapely.get_coordinates(shapes)
    reach_x, reach_y = np.abs(points).max(axis=0)
    set_crs = f"Set {mention('crs')} to the code of their projection, such as EPSG:2227."
    if not np.isfinite(points).all():
        raise InputError("Some corners of the polygons are not numbers. Export the file again.")
    if crs is None:
        notes.append("The file declares no projection, so its coordinates were taken as degrees (WGS 84).")
    elif asked and layer.crs:
        notes.append(f"{crs.name} was used as you asked, whatever the file declares.")

    if crs and crs.is_projected:
        metres = crs.axis_info[0].unit_conversion_factor
        if reach_x <= 360 and reach_y <= 90:
            raise InputError(f"The coordinates look like degrees, not {crs.name}. Set {mention('crs')} to EPSG:4326.")
        if max(reach_x, reach_y) * metres > EARTH_METRES:
            raise InputError(f"The coordinates are too large for {crs.name}. {set_crs}")
        valid = shapely.is_valid(shapes)  # GEOS would mend the others here, unreported and losing parts
        shapes[valid] = shapely.segmentize(shapes[valid], EDGE_METRES / metres)
    elif max(reach_x, reach_y) > 360.001:
        raise InputError(f"The coordinates are too large to be degrees. {set_crs}")
    elif reach_y > 90.001:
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
