"""A list of JSON objects, as a stream: the whole file, or a list inside the one object that the file is."""

import codecs
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import Any

import ijson

from ml.contract import InputError
from ml.traces.importing.layouts import layout_of
from ml.traces.importing.limits import MEGABYTE
from ml.traces.importing.members import START_BYTES, Member
from ml.traces.importing.nesting import Nesting
from ml.traces.importing.objects import Objects, open_objects
from ml.traces.importing.table import NotData, Table

BLOCK_BYTES = MEGABYTE
LINES_A_RECORD = 500  # times the limit on a line: a country's border is one feature
SEVERAL_LISTS = "The JSON holds several lists of objects. Save the records as one list, or as one object a line."


def find_list(member: Member) -> str | None:
    """The path, as ijson writes it, to the objects of the first list that has any."""
    start, previous = member.start(4 * START_BYTES).removeprefix(codecs.BOM_UTF8), None
    Nesting(member.limits).add(start)
    with suppress(ijson.JSONError, ValueError, ArithmeticError):
        for path, event, _ in ijson.parse(start):
            if (previous, event) == ("start_array", "start_map"):
                return path
            previous = event
    return None


def open_json_list(member: Member, path: str) -> Table:
    layout = layout_of(open_objects(member, lambda: read_blocks(member, [path]), None).column_names)
    if not (records_of := layout.records):
        return open_objects(member, lambda: read_blocks(member, [path], is_alone=True), None)

    def records() -> Iterator[Objects]:
        for block in read_blocks(member, [path] if path == "item" else [f"{key}.item" for key in layout.lists]):
            found: list[tuple[int, Any]] = []
            for line, entry in zip(block.lines, block.values, strict=True):
                try:
                    found += [(line, record) for record in records_of(entry)]
                except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
                    found.append((line, {}))  # a row with nothing in it, which is rejected
            if found:
                yield Objects([line for line, _ in found], [record for _, record in found], block.share_read)

    table = open_objects(member, records, None)
    table.notes.append(f"The layout is that of {layout.name}. Each time at which it states a place is a record.")
    return table


def read_blocks(
    member: Member, paths: list[str], crs: list[Any] | None = None, *, is_alone: bool = False
) -> Generator[Objects, None, None]:
    """``crs`` gains the value of that key. With ``is_alone``, another list of objects stops the reading."""
    found: list[Any] = ijson.sendable_list()
    parsers = [ijson.items_coro(found, path) for path in paths]
    parsers += [] if crs is None else [ijson.items_coro(crs, "crs")]
    done, waiting, nesting = 0, 0, Nesting(member.limits)
    with member.open() as content:
        block = content.read(BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
        while block:
            nesting.add(block)
            if is_alone and nesting.count_lists(down_to=paths[0].count(".") + 1) > 1:
                raise NotData(SEVERAL_LISTS)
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
            if waiting > member.limits.line_length * LINES_A_RECORD:
                raise InputError(
                    f"Record {done + 1:,} is longer than {member.limits.line_length * LINES_A_RECORD:,} characters. "
                    "Simplify it, or have MOBILITYWEB_MAX_LINE_LENGTH raised."
                )
            if found:
                yield Objects(range(done + 1, done + len(found) + 1), list(found), content.share_read)
            done += len(found)
            found.clear()
            block = following
