"""Published layouts, known by the names of their columns or, with no header, by the look of their cells."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ml.traces.importing import grids, polylines
from ml.traces.importing.cells import as_text
from ml.traces.importing.file_settings import FileSettings
from ml.traces.importing.names import plain, position_of
from ml.traces.importing.table import Batch, Table, with_faults
from ml.traces.importing.timeline import timeline_records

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
    columns: dict[str, str] = field(default_factory=dict)  # the header that the file lacks, and its cells' patterns
    title_lines: int = 0
    header: tuple[str, ...] = ()  # for a file that has one: a pattern for each plain name that must be in it
    roles: dict[str, list[str]] = field(default_factory=dict)  # in place of the usual names of these roles
    is_utc: bool = False  # its times carry no zone, and their name does not say so
    person: str | None = None  # where no column has it: a pattern whose group finds the person in the file's path
    devices: tuple[str, ...] = ()  # a file is one person's, unless the first of these columns that it has varies
    rejects: dict[str, tuple[str, str]] = field(default_factory=dict)  # by column: a fix's pattern, or else the reason
    lists: tuple[str, ...] = ()  # the keys of the JSON lists that hold its objects
    records: Callable[[Any], Iterator[Any]] | None = None  # of one such object
    reshape: Callable[[Table, FileSettings], Table] | None = None  # where its rows are not records as they stand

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
    Layout("YJMob", header=grids.HEADER, reshape=grids.place_grid),
    Layout(
        "the Porto taxis",
        header=("timestamp", "polyline", "missingdata"),
        rejects={
            "missingdata": ("false|f|0", "The trip is marked as lacking fixes, so the times of the others are unknown"),
            "timestamp": (r"\d{9,10}", "The start of the trip is not a count of seconds since 1970"),
            "polyline": (r".*[\[\]] *\]", "The trip's list of fixes is cut short"),
        },
        reshape=polylines.split_trips,
    ),
    Layout(
        "Movebank",
        header=("timestamp", "locationlong", "locationlat", "(individual|tag)(localidentifier|id)"),
        is_utc=True,
        rejects={"visible": ("true|t|1", "The row is marked as an outlier")},
    ),
    Layout(
        "OwnTracks",
        header=("type", "tst", "lat", "lon"),
        roles={"time": ["tst"], "accuracy": ["acc"], "trajectory": []},  # its tid is a tracker's id
        person=r"([^/]+)/[^/]+/\d{4}-\d\d\.rec$",
        devices=("topic", "tid"),
        rejects={"type": ("location", "The message is no location, but a waypoint, an event or a status")},
    ),
    Layout(
        "Google Takeout's Records",
        header=("latitudee7", "longitudee7", "timestamp(ms)?", "accuracy"),
        devices=("devicetag",),
    ),
    Layout(
        "Google's Timeline",
        header=("timelinepath|(visit|activity)topcandidate.+|positionlatlng", "starttime|positiontimestamp"),
        lists=("semanticSegments", "rawSignals"),
        records=timeline_records,
    ),
]
NO_LAYOUT = Layout("")


def layout_of(names: list[str]) -> Layout:
    """The layout that these columns belong to, whether the file named them or `find_layout` did."""
    lines = "\n".join(map(plain, names))
    for layout in LAYOUTS:
        if all(re.search(f"(?m)^({name})$", lines) for name in layout.header or map(plain, layout.columns)):
            return layout
    return NO_LAYOUT


def apply_layout(table: Table, settings: FileSettings) -> Table:
    layout = layout_of(table.column_names)
    if layout.header:
        table.notes.append(f"The layout is that of {layout.name}.")
    for name, (pattern, reason) in layout.rejects.items():
        if (position := position_of(name, table.column_names)) is not None:
            table = table.checked(position, partial(_reject_others, name, pattern, reason))
    return layout.reshape(table, settings) if layout.reshape else table


def _reject_others(name: str, pattern: str, reason: str, batch: Batch, cells: pa.Array) -> Batch:
    return with_faults(batch, pc.invert(pc.match_substring_regex(as_text(cells, name), f"(?i)^({pattern})$")), reason)


def find_layout(rows: dict[int, list[str]]) -> Layout | None:
    """The layout of most of a file's first rows, unless the very first could be a header that says otherwise."""
    for layout in LAYOUTS:
        body = [cells for line, cells in rows.items() if line > layout.title_lines]
        first = next((cells for cells in body if len(cells) == len(layout.columns)), [])
        if re.search(r"\d", "".join(first)) and sum(map(layout.fits, body)) > len(body) / 2:
            return layout
    return None
