"""GPX tracks, parsed as a stream so that each point keeps its line number."""

from collections.abc import Iterator
from typing import NoReturn
from xml.parsers import expat

import pyarrow as pa

from ml.contract import InputError
from ml.traces.importing.readers.upload import Member
from ml.traces.importing.table import RowBatch, SourceTable

COLUMNS = {"time": "utc_time", "lat": "latitude", "lon": "longitude", "ele": "elevation"}  # GPX's times are UTC
BLOCK_BYTES = 2**19
MAX_WAYPOINTS_HELD = 100_000
WAYPOINT = "The point is a waypoint or part of a planned route, in a file of recorded tracks"

Point = tuple[int, dict[str, str]]  # its line, and its values by their names in GPX


class GpxParser:
    """Collects points as blocks are fed. The caller empties the two lists."""

    def __init__(self, member: Member) -> None:
        self.member = member
        self.track_points: list[Point] = []
        self.waypoints: list[Point] = []
        self._bytes_fed = 0
        self._tags: list[str] = []
        self._point: Point | None = None
        self._depth = 0  # of the point
        self._parser = expat.ParserCreate()
        self._parser.buffer_text = True
        self._parser.StartElementHandler, self._parser.EndElementHandler = self._start, self._end
        self._parser.CharacterDataHandler, self._parser.EntityDeclHandler = self._add_text, _refuse_entity

    def feed(self, block: bytes) -> None:
        """An empty block ends the file."""
        try:
            self._parser.Parse(block if self._bytes_fed else block.lstrip(), not block)
        except (expat.ExpatError, ValueError, LookupError):
            raise InputError(
                f"The GPX file is damaged or cut short on line {self._parser.CurrentLineNumber:,}. Export it again."
            ) from None
        self._bytes_fed += len(block)
        limits = self.member.limits
        unparsed = self._bytes_fed - self._parser.CurrentByteIndex - BLOCK_BYTES
        if block and max(unparsed, len(self._tags)) > limits.line_length:
            raise limits.line_too_long(self._parser.CurrentLineNumber)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._tags.append(name := tag.rpartition(":")[2])
        if self._point is None and name in ("trkpt", "wpt", "rtept") and "extensions" not in self._tags[:4]:
            self._point, self._depth = (self._parser.CurrentLineNumber, attributes), len(self._tags)

    def _add_text(self, text: str) -> None:
        if self._point and len(self._tags) == self._depth + 1 and (name := self._tags[-1]) in COLUMNS:
            values = self._point[1]
            values[name] = values.get(name, "") + text
            self.member.limits.check_value(name, len(values[name]))

    def _end(self, tag: str) -> None:
        if self._point and len(self._tags) == self._depth:
            (self.track_points if self._tags[-1] == "trkpt" else self.waypoints).append(self._point)
            self._point = None
        self._tags.pop()


def open_gpx(member: Member) -> SourceTable:
    def read(positions: list[int]) -> Iterator[RowBatch]:
        wanted = [list(COLUMNS)[position] for position in positions]
        parser, has_tracks, is_open = GpxParser(member), False, True

        def drain(points: list[Point], parse_error: str | None) -> RowBatch:
            lines = pa.array([line for line, _ in points], pa.int64())
            cells = [pa.array([values.get(name) for _, values in points], pa.string()) for name in wanted]
            points.clear()
            return RowBatch(
                member.name, lines, cells, pa.array([parse_error] * len(lines), pa.string()), content.fraction_read
            )

        with member.open() as content:
            while is_open:
                parser.feed(block := content.read(BLOCK_BYTES))
                has_tracks, is_open = has_tracks or bool(parser.track_points), bool(block)
                # Waypoints come first, and are the records only where no track follows.
                if parser.waypoints and (has_tracks or not is_open or len(parser.waypoints) > MAX_WAYPOINTS_HELD):
                    yield drain(parser.waypoints, WAYPOINT if has_tracks else None)
                if parser.track_points:
                    yield drain(parser.track_points, None)

    return SourceTable(list(COLUMNS.values()), read, files=[member.name])


def _refuse_entity(*declaration: object) -> NoReturn:
    raise InputError("The GPX file declares XML entities, which are not expanded. Export it again without them.")
