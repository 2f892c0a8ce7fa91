"""JSON lists, JSON Lines and GeoJSON, as streams. Nested keys become columns such as `location.lat`."""

import codecs
import json
import re
import struct
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import ijson
import numpy as np
import pyarrow as pa
from shapely.errors import ShapelyError
from shapely.geometry import shape

from ml.contract import InputError
from ml.traces.importing.crs import WGS84, declared_crs
from ml.traces.importing.limits import MEGABYTE, ImportLimits
from ml.traces.importing.readers.layouts import layout_of
from ml.traces.importing.readers.text import TextFile
from ml.traces.importing.readers.upload import START_BYTES, Member
from ml.traces.importing.roles import RoleMatcher
from ml.traces.importing.table import MAX_COLUMNS, NotATableError, RowBatch, SourceTable, quote_names

BLOCK_BYTES = MEGABYTE
RECORD_LENGTH_FACTOR = 500  # times the limit on a line, since a country's border is one feature
SEVERAL_LISTS = "The JSON holds several lists of objects. Save the records as one list, or as one object a line."

NOT_AN_OBJECT = "The row is not a JSON object"
MAX_FLATTEN_DEPTH = 4
FIRST_LINES, FIRST_OBJECTS = 10, 1_000
DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
# What may stand before a line's object: the mark of a GeoJSON sequence, or the time and topic in OwnTracks' .rec files.
LINE_START = re.compile(r"^(\x1e+|\d{4}-\S+Z\t\S+ *\t)")
GEOMETRY_ERRORS = (ShapelyError, LookupError, TypeError, ValueError, AttributeError, OverflowError, RuntimeError)
WKB_POINT = struct.Struct("<BIdd")

OTHER_BYTES = bytes(set(range(256)) - set(b'"[]{}'))


@dataclass(frozen=True)
class JsonBlock:
    lines: Sequence[int]
    values: list[Any]
    fraction_read: float


def is_json(head: str) -> bool:
    return bool(re.match(r'\s*\{\s*["}]', LINE_START.sub("", head)))


def is_json_lines(head: str, roles: RoleMatcher) -> bool:
    """Whether each line is an object. Otherwise the file is one object, which may also fit on one line."""
    first, _, rest = head.strip().partition("\n")
    if not isinstance(value := _parse_line(first), dict):
        return False
    return bool(rest) or value.get("type") == "Feature" or roles.look_like_records(_flatten(value, False))


def find_list(member: Member) -> str | None:
    """The ijson path to the items of the first list of objects, if the start of the file has one."""
    start, previous = member.start(4 * START_BYTES).removeprefix(codecs.BOM_UTF8), None
    JsonDepthGuard(member.limits).add(start)
    with suppress(ijson.JSONError, ValueError, ArithmeticError):
        for path, event, _ in ijson.parse(start):
            if (previous, event) == ("start_array", "start_map"):
                return path
            previous = event
    return None


def open_json_lines(text: TextFile, head: str) -> SourceTable:
    """One object a line. They may be GeoJSON features."""
    first = [_parse_line(line) for line in head.split("\n") if line.strip()][:FIRST_LINES]
    if len(objects := [value for value in first if isinstance(value, dict)]) * 2 < len(first):
        raise NotATableError(
            "The file is JSON, but not GeoJSON, a list of objects, or one object a line. Save it as one of these."
        )
    limits = text.member.limits

    def blocks() -> Iterator[JsonBlock]:
        done = 0
        for block, fraction_read in text.blocks():
            lines = {done + number: line for number, line in enumerate(block.split("\n"), 1) if line.strip()}
            for number, line in lines.items():
                if len(line) > limits.line_length:
                    raise limits.line_too_long(number)
            if lines:
                yield JsonBlock(list(lines), list(map(_parse_line, lines.values())), fraction_read)
            done += block.count("\n")

    table = open_objects(text.member, blocks, WGS84 if objects[0].get("type") == "Feature" else None)
    table.notes.extend(text.notes)
    return table


def open_json_list(member: Member, path: str) -> SourceTable:
    """Open a list of objects, which is the whole file or lies inside the file's one object."""
    layout = layout_of(open_objects(member, lambda: read_blocks(member, [path]), None).column_names)
    if not (records_of := layout.records):
        return open_objects(member, lambda: read_blocks(member, [path], only_list=True), None)

    def records() -> Iterator[JsonBlock]:
        for block in read_blocks(member, [path] if path == "item" else [f"{key}.item" for key in layout.lists]):
            flattened: list[tuple[int, Any]] = []
            for line, entry in zip(block.lines, block.values, strict=True):
                try:
                    flattened += [(line, record) for record in records_of(entry)]
                except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
                    flattened.append((line, {}))  # an empty row, which is rejected
            if flattened:
                yield JsonBlock(
                    [line for line, _ in flattened], [record for _, record in flattened], block.fraction_read
                )

    table = open_objects(member, records, None)
    table.notes.append(f"The layout is that of {layout.name}. Each time at which it states a place is a record.")
    return table


def open_geojson(member: Member) -> SourceTable:
    """Stream a FeatureCollection. GDAL would read the whole file first, and fetch a linked projection."""
    declared: list[Any] = ijson.sendable_list()
    with closing(read_blocks(member, ["features.item"], declared)) as blocks:
        next(blocks, None)
    crs = _geojson_crs(declared)

    def features() -> Iterator[JsonBlock]:
        yield from read_blocks(member, ["features.item"], declared := ijson.sendable_list())
        if _geojson_crs(declared) != crs:
            raise InputError("The file names its projection after its features. Export it again, as QGIS writes it.")

    return open_objects(member, features, crs)


def _geojson_crs(declared: list[Any]) -> str:
    """The standard has only WGS 84, but its first version let a file name another projection."""
    match declared:
        case [] | [None]:
            return WGS84
        case [{"properties": {"name": str(name)}}] if re.fullmatch(r"(?i)(urn:ogc:def:crs:)?\w+:[\d.]*:?\w+", name):
            return declared_crs(name)
        case [{"type": "EPSG", "properties": {"code": int(code)}}]:
            return declared_crs(f"EPSG:{code}")
    raise InputError(
        "The file's projection is a link, which is not followed, or has no code. Export it again in WGS 84 (EPSG:4326)."
    )


def open_objects(member: Member, blocks: Callable[[], Iterator[JsonBlock]], crs: str | None) -> SourceTable:
    """Make a table of objects. The first block decides the columns.

    With a ``crs`` the objects are GeoJSON features, and the geometry is the last column.
    """
    first = next(blocks(), JsonBlock([], [], 1))
    names = list(dict.fromkeys(key for value in first.values for key in _flatten(value, bool(crs))))
    if len(names) > MAX_COLUMNS:
        raise InputError(f"The objects have more than {MAX_COLUMNS:,} different keys. Give each record the same keys.")
    notes: list[str] = []

    def read(positions: list[int]) -> Iterator[RowBatch]:
        late_keys: set[str] = set()
        for block in blocks():
            rows = [_flatten(value, bool(crs)) for value in block.values]
            if len(late_keys) < MAX_COLUMNS:
                late_keys |= set().union(*rows).difference(names)
            cells = [
                _text_array([row.get(names[position]) for row in rows])
                if position < len(names)
                else pa.array(map(_feature_wkb, block.values), pa.binary())
                for position in positions
            ]
            errors = pa.array(
                [None if isinstance(value, dict) else NOT_AN_OBJECT for value in block.values], pa.string()
            )
            yield RowBatch(member.name, pa.array(block.lines, pa.int64()), cells, errors, block.fraction_read)
        if late_keys:
            notes.append(
                f"These keys were not read, since the first records lack them: {quote_names(sorted(late_keys))}."
            )

    is_known = crs or layout_of(names).name  # Takeout's records have lists of guesses
    record_list = None if is_known else next(_record_lists(first.values), None)
    return SourceTable([*names, "geometry"] if crs else names, read, notes, crs, [member.name], record_list=record_list)


def read_blocks(
    member: Member, paths: list[str], crs: list[Any] | None = None, *, only_list: bool = False
) -> Generator[JsonBlock, None, None]:
    """Stream the objects at ``paths``, a block at a time.

    The value of the file's "crs" key is appended to ``crs``. With ``only_list``, a second list of objects is an error.
    """
    items: list[Any] = ijson.sendable_list()
    parsers = [ijson.items_coro(items, path) for path in paths]
    parsers += [] if crs is None else [ijson.items_coro(crs, "crs")]
    done, pending_bytes, depth_guard = 0, 0, JsonDepthGuard(member.limits)
    with member.open() as content:
        block = content.read(BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
        while block:
            depth_guard.add(block)
            if only_list and depth_guard.count_lists(max_depth=paths[0].count(".") + 1) > 1:
                raise NotATableError(SEVERAL_LISTS)
            next_block = content.read(BLOCK_BYTES)
            try:
                for parser in parsers:
                    parser.send(block)
                    if not next_block:
                        parser.close()
            except (ijson.JSONError, ValueError, ArithmeticError):
                raise InputError(
                    f"The file is not valid JSON in UTF-8 after its first {done + len(items):,} records. "
                    "It may be cut short. Export it again."
                ) from None
            pending_bytes = 0 if items else pending_bytes + len(block)
            if pending_bytes > (max_length := member.limits.line_length * RECORD_LENGTH_FACTOR):
                raise InputError(
                    f"Record {done + 1:,} is longer than {max_length:,} characters. "
                    "Simplify it, or have MOBILITYWEB_MAX_LINE_LENGTH raised."
                )
            if items:
                yield JsonBlock(range(done + 1, done + len(items) + 1), list(items), content.fraction_read)
            done += len(items)
            items.clear()
            block = next_block


class JsonDepthGuard:
    """Tracks the depth of streamed JSON, and refuses too deep a block before ijson sees it.

    ijson's memory grows with the square of the depth.
    """

    def __init__(self, limits: ImportLimits) -> None:
        self._limits = limits
        self._depth, self._last = 0, b""
        self._lists: Counter[int] = Counter()  # lists of objects, by depth
        self._unfinished = b""  # the quote of an open string, and the backslash of an open escape

    def add(self, block: bytes) -> None:
        block = (self._unfinished + block).replace(b"\\\\", b"").replace(b'\\"', b"")
        symbols = np.frombuffer(block.translate(None, OTHER_BYTES), "S1")
        is_quote = symbols == b'"'
        brackets = symbols[~(is_quote | np.logical_xor.accumulate(is_quote))]
        steps = np.where((brackets == b"[") | (brackets == b"{"), 1, -1)
        depths = self._depth + steps.cumsum()
        self._limits.check_depth(depths.max(initial=0))
        self._lists.update(depths[(brackets == b"{") & (np.append(self._last, brackets)[:-1] == b"[")] - 1)
        if len(brackets):
            self._depth, self._last = depths[-1], brackets[-1]
        self._unfinished = b'"' * int(is_quote.sum() % 2) + b"\\" * block.endswith(b"\\")

    def count_lists(self, max_depth: int) -> int:
        return sum(count for depth, count in self._lists.items() if depth <= max_depth)


def _record_lists(objects: list[Any]) -> Iterator[str]:
    """The keys whose values look like lists of records."""
    roles = RoleMatcher()
    for key, cell in (item for value in objects[:FIRST_OBJECTS] for item in _flatten(value, False).items()):
        if isinstance(cell, list) and cell and roles.look_like_records(_flatten(cell[0], False)):
            yield key


def _parse_line(line: str) -> Any:
    try:
        return DECODER.decode(line if line[:1] == "{" else LINE_START.sub("", line))
    except (ValueError, RecursionError):
        return None


def _flatten(value: Any, is_feature: bool) -> dict[str, Any]:
    if not isinstance(value, dict):
        return {}
    if not is_feature:
        return _flatten_keys(value, MAX_FLATTEN_DEPTH)
    properties = _flatten(value.get("properties"), False)
    return properties | {"id": value["id"]} if "id" in value and "id" not in properties else properties


def _flatten_keys(value: dict[str, Any], depth: int) -> dict[str, Any]:
    if not depth or dict not in map(type, value.values()):
        return value
    flat: dict[str, Any] = {}
    for key, inner in value.items():
        if isinstance(inner, dict) and inner.get("type") == "Point" and isinstance(inner.get("coordinates"), list):
            flat[key] = f"POINT ({' '.join(map(str, inner['coordinates'][:2]))})"
        elif isinstance(inner, dict):
            flat |= {f"{key}.{name}": cell for name, cell in _flatten_keys(inner, depth - 1).items()}
        else:
            flat[key] = inner
    return flat


def _text_array(values: list[Any]) -> pa.Array:
    """Numbers keep the digits that they were written with. Lists become nulls."""
    texts = [None if value is None or isinstance(value, list | dict) else str(value) for value in values]
    try:
        return pa.array(texts, pa.string())
    except UnicodeError:  # half of a surrogate pair, which JSON can spell
        return pa.array([text and text.encode(errors="backslashreplace").decode() for text in texts], pa.string())


def _feature_wkb(feature: Any) -> bytes | None:
    """Empty bytes stand for a geometry that cannot be read."""
    if not isinstance(feature, dict) or not (geometry := feature.get("geometry")):
        return None
    try:
        if geometry["type"] == "Point" and geometry["coordinates"]:
            return WKB_POINT.pack(1, 1, float(geometry["coordinates"][0]), float(geometry["coordinates"][1]))
        return shape(geometry).wkb
    except GEOMETRY_ERRORS:
        return b""
