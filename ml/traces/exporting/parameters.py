from typing import Literal

from ml.checks import require_records
from ml.contract import Parameters, setting
from ml.metadata import Inputs


class ExportParameters(Parameters):
    format: Literal["csv", "parquet", "gpkg", "geojson"] = setting(
        "csv",
        "Format",
        "CSV opens anywhere. Parquet (GeoParquet) is the smallest and suits pandas, GeoPackage (gpkg) suits QGIS, "
        "and GeoJSON suits small web maps.",
    )

    def check(self, inputs: Inputs) -> None:
        require_records(inputs, include_filled=True)
