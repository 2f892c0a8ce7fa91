"""Which reader opens a file. Its first bytes decide, since names often mislead."""

from pathlib import Path

from ml.contract import InputError
from ml.traces.reading.delimited import open_delimited
from ml.traces.reading.file_settings import FileSettings
from ml.traces.reading.limits import Limits
from ml.traces.reading.parquet import open_parquet
from ml.traces.reading.table import Table
from ml.traces.reading.unpacking import unpack

UNREAD_FORMATS = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"SQLite format 3": "a GeoPackage or an SQLite database",
    b"%PDF": "a PDF document",
    b"<?xml": "XML",
    b'{"': "JSON",
    b"\x1f\x8b": "gzipped twice",
    b"\x28\xb5\x2f\xfd": "packed with zstd",
    b"\xfd7zXZ": "packed with xz",
}


def open_table(path: Path, parameters: FileSettings, limits: Limits, scratch: Path) -> Table:
    with unpack(path, limits) as content:
        start = content.read(16)
    if not start:
        raise InputError("The file is empty. Export it again.")
    for signature, kind in UNREAD_FORMATS.items():
        if start.startswith(signature):
            raise InputError(f"The file is {kind}. Give its table as CSV, TSV or Parquet, gzipped or not.")
    if start.startswith(b"PAR1"):
        return open_parquet(path, limits, scratch)
    return open_delimited(path, parameters, limits)
