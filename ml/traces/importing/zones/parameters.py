from typing import Literal, Self

from pydantic import ValidationError, field_validator, model_validator

from ml.contract import Parameters, setting
from ml.traces.importing.parameters import FileSettings

NO_CODES = "none"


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
    missing_codes: str | None = setting(
        None,
        "Codes for no figure",
        f"Numbers such as -1, -9, or '{NO_CODES}'. Empty finds -9999 and its like, where that is sure.",
        advanced=True,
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

    @property
    def codes(self) -> list[float]:
        return _numbers(self.missing_codes)

    @field_validator("missing_codes")
    @classmethod
    def _validate_missing_codes(cls, text: str | None) -> str | None:
        try:
            _numbers(text)
        except ValueError:
            raise ValueError(f"Give numbers with commas between them, such as -1, -9, or '{NO_CODES}'.") from None
        return text

    @model_validator(mode="after")
    def _validate_file_settings(self) -> Self:
        try:
            _ = self.file_settings
        except ValidationError as error:
            raise error.errors()[0]["ctx"]["error"] from None
        return self


def _numbers(text: str | None) -> list[float]:
    return [] if text in (None, NO_CODES) else [float(word) for word in str(text).replace(",", " ").split()]


mention = ZoneParameters.mention
