"""Published files that have no header, known by the look of their cells."""

import re
from dataclasses import dataclass

ANY = r".*"
WHOLE = r"-?\d+"
DEGREES = r"[-\u2212]?\d{1,3}[.,]\d+([eE][-+]?\d+)?"
ONLY_LONGITUDE = r"-?(9\d|1[0-7]\d)[.,]\d+"
ISO_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*"
ZONED_TIME = ISO_TIME + r"(Z|[+-]\d\d:?\d\d)"


@dataclass(frozen=True)
class Layout:
    name: str
    columns: dict[str, str]  # the header that the file lacks, and the pattern of each column's cells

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
]


def find_layout(rows: list[list[str]]) -> Layout | None:
    """The layout of most of a file's first rows, unless the very first could be a header that says otherwise."""
    for layout in LAYOUTS:
        first = next((cells for cells in rows if len(cells) == len(layout.columns)), [])
        if re.search(r"\d", "".join(first)) and sum(map(layout.fits, rows)) > len(rows) / 2:
            return layout
    return None


def looks_like_data(cells: list[str]) -> bool:
    return len(cells) >= 4 and sum(bool(re.fullmatch(r"-?\d+([.,]\d+)?", cell)) for cell in cells) >= 2
