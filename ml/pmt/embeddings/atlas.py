"""Writes a model's atlas, and its embeddings as downloads."""

import json
import shutil
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from ml.pmt.embeddings import stored
from ml.pmt.embeddings.layout import lay_out
from ml.pmt.embeddings.similarity import Space, against_distance
from ml.traces.geometry import cartesian
from ml.traces.polygons import total_bounds
from ml.traces.zones import Cells, Polygons, Zones, simplified_geojson

DIMENSIONS_IN_LAYER = 1900  # SQLite allows a table 2,000 columns
MOST_UNSEEN = 10_000
STRAY_SHARE = 0.12
ALWAYS_NEAR = 5000  # metres


def write_atlas(
    model: Path, out: Path, zones: Zones, seen: pd.DataFrame, vectors: np.ndarray, seed: int
) -> dict[str, Any]:
    """``seen`` has the ``zone``, ``visits`` and ``people`` of each vector. Gives similarity against distance."""
    table = seen[["zone", "visits", "people"]].reset_index(drop=True)
    table["well_seen"] = table["visits"] >= stored.FEWEST_VISITS
    table = table.join(zones.centres(table["zone"]).reset_index(drop=True))
    _write_downloads(out, table, vectors, zones.shapes(table["zone"]))
    for name in (stored.PARQUET_FILE, stored.GEOPACKAGE_FILE):
        shutil.copyfile(out / name, model / name)

    everything = Space.of(vectors, table)
    table = table.sort_values(["visits", "zone"], ascending=[False, True])
    space = everything.only(table.index[table["well_seen"]].to_numpy())
    table = table.drop(columns="well_seen").reset_index(drop=True).join(lay_out(space.vectors, seed))
    distance = against_distance(space, seed)
    description = {
        "format": stored.FORMAT,
        "dimensions": vectors.shape[1],
        "distance": distance,
        "bounds": _bulk_bounds(zones, table.iloc[: len(space) or None]),
        "h3": zones.resolution if isinstance(zones, Cells) else None,
        "labels": zones.labels if isinstance(zones, Polygons) else {},
        "seed": seed,
    }
    (model / stored.DESCRIPTION_FILE).write_text(json.dumps(description))
    _write_zones(model, zones, table, len(space))
    return {
        "distance_spearman": distance["spearman"],
        "distance_pearson": distance["pearson"],
        "distance_spearman_shuffled": distance["shuffled_spearman"],
        "distance_spearman_all": against_distance(everything, seed, shuffles=0)["spearman"],
        "zones_compared": len(space),
        "pairs": distance["pairs"],
    }


def _write_downloads(out: Path, table: pd.DataFrame, vectors: np.ndarray, shapes: gpd.GeoSeries) -> None:
    columns = pd.DataFrame(vectors, columns=stored.dimension_names(vectors.shape[1]), dtype=np.float32)

    def with_shapes(some: pd.DataFrame) -> gpd.GeoDataFrame:
        return gpd.GeoDataFrame(pd.concat([table, some], axis=1), geometry=shapes.to_numpy(), crs="EPSG:4326")

    with_shapes(columns).to_parquet(out / stored.PARQUET_FILE, index=False, use_dictionary=False)
    for number, start in enumerate(range(0, vectors.shape[1], DIMENSIONS_IN_LAYER), 1):
        layer = with_shapes(columns.iloc[:, start : start + DIMENSIONS_IN_LAYER])
        name = "embeddings" if number == 1 else f"embeddings_{number}"
        layer.to_file(out / stored.GEOPACKAGE_FILE, layer=name, driver="GPKG", use_arrow=True)


def _write_zones(model: Path, zones: Zones, table: pd.DataFrame, well_seen: int) -> None:
    attributes = pd.DataFrame(index=table["zone"])
    if isinstance(zones, Polygons):
        unseen = pd.DataFrame({"zone": _unseen_nearby(zones, table["zone"]), "visits": 0, "people": 0})
        table = pd.concat([table, unseen], ignore_index=True)
        attributes = zones.attributes.loc[table["zone"]]
    table.assign(name=_names(attributes).to_numpy()).to_parquet(model / stored.ZONES_FILE, index=False)
    numbers = attributes.iloc[:well_seen].select_dtypes(["number", "bool"]).astype(float)
    numbers = numbers.where(np.isfinite(numbers))
    numbers.loc[:, numbers.nunique() > 1].to_parquet(model / stored.ATTRIBUTES_FILE, index=False)
    (model / stored.OUTLINES_FILE).write_text(simplified_geojson(zones.shapes(table["zone"])))


def _unseen_nearby(zones: Polygons, seen: pd.Series) -> pd.Index:
    """Zones that nobody visited give the map its setting, but a zone set may cover a whole country."""
    unseen = zones.ids.difference(seen)
    visited = shapely.STRtree(shapely.centroid(zones.shapes(seen).to_numpy()))
    places = shapely.centroid(zones.shapes(unseen).to_numpy())
    _, apart = visited.query_nearest(places, return_distance=True, all_matches=False)
    return unseen[np.argsort(apart, kind="stable")[:MOST_UNSEEN]]


def _names(attributes: pd.DataFrame) -> pd.Series:
    """An attribute of words that tells the zones apart, or else their ids."""
    ids = attributes.index.to_series()
    for column in sorted(attributes.select_dtypes(exclude="number"), key=lambda name: name.lower() != "name"):
        texts = attributes[column].dropna().astype("str")
        is_words = column.lower() == "name" or texts.str.contains(r"[^\W\d] [^\W\d]").mean() > 0.5
        if is_words and texts.nunique() > 0.9 * len(texts):
            return texts.reindex(ids.index).fillna(ids)
    return ids


def _bulk_bounds(zones: Zones, table: pd.DataFrame) -> list[float]:
    """Without the zones that lie furthest out, which are large and would shrink the rest to dots."""
    places = cartesian(table)
    middle = np.quantile(places, 0.5, axis=0, weights=table["visits"], method="inverted_cdf")
    apart = np.linalg.norm(places - middle, axis=1)
    # Phones go on holiday, to many zones that hold few of the visits.
    usual = np.quantile(apart, 0.75, weights=table["visits"], method="inverted_cdf")
    bulk = table[apart <= min(np.quantile(apart, 1 - STRAY_SHARE, method="higher"), max(5 * usual, ALWAYS_NEAR))]
    if len(bulk) < 30:
        return total_bounds(zones.shapes(bulk["zone"]).to_numpy())
    return total_bounds(shapely.points(bulk[["longitude", "latitude"]]))  # a coastal zone may reach far to sea
