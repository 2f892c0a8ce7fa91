"""The settings of an import. Each one answers a question that some files leave open."""

from typing import Any, Literal
from zoneinfo import available_timezones

from pydantic import field_validator

from ml.contract import Parameters, setting


def _column(title: str, holds: str) -> Any:
    help = f"The column with {holds}, by name or by number, if it is not recognised."
    return setting(None, f"{title} column", help, advanced=True)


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
    repeated_hour: Literal["first", "second"] | None = setting(
        None,
        "Repeated hour",
        "When clocks go back, which pass a local time belongs to if the order of the rows does not tell. "
        "Left empty, such rows are rejected.",
        advanced=True,
    )
    person_column: str | None = _column("Person", "people's ids")
    time_column: str | None = _column("Time", "the time, with or without its date")
    date_column: str | None = _column("Date", "the date, where the time has none")
    longitude_column: str | None = _column("Longitude", "the longitude or easting")
    latitude_column: str | None = _column("Latitude", "the latitude or northing")
    venue_column: str | None = _column("Venue", "venues' ids")
    category_column: str | None = _column("Category", "venues' categories")
    accuracy_column: str | None = _column("Accuracy", "the accuracy in metres")
    trajectory_column: str | None = _column("Trajectory", "trajectories' ids")
    split_column: str | None = _column("Split", "train, validation or test")
    offset_column: str | None = _column("Offset", "each record's offset from UTC")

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


def mention(name: str) -> str:
    """A setting as a message names it, for readers of the form and of the command line alike."""
    return f"'{ImportParameters.model_fields[name].title}' (--{name.replace('_', '-')})"
