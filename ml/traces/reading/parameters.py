"""The settings of an import. Each one answers a question that some files leave open."""

from typing import Any, Literal
from zoneinfo import available_timezones

from pydantic import field_validator

from ml.contract import Parameters, setting


def _column(field: str) -> Any:
    return setting(
        None, f"{field.capitalize()} column", f"The name of the {field} column, if it is not recognised.", advanced=True
    )


class ImportParameters(Parameters):
    timezone: str | None = setting(
        None, "Time zone", "An IANA name such as America/New_York. Left empty, it is found from the coordinates."
    )
    crs: str | None = setting(
        None, "Projection", "Only for coordinates that are not longitude and latitude: a code such as EPSG:32614."
    )
    date_order: Literal["day-first", "month-first"] | None = setting(
        None, "Date order", "How to read 03/04/2024, where the file's other dates do not settle it.", advanced=True
    )
    clock: Literal["local", "utc"] | None = setting(
        None,
        "Times without a zone",
        "Left empty, they are local unless the column's name or the file's layout says UTC.",
        advanced=True,
    )
    encoding: str | None = setting(
        None, "Encoding", "Such as cp1251. Left empty, UTF-8, UTF-16 and cp1252 are recognised.", advanced=True
    )
    person_column: str | None = _column("person")
    time_column: str | None = _column("time")
    longitude_column: str | None = _column("longitude")
    latitude_column: str | None = _column("latitude")

    @field_validator("timezone")
    @classmethod
    def _is_iana_name(cls, name: str | None) -> str | None:
        # "localtime" is the server's own setting, which some systems list among the zones.
        if name is not None and name not in available_timezones() - {"localtime", "Factory"}:
            raise ValueError(f"{name!r} is not a time zone. Give an IANA name such as America/New_York, or UTC.")
        return name

    @field_validator("encoding")
    @classmethod
    def _is_text_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f"{name!r} is not an encoding. Give a name such as utf-8 or cp1251.") from None
        return name
