"""The settings that turning a file into a table may need. Each kind that reads files inherits those it uses."""

from datetime import date

from pydantic import field_validator

from ml.contract import Parameters, setting


class FileSettings(Parameters):
    encoding: str | None = setting(
        None, "Encoding", "Such as cp1251. Left empty, UTF-8, UTF-16 and cp1252 are recognised.", advanced=True
    )
    sheet: str | None = setting(
        None, "Sheet", "The sheet of a workbook to read, or * for all, where several hold a table.", advanced=True
    )
    layer: str | None = setting(None, "Layer", "The layer of a GeoPackage to read, if it has several.", advanced=True)
    grid_longitude: float | None = setting(
        None,
        "Grid's longitude",
        "For YJMob's grid: where to put the centre of its south-west cell, which its publishers do not disclose.",
        unit="°",
        advanced=True,
        ge=-180,
        le=180,
    )
    grid_latitude: float | None = setting(
        None, "Grid's latitude", "For YJMob's grid: the latitude of that cell.", unit="°", advanced=True, ge=-80, le=80
    )
    first_date: date | None = setting(
        None, "First date", "For YJMob's grid: the date of day 0.", advanced=True, widget="date"
    )

    @field_validator("encoding")
    @classmethod
    def _is_text_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f"{name!r} is not an encoding. Give a name such as utf-8 or cp1251.") from None
        return name
