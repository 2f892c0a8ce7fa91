"""GPX tracks, as a stream in which each point keeps its line."""

from collections.abc import Iterator
from typing import NoReturn
from xml.parsers import expat

import pyarrow as pa

from ml.contract import InputError
from ml.traces.importing.members import Member
from ml.traces.importing.table import Batch, Table

COLUMNS = {"time": "utc_time", "lat": "latitude", "lon": "longitude", "ele": "elevation"}  # GPX's times are UTC
BLOCK_BYTES = 2**19
MOST_WAYPOINTS_HELD = 100_000
WAYPOINT = "The point is a waypoint or part of a planned route, in a file of recorded tracks"

Point = tuple[int, dict[str, str]]  # its line, and its values by their names in GPX


class Points:
    """What the parser has found since it was last emptied."""

    def __init__(self, member: Member) -> None:
        self.member = member
        self.recorded: list[Point] = []
        self.marked: list[Point] = []
        self._fed = 0
        self._open: list[str] = []
        self._point: Point | None = None
        self._depth = 0  # of the point
        self._parser = expat.ParserCreate()
        self._parser.buffer_text = True
        self._parser.StartElementHandler, self._parser.EndElementHandler = self._start, self._end
        self._parser.CharacterDataHandler, self._parser.EntityDeclHandler = self._add_text, _refuse_entity

    def feed(self, block: bytes) -> None:
        """An empty block ends the file."""
        try:
            self._parser.Parse(block if self._fed else block.lstrip(), not block)
        except (expat.ExpatError, ValueError, LookupError):
            raise InputError(
                f"The GPX file is damaged or cut short on line {self._parser.CurrentLineNumber:,}. Export it again."
            ) from None
        self._fed += len(block)
        limits = self.member.limits
        if block and max(self._fed - self._parser.CurrentByteIndex - BLOCK_BYTES, len(self._open)) > limits.line_length:
            raise limits.line_too_long(self._parser.CurrentLineNumber)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._open.append(name := tag.rpartition(":")[2])
        if self._point is None and name in ("trkpt", "wpt", "rtept") and "extensions" not in self._open[:4]:
            self._point, self._depth = (self._parser.CurrentLineNumber, attributes), len(self._open)

    def _add_text(self, text: str) -> None:
        if self._point and len(self._open) == self._depth + 1 and (name := self._open[-1]) in COLUMNS:
            values = self._point[1]
            values[name] = values.get(name, "") + text
            self.member.limits.check_value(name, len(values[name]))

    def _end(self, tag: str) -> None:
        if self._point and len(self._open) == self._depth:
            (self.recorded if self._open[-1] == "trkpt" else self.marked).append(self._point)
            self._point = None
        self._open.pop()


def open_gpx(member: Member) -> Table:
    def read(positions: list[int]) -> Iterator[Batch]:
        wanted = [list(COLUMNS)[position] for position in positions]
        found, has_tracks, is_open = Points(member), False, True

        def emptied(points: list[Point], fault: str | None) -> Batch:
            lines = pa.array([line for line, _ in points], pa.int64())
            cells = [pa.array([values.get(name) for _, values in points], pa.string()) for name in wanted]
            points.clear()
            return Batch(member.name, lines, cells, pa.array([fault] * len(lines), pa.string()), content.share_read)

        with member.open() as content:
            while is_open:
                found.feed(block := content.read(BLOCK_BYTES))
                has_tracks, is_open = has_tracks or bool(found.recorded), bool(block)
                # Waypoints come first, and are the records only where no track follows.
                if found.marked and (has_tracks or not is_open or len(found.marked) > MOST_WAYPOINTS_HELD):
                    yield emptied(found.marked, WAYPOINT if has_tracks else None)
                if found.recorded:
                    yield emptied(found.recorded, None)

    return Table(list(COLUMNS.values()), read, files=[member.name])


def _refuse_entity(*declaration: object) -> NoReturn:
    raise InputError("The GPX file declares XML entities, which are not expanded. Export it again without them.")
