"""GeoJSON, as a stream. GDAL would read a whole file before its first feature, and fetch a linked projection."""

import codecs
import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import ijson

from ml.contract import InputError
from ml.traces.reading.geo.projections import WGS84, declared_crs
from ml.traces.reading.limits import MEGABYTE
from ml.traces.reading.members import Member
from ml.traces.reading.nesting import Nesting
from ml.traces.reading.objects import Objects, open_objects
from ml.traces.reading.table import Table

BLOCK_BYTES = MEGABYTE
LINES_A_FEATURE = 500  # times the limit on a line: a country's border is one feature


def open_geojson(member: Member) -> Table:
    declared: list[Any] = ijson.sendable_list()
    with closing(_blocks(member, "features.item", declared)) as blocks:
        next(blocks, None)
    crs = _crs(declared)

    def features() -> Iterator[Objects]:
        yield from _blocks(member, "features.item", declared := ijson.sendable_list())
        if _crs(declared) != crs:
            raise InputError("The file names its projection after its features. Export it again, as QGIS writes it.")

    return open_objects(member, features, crs)


def open_json_array(member: Member) -> Table:
    return open_objects(member, lambda: _blocks(member, "item", ijson.sendable_list()), None)


def _blocks(member: Member, prefix: str, declared: list[Any]) -> Any:
    found: list[Any] = ijson.sendable_list()
    parsers = [ijson.items_coro(found, prefix), ijson.items_coro(declared, "crs")]
    done, waiting, nesting = 0, 0, Nesting(member.limits)
    with member.open() as content:
        block = content.read(BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
        while block:
            nesting.add(block)
            following = content.read(BLOCK_BYTES)
            try:
                for parser in parsers:
                    parser.send(block)
                    if not following:
                        parser.close()
            except (ijson.JSONError, ValueError, ArithmeticError):
                raise InputError(
                    f"The file is not valid JSON in UTF-8 after its first {done + len(found):,} records. "
                    "It may be cut short. Export it again."
                ) from None
            waiting = 0 if found else waiting + len(block)
            if waiting > member.limits.line_length * LINES_A_FEATURE:
                raise InputError(
                    f"Record {done + 1:,} is longer than {member.limits.line_length * LINES_A_FEATURE:,} characters. "
                    "Simplify it, or have MOBILITYWEB_MAX_LINE_LENGTH raised."
                )
            if found:
                yield Objects(range(done + 1, done + len(found) + 1), list(found), content.share_read)
            done += len(found)
            found.clear()
            block = following


def _crs(declared: list[Any]) -> str:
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
