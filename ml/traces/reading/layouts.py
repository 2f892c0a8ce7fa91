"""Published layouts, known by the names of their columns or, with no header, by the look of their cells."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ml.traces.reading.names import USUAL_NAMES, plain
from ml.traces.reading.timeline import timeline_records

ANY = r".*"
WHOLE = r"-?\d+"
NUMBER = r"-?\d+(\.\d+)?([eE][-+]?\d+)?"
DEGREES = r"[-\u2212]?\d{1,3}[.,]\d+([eE][-+]?\d+)?"
ONLY_LONGITUDE = r"-?(9\d|1[0-7]\d)[.,]\d+"
ISO_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*"
ZONED_TIME = ISO_TIME + r"(Z|[+-]\d\d:?\d\d)"


@dataclass(frozen=True)
class Grid:
    """Its layout's header names the person, the day from 0, the slot of the day from 0, the cell east and north."""

    cell_metres: int
    first_cell: int
    slot_minutes: int
    masked: int  # in place of a cell


@dataclass(frozen=True)
class Layout:
    name: str
    columns: dict[str, str] = field(default_factory=dict)  # the header that the file lacks, and its cells' patterns
    title_lines: int = 0
    header: tuple[str, ...] = ()  # for a file that has one: a pattern for each plain name that must be in it
    roles: dict[str, list[str]] = field(default_factory=dict)  # in place of the usual names of these roles
    is_utc: bool = False  # its times carry no zone, and their name does not say so
    person: str | None = None  # where no column has it: a pattern whose group finds the person in the file's path
    is_personal: bool = False  # a file holds one person, whatever its other columns are
    lists: tuple[str, ...] = ()  # the keys of the JSON lists that hold its objects
    records: Callable[[Any], Iterator[Any]] | None = None  # of one such object
    fix_seconds: int | None = None  # a row is a trip, and its header names the start, the fixes and a flag for gaps
    grid: Grid | None = None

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
    Layout("the Rome taxis", {"taxi_id": ANY, "time": ISO_TIME + r"[+-]\d\d", "geometry": r"POINT ?\(.*\)"}),
    Layout("YJMob", header=("uid", "d", "t", "x", "y"), grid=Grid(500, first_cell=1, slot_minutes=30, masked=999)),
    Layout("the Porto taxis", header=("timestamp", "polyline", "missingdata"), fix_seconds=15),
    Layout(
        "Movebank",
        header=("timestamp", "locationlong", "locationlat", "(individual|tag)(localidentifier|id)"),
        is_utc=True,
    ),
    Layout(
        "OwnTracks",
        header=("type", "tst", "lat", "lon"),
        roles={
            "person": [*USUAL_NAMES["person"], "topic", "tid"],
            "time": ["tst"],
            "accuracy": ["acc"],
            "trajectory": [],  # its tid is a tracker's id
        },
    ),
    Layout(
        "Google Takeout's Records", header=("latitudee7", "longitudee7", "timestamp(ms)?", "accuracy"), is_personal=True
    ),
    Layout(
        "Google's Timeline",
        header=("starttime", "endtime", "timelinepath|(visit|activity)topcandidate.+"),
        lists=("semanticSegments", "rawSignals"),
        records=timeline_records,
    ),
]
NO_LAYOUT = Layout("")


def layout_of(names: list[str]) -> Layout:
    """The layout that a header belongs to."""
    lines = "\n".join(map(plain, names))
    named = (layout for layout in LAYOUTS if layout.header)
    return next((one for one in named if all(re.search(f"(?m)^({name})$", lines) for name in one.header)), NO_LAYOUT)


def find_layout(rows: dict[int, list[str]]) -> Layout | None:
    """The layout of most of a file's first rows, unless the very first could be a header that says otherwise."""
    for layout in LAYOUTS:
        body = [cells for line, cells in rows.items() if line > layout.title_lines]
        first = next((cells for cells in body if len(cells) == len(layout.columns)), [])
        if re.search(r"\d", "".join(first)) and sum(map(layout.fits, body)) > len(body) / 2:
            return layout
    return None
