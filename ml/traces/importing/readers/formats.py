"""Open an upload as one table. Each file's first bytes choose its reader, since file names often mislead."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ml.contract import InputError
from ml.traces.importing.limits import ImportLimits
from ml.traces.importing.parameters import FileSettings, mention
from ml.traces.importing.readers.combine import TableCombiner
from ml.traces.importing.readers.delimited import Dialect, open_delimited
from ml.traces.importing.readers.excel import open_workbook
from ml.traces.importing.readers.gpx import open_gpx
from ml.traces.importing.readers.json_objects import find_list, is_json, is_json_lines, open_json_lines, open_json_list
from ml.traces.importing.readers.layouts import apply_layout
from ml.traces.importing.readers.parquet import PARQUET, open_parquet, with_geometry
from ml.traces.importing.readers.paths import with_path_columns
from ml.traces.importing.readers.text import open_text
from ml.traces.importing.readers.upload import ZIP, Member, list_members
from ml.traces.importing.readers.vectors import as_points, open_layer, with_side_files
from ml.traces.importing.roles import RoleMatcher
from ml.traces.importing.table import EmptyFileError, NotATableError, RowBatch, SourceTable

UNSUPPORTED_ARCHIVES = {
    rb"\x1f\x8b": "gzipped twice",
    rb"\x28\xb5\x2f\xfd": "packed with zstd",
    rb"\xfd7zXZ": "packed with xz",
    rb"BZh\d1AY": "packed with bzip2",
    rb"7z\xbc\xaf": "a 7z archive",
    rb"Rar!\x1a": "a RAR archive",
    rb"(?s).{257}ustar[\0 ]": "a tar archive",
}
UNSUPPORTED_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old xls workbook, or an office document with a password",
    rb"%PDF": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff|GIF8": "a picture",
    rb"(\xef\xbb\xbf)?\s*<(\?xml|!|\w+ +[\w:]+=|html|kml|OGR)": "XML or HTML, but not GPX",
    rb'\s*\{\s*"timeline(Objects|Edits)"': "Google's Semantic Location History or edits, not its Records or Timeline",
}
GPX = re.compile(rb"(?s)(\xef\xbb\xbf)?\s*(<[?!].*)?<(\w+:)?gpx[\s>]")
JSON_ARRAY = re.compile(rb"(\xef\xbb\xbf)?\s*\[\s*\{")


def open_table(path: Path, parameters: FileSettings, limits: ImportLimits, scratch: Path) -> SourceTable:
    """Open a file or a folder. Only the start of a few files is read until the table itself is."""
    upload = list_members(path, limits)
    files = with_side_files(upload)
    opener = FileOpener(
        parameters, RoleMatcher(parameters), {member.name: side_files for member, side_files in files}, len(files) == 1
    )
    table = TableCombiner([member for member, _ in files], upload.skipped, opener.open, opener.roles, scratch).table()
    return with_path_columns(apply_layout(table, parameters), opener.roles, path)


@dataclass(frozen=True)
class FileOpener:
    settings: FileSettings
    roles: RoleMatcher
    side_files: dict[str, dict[str, Member]]
    is_one_file: bool = False
    dialects: list[Dialect] = field(default_factory=list)

    def open(self, member: Member, scratch: Path) -> list[SourceTable]:
        """One table, unless several sheets of a workbook are read."""
        if (start := member.start()) in (b"", b"[]", b"[]\n"):
            raise EmptyFileError("The file is empty. Export it again.")
        if start.startswith(ZIP):
            tables = open_workbook(member, self.settings, self.roles, scratch)
        else:
            tables = [self._open_structured(member, start, scratch) or self._open_text(member, start)]
        # Lists are not read. Their records would be lost, and the enclosing objects would be taken for records.
        if (key := tables[0].record_list) and not getattr(self.settings, "time_column", None):
            raise InputError(
                f"The objects hold a list of records under '{key[:60]}', which is not read. Save those as one list, "
                f"each with its person. If the objects themselves are the records, set {mention('time_column')}."
            )
        return [table if table.is_text else _limit_value_lengths(table, member.limits) for table in tables]

    def _open_text(self, member: Member, start: bytes) -> SourceTable:
        for signature, kind in UNSUPPORTED_ARCHIVES.items():
            if re.match(signature, start):
                raise InputError(f"The file is {kind}. Unpack it, and upload what it holds, zipped or not.")
        for signature, kind in UNSUPPORTED_FORMATS.items():
            if re.match(signature, start):
                raise NotATableError(f"The file is {kind}. Give its table as CSV, xlsx, Parquet or GeoJSON.")

        text = open_text(member, self.settings)
        if not is_json(head := text.head()):
            return open_delimited(text, head, self.roles, self.dialects)
        if not is_json_lines(head, self.roles) and (path := find_list(member)):
            table = open_json_list(member, path)
            # Among several files, a list of anything else only describes the others.
            if self.is_one_file or self.roles.look_like_records(table.column_names):
                return table
        table = open_json_lines(text, head)
        return as_points(table) if table.crs else table

    def _open_structured(self, member: Member, start: bytes, scratch: Path) -> SourceTable | None:
        if start.startswith(PARQUET):
            table, metadata = open_parquet(member, scratch)
            return as_points(layer) if (layer := with_geometry(table, metadata)) else table
        if GPX.match(start):
            return open_gpx(member)
        if JSON_ARRAY.match(start):
            return open_json_list(member, "item")
        layer = open_layer(member, start, self.side_files.get(member.name, {}), self.settings, scratch)
        return layer and as_points(layer)


def _limit_value_lengths(table: SourceTable, limits: ImportLimits) -> SourceTable:
    """For formats without lines, apply the limit on line length to each value."""

    def read(positions: list[int]) -> Iterator[RowBatch]:
        for batch in table.read(positions):
            for position, cells in zip(positions, batch.cells, strict=True):
                if cells.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
                    limits.check_value(table.column_names[position], pc.max(pc.binary_length(cells)).as_py() or 0)
            yield batch

    return replace(table, read=read)
