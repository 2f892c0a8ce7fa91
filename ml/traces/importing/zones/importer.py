"""The entry point of `import-zones`."""

import json
import tempfile
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd

from ml.contract import REPORT_FILE, Metrics, Reporter
from ml.spreadsheets import write_csv
from ml.traces.importing.limits import ImportLimits
from ml.traces.importing.readers.upload import prefix_errors
from ml.traces.importing.readers.vectors import read_vectors
from ml.traces.importing.zones.features import (
    CUT,
    LEFT_OUT,
    MAX_OVERLAPS,
    MERGED,
    REPAIRED,
    AssembledZones,
    assemble,
    find_overlaps,
    gather_features,
)
from ml.traces.importing.zones.ids import has_census_ids
from ml.traces.importing.zones.parameters import ZoneParameters, mention
from ml.traces.importing.zones.tables import JoinResult, join_tables, read_attribute_tables
from ml.traces.importing.zones.values import type_columns, unique_names
from ml.traces.zones import Polygons

NUM_EXAMPLES = 5


def import_zones(
    parameters: ZoneParameters, out: Path, reporter: Reporter, file: Path, attributes: Path | None = None
) -> Metrics:
    limits = ImportLimits.from_environment()
    reporter.progress(0, "Reading the files")
    with tempfile.TemporaryDirectory() as scratch:
        features = gather_features(read_vectors(file, parameters.file_settings, limits, Path(scratch)), parameters)
        with prefix_errors("The attribute table"):
            tables = read_attribute_tables(attributes, parameters, limits, Path(scratch)) if attributes else []
    reporter.progress(0.3, "Checking the polygons")
    zones = assemble(features, parameters, [table.cells for table in tables])
    own_columns = type_columns(
        zones.cells,
        parameters.model_copy(update={"decimal_mark": "point"}),
        is_text=False,
        is_census=has_census_ids(zones.id_column or "", zones.shapes.index.to_series()),
    )
    joined = join_tables(zones.shapes.index, zones.id_column or "", tables, parameters) if tables else None
    reporter.progress(0.5, "Looking for overlaps")
    overlaps = find_overlaps(zones.shapes)
    reporter.progress(0.9, "Writing the zone set")
    _zone_set(zones, own_columns.table, joined).write(out / "zones")

    changed = zones.changes["change"].value_counts()
    metrics: Metrics = {
        "features_read": len(features.shapes),
        "features_left_out": int(changed.get(LEFT_OUT, 0)),
        "features_merged": int(changed.get(MERGED, 0)),
        "features_repaired": int(changed.get(REPAIRED, 0)),
        "zones": len(zones.shapes),
        "zones_matched": len(joined.values) if joined else 0,
        "overlaps": len(overlaps),
    }
    notes = [*features.notes, *zones.notes, *own_columns.notes]
    if not zones.id_column:
        notes.append(f"No column tells the polygons apart, so they were numbered. See {mention('id_column')}.")
    if cut := changed.get(CUT):
        notes.append(f"Polygons that reach across the antimeridian were cut in two there: {cut:,}.")
    report: dict[str, Any] = {
        "id_column": zones.id_column,
        "changes": _write_table(zones.changes, out / "changes.csv"),
        "overlaps": _write_table(overlaps, out / "overlaps.csv"),
        "overlaps_cut_short": len(overlaps) == MAX_OVERLAPS,
    }
    if joined:
        without_row = pd.DataFrame({"id": zones.shapes.index.difference(joined.values.index)})
        sides = [without_row.assign(side="zones", reason="No row has this id"), joined.unmatched.assign(side="table")]
        unmatched = pd.concat(sides).astype({"line": "Int64"})[["side", "id", "reason", "file", "line"]]
        _write_table(unmatched, out / "unmatched.csv")
        metrics |= {"rows_read": joined.rows, "rows_unmatched": len(joined.unmatched)}
        report |= {
            "join_columns": joined.keys,
            "lonely_zones": without_row["id"][:NUM_EXAMPLES].tolist(),
            "lonely_rows": _examples(joined.unmatched),
        }
        notes += joined.notes
    (out / REPORT_FILE).write_text(json.dumps(report | {"notes": list(dict.fromkeys(notes))}))
    return metrics


def _zone_set(zones: AssembledZones, own_columns: pd.DataFrame, joined: JoinResult | None) -> Polygons:
    """The table's attributes come first and keep their names, since they are what the analyst came for."""
    attributes = pd.concat([joined.values.reindex(own_columns.index), own_columns], axis=1) if joined else own_columns
    attributes.columns = unique_names(attributes.columns, taken=["zone", "geometry"])
    table = gpd.GeoDataFrame(attributes, geometry=zones.shapes.to_numpy(), crs="EPSG:4326")
    return Polygons(table.rename_axis("zone").sort_index().reset_index(), labels=joined.labels if joined else {})


def _write_table(table: pd.DataFrame, path: Path) -> list[dict[str, Any]]:
    """Write the table as CSV, if it has rows, and return the first few for the report."""
    if len(table):
        with path.open("w", encoding="utf-8", newline="") as file:
            write_csv(file, list(table), table.astype(object).where(table.notna(), None).itertuples(index=False))
    return _examples(table)


def _examples(table: pd.DataFrame) -> list[dict[str, Any]]:
    return json.loads(table.head(NUM_EXAMPLES).to_json(orient="records"))
