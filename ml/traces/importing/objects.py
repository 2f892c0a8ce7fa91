"""JSON objects as rows. Nested keys become columns such as `location.lat`; a GeoJSON feature gives its properties."""

import json
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from shapely.errors import ShapelyError
from shapely.geometry import shape

from ml.contract import InputError
from ml.traces.importing.geo.projections import WGS84
from ml.traces.importing.layouts import layout_of
from ml.traces.importing.members import Member
from ml.traces.importing.names import Roles
from ml.traces.importing.table import MOST_COLUMNS, Batch, NotData, Table, listed
from ml.traces.importing.text import Text

NOT_AN_OBJECT = "The row is not a JSON object"
DEEPEST = 4
FIRST_LINES, FIRST_OBJECTS = 10, 1_000
DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
# What may stand before a line's object: the mark of a GeoJSON sequence, or the time and topic in OwnTracks' .rec files.
LINE_START = re.compile(r"^(\x1e+|\d{4}-\S+Z\t\S+ *\t)")
NO_GEOMETRY = (ShapelyError, LookupError, TypeError, ValueError, AttributeError, OverflowError, RuntimeError)
WKB_POINT = struct.Struct("<BIdd")


@dataclass(frozen=True)
class Objects:
    lines: Sequence[int]
    values: list[Any]
    share_read: float


def is_json(head: str) -> bool:
    return bool(re.match(r'\s*\{\s*["}]', LINE_START.sub("", head)))


def is_json_lines(head: str, roles: Roles) -> bool:
    """Or else the file is one object, which may take one line too."""
    first, _, rest = head.strip().partition("\n")
    if not isinstance(value := _parse(first), dict):
        return False
    return bool(rest) or value.get("type") == "Feature" or roles.suggest_records(_flat(value, False))


def open_json_lines(text: Text, head: str) -> Table:
    """One object a line. They may be GeoJSON features."""
    first = [_parse(line) for line in head.split("\n") if line.strip()][:FIRST_LINES]
    if len(objects := [value for value in first if isinstance(value, dict)]) * 2 < len(first):
        raise NotData(
            "The file is JSON, but not GeoJSON, a list of objects, or one object a line. Save it as one of these."
        )
    limits = text.member.limits

    def blocks() -> Iterator[Objects]:
        done = 0
        for block, share_read in text.blocks():
            lines = {done + number: line for number, line in enumerate(block.split("\n"), 1) if line.strip()}
            for number, line in lines.items():
                if len(line) > limits.line_length:
                    raise limits.line_too_long(number)
            if lines:
                yield Objects(list(lines), list(map(_parse, lines.values())), share_read)
            done += block.count("\n")

    table = open_objects(text.member, blocks, WGS84 if objects[0].get("type") == "Feature" else None)
    table.notes.extend(text.notes)
    return table


def open_objects(member: Member, blocks: Callable[[], Iterator[Objects]], crs: str | None) -> Table:
    """The first block decides the columns. With a projection the objects are features, and geometry comes last."""
    first = next(blocks(), Objects([], [], 1))
    names = list(dict.fromkeys(key for value in first.values for key in _flat(value, bool(crs))))
    if len(names) > MOST_COLUMNS:
        raise InputError(f"The objects have more than {MOST_COLUMNS:,} different keys. Give each record the same keys.")
    notes: list[str] = []

    def read(positions: list[int]) -> Iterator[Batch]:
        late: set[str] = set()
        for block in blocks():
            rows = [_flat(value, bool(crs)) for value in block.values]
            if len(late) < MOST_COLUMNS:
                late |= set().union(*rows).difference(names)
            cells = [
                _texts([row.get(names[position]) for row in rows])
                if position < len(names)
                else pa.array(map(_wkb, block.values), pa.binary())
                for position in positions
            ]
            faults = pa.array([None if isinstance(one, dict) else NOT_AN_OBJECT for one in block.values], pa.string())
            yield Batch(member.name, pa.array(block.lines, pa.int64()), cells, faults, block.share_read)
        if late:
            notes.append(f"These keys were not read, since the first records lack them: {listed(sorted(late))}.")

    is_known = crs or layout_of(names).name  # Takeout's records have lists of guesses
    record_list = None if is_known else next(_record_lists(first.values), None)
    return Table([*names, "geometry"] if crs else names, read, notes, crs, [member.name], record_list=record_list)


def _record_lists(objects: list[Any]) -> Iterator[str]:
    roles = Roles()
    for key, cell in (item for value in objects[:FIRST_OBJECTS] for item in _flat(value, False).items()):
        if isinstance(cell, list) and cell and roles.suggest_records(_flat(cell[0], False)):
            yield key


def _parse(line: str) -> Any:
    try:
        return DECODER.decode(line if line[:1] == "{" else LINE_START.sub("", line))
    except (ValueError, RecursionError):
        return None


def _flat(value: Any, is_feature: bool) -> dict[str, Any]:
    if not isinstance(value, dict):
        return {}
    if not is_feature:
        return _unnested(value, DEEPEST)
    properties = _flat(value.get("properties"), False)
    return properties | {"id": value["id"]} if "id" in value and "id" not in properties else properties


def _unnested(value: dict[str, Any], depth: int) -> dict[str, Any]:
    if not depth or dict not in map(type, value.values()):
        return value
    flat: dict[str, Any] = {}
    for key, inner in value.items():
        if isinstance(inner, dict) and inner.get("type") == "Point" and isinstance(inner.get("coordinates"), list):
            flat[key] = f"POINT ({' '.join(map(str, inner['coordinates'][:2]))})"
        elif isinstance(inner, dict):
            flat |= {f"{key}.{name}": cell for name, cell in _unnested(inner, depth - 1).items()}
        else:
            flat[key] = inner
    return flat


def _texts(values: list[Any]) -> pa.Array:
    """Numbers keep the digits that they were written with. A list is no cell."""
    texts = [None if value is None or isinstance(value, list | dict) else str(value) for value in values]
    try:
        return pa.array(texts, pa.string())
    except UnicodeError:  # half of a surrogate pair, which JSON can spell
        return pa.array([text and text.encode(errors="backslashreplace").decode() for text in texts], pa.string())


def _wkb(feature: Any) -> bytes | None:
    """Empty bytes stand for a geometry that cannot be read."""
    if not isinstance(feature, dict) or not (geometry := feature.get("geometry")):
        return None
    try:
        if geometry["type"] == "Point" and geometry["coordinates"]:
            return WKB_POINT.pack(1, 1, float(geometry["coordinates"][0]), float(geometry["coordinates"][1]))
        return shape(geometry).wkb
    except NO_GEOMETRY:
        return b""
