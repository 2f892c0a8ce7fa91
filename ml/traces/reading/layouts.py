"""Published layouts: files with no header, known by the look of their cells, and grids, known by their header."""

import re
from dataclasses import dataclass

ANY = r".*"
WHOLE = r"-?\d+"
NUMBER = r"-?\d+(\.\d+)?([eE][-+]?\d+)?"
DEGREES = r"[-\u2212]?\d{1,3}[.,]\d+([eE][-+]?\d+)?"
ONLY_LONGITUDE = r"-?(9\d|1[0-7]\d)[.,]\d+"
ISO_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*"
ZONED_TIME = ISO_TIME + r"(Z|[+-]\d\d:?\d\d)"


@dataclass(frozen=True)
class Layout:
    name: str
    columns: dict[str, str]  # the header that the file lacks, and the pattern of each column's cells
    title_lines: int = 0
    person: str | None = None  # where no column has it: a pattern whose group finds the person in the file's path

    def fits(self, cells: list[str]) -> bool:
        return len(cells) == len(self.columns) and all(map(re.fullmatch, self.columns.values(), cells))


LAYOUTS = [
    Layout(
        "SNAP's check-ins",
        {"user": ANY, "time": ZONED_TIME, "latitude": DEGREES, "longitude": DEGREES, "location_id": r"\w+(\.0)?"},
    ),
    Layout(
        "Foursquare's TSMC check-ins",
        {
            "user": ANY,
            "venue_id": ANY,
            "venue_category_id": ANY,
            "venue_category": ANY,
            "latitude": DEGREES,
            "longitude": DEGREES,
            "timezone_offset": WHOLE,
            "utc_time": r"\w{3} \w{3} \d\d [\d:]{8} \+0000 \d{4}",
        },
    ),
    Layout(
        "Cuebiq's older feed",
        {
            "utc_time": r"\d{10}",
            "device_id": ANY,
            "device_type": r"\d",
            "latitude": DEGREES,
            "longitude": DEGREES,
            "accuracy": r"[\d.]+",
            "timezone_offset": r"0|-?\d{2,3}00",
        },
    ),
    # Many files have these four columns with the latitude first, so only the values can tell.
    Layout("T-Drive", {"taxi_id": ANY, "local_time": ISO_TIME, "longitude": ONLY_LONGITUDE, "latitude": DEGREES}),
    Layout(
        "GeoLife",
        {
            "latitude": NUMBER,
            "longitude": NUMBER,
            "unused": "0",
            "altitude_feet": NUMBER,
            "days_since_1899": r"\d{5}(\.\d+)?",
            "utc_date": r"\d{4}-\d\d-\d\d",
            "utc_time": r"\d\d:\d\d:\d\d",
        },
        title_lines=6,
        person=r"([^/]+?)(?:\.zip)?/Trajectory/[^/]+$",
    ),
    Layout(
        "the San Francisco cabs",
        {"latitude": DEGREES, "longitude": ONLY_LONGITUDE, "occupied": "[01]", "unix_time": r"\d{10}"},
        person=r"(?:^|/)new_([^/]+)\.txt$",
    ),
]


@dataclass(frozen=True)
class Grid:
    name: str
    columns: tuple[str, str, str, str, str]  # person, day from 0, slot of the day from 0, cell east, cell north
    cell_metres: int
    first_cell: int
    slot_minutes: int
    masked: int  # in place of a cell


GRIDS = [Grid("YJMob", ("uid", "d", "t", "x", "y"), cell_metres=500, first_cell=1, slot_minutes=30, masked=999)]


def find_layout(rows: dict[int, list[str]]) -> Layout | None:
    """The layout of most of a file's first rows, unless the very first could be a header that says otherwise."""
    for layout in LAYOUTS:
        body = [cells for line, cells in rows.items() if line > layout.title_lines]
        first = next((cells for cells in body if len(cells) == len(layout.columns)), [])
        if re.search(r"\d", "".join(first)) and sum(map(layout.fits, body)) > len(body) / 2:
            return layout
    return None
