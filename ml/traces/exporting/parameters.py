from typing import Literal

from ml.contract import Parameters, setting


class ExportParameters(Parameters):
    format: Literal["csv", "parquet", "gpkg", "geojson"] = setting(
        "csv",
        "Format",
        "CSV opens anywhere. Parquet (GeoParquet) is the smallest and suits pandas, GeoPackage (gpkg) suits QGIS, "
        "and GeoJSON suits small web maps.",
    )
