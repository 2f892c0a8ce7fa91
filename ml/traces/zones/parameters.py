from typing import Literal, Self

from pydantic import ValidationError, model_validator

from ml.contract import Parameters, setting
from ml.traces.reading.file_settings import FileSettings


class ZoneParameters(Parameters):
    id_column: str | None = setting(None, "Id column", "The column that names each polygon. Empty finds it.")
    crs: str | None = setting(
        None, "Projection", "Only if the file declares none, or the wrong one: a code such as EPSG:2227."
    )
    join_column: str | None = setting(
        None, "Table's id column", "The attribute table's column of the same ids. Empty finds it.", advanced=True
    )
    merge_repeats: bool = setting(
        False,
        "Merge repeated ids",
        "Make one zone of the polygons that share an id. Attributes on which they differ become missing.",
        advanced=True,
    )
    decimal_mark: Literal["point", "comma"] | None = setting(
        None, "Decimal mark", "How to read 1,234 in the table, if its other numbers do not settle it.", advanced=True
    )
    layer: str | None = setting(
        None, "Layer", "The GeoPackage's layer or the zip's file to read, if there are several.", advanced=True
    )
    sheet: str | None = setting(None, "Sheet", "The sheet that holds the table, if there are several.", advanced=True)
    encoding: str | None = setting(
        None, "Encoding", "Of both files, such as cp1251. Set it if names come out garbled.", advanced=True
    )

    @property
    def file_settings(self) -> FileSettings:
        names_file = (self.layer or "").lower().endswith((".shp", ".gpkg", "json", "parquet"))
        return FileSettings(layer=None if names_file else self.layer, sheet=self.sheet, encoding=self.encoding)

    @model_validator(mode="after")
    def _suits_the_readers(self) -> Self:
        try:
            _ = self.file_settings
        except ValidationError as error:
            raise error.errors()[0]["ctx"]["error"] from None
        return self


mention = ZoneParameters.mention
