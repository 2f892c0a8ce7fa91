import gzip
import io
import lzma
import zipfile

import pandas as pd
import pytest

from ml.contract import Reporter
from ml.traces.importing.parameters import ImportParameters
from ml.traces.importing.search import search
from ml.traces.matches import Match

ROWS = "user_id,timestamp,latitude,longitude\n" + "b,2024-01-01T10:00Z,48.2,2.35\n" * 3


def zipped(**files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def workbook(other_sheet):
    with pd.ExcelWriter(content := io.BytesIO()) as writer:
        pd.read_csv(io.StringIO(ROWS)).to_excel(writer, index=False)
        pd.DataFrame([[other_sheet]]).to_excel(writer, sheet_name="Notes", index=False, header=False)
    return content.getvalue()


def parquet(**columns):
    return pd.read_csv(io.StringIO(ROWS)).assign(**columns).to_parquet()


CASES = {
    "person column": ("b", ROWS, Match.ROW),
    "part of a number": ("2", ROWS, Match.NONE),
    "another's short row": ("7", f"{ROWS}b,1\n", Match.NONE),
    "their short row": ("7", f"{ROWS}7,1\n", Match.TEXT),
    "title line": ("7", f"Volunteer 7.\n\n{ROWS}", Match.TEXT),
    "unknown column": ("7", ROWS.replace("user_id", "wer").replace("b,", "7,"), Match.TEXT),
    "UTF-16, gzipped": ("zoë", gzip.compress(f"{ROWS}zoë\n".encode("utf-16")), Match.TEXT),
    "escaped in JSON": ("zoë", '{"note": "zo\\u00eb"}', Match.TEXT),
    "file that an import passes over": ("alice", zipped(rows=ROWS, README="Thanks, alice"), Match.TEXT),
    "file's name": ("alice", zipped(alice=ROWS), Match.TEXT),
    "other sheet": ("alice", workbook("alice"), Match.TEXT),
    "workbook without": ("alice", workbook("nobody"), Match.NONE),
    "Parquet's other column": ("alice", parquet(met="alice"), Match.TEXT),
    "Parquet without": ("alice", parquet(), Match.NONE),
    "unknown packing": ("alice", lzma.compress(ROWS.encode()), Match.UNKNOWN),
    "cut short": ("alice", gzip.compress(ROWS.encode())[:-12], Match.UNKNOWN),
}


@pytest.mark.parametrize(("person", "content", "match"), CASES.values(), ids=CASES)
def test_a_file_of_any_format_is_searched(tmp_path, person, content, match):
    (file := tmp_path / "upload").write_bytes(content.encode() if isinstance(content, str) else content)
    assert search(ImportParameters(), tmp_path, Reporter(), file=file, person=person) == {"match": match}
