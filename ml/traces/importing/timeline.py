"""Google's Timeline, as Android and iOS export it: paths, visits and activities, each as the records that it states."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

POINT = re.compile(r"(?:geo:)?(\S+?)°?, ?(\S+?)°?")  # latitude first


def timeline_records(entry: Any) -> Iterator[dict[str, Any]]:
    """Entries that state no place, such as scans for Wi-Fi, give none."""
    match entry:
        case {"timelinePath": list(path)}:
            for fix in path:
                yield _record(fix.get("time") or _later(entry["startTime"], fix), fix["point"])
        case {"visit": {"topCandidate": {"placeLocation": place}}}:
            yield from (_record(entry[end], place) for end in ("startTime", "endTime"))
        case {"activity": {"start": start, "end": end}}:
            yield from (_record(entry["startTime"], start), _record(entry["endTime"], end))
        case {"position": {"LatLng": point, "timestamp": time} as position}:
            yield _record(time, point, position.get("accuracyMeters"))


def _later(start: str, fix: dict[str, Any]) -> str:
    minutes = float(fix["durationMinutesOffsetFromStartTime"])
    return (datetime.fromisoformat(start) + timedelta(minutes=minutes)).isoformat()


def _record(time: str, point: Any, accuracy: Any = None) -> dict[str, Any]:
    found = POINT.fullmatch(point["latLng"] if isinstance(point, dict) else point)
    return {"time": time, "latitude": found and found[1], "longitude": found and found[2], "accuracy": accuracy}
