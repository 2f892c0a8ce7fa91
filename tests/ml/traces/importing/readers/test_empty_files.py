"""A file with no rows is often a failed export, so beside good files it gives a warning."""

import gzip
import io

import pytest

from tests.ml.traces.importing.samples import TABLE, TEXT, csv, workbook, zipped


def parquet(table):
    table.to_parquet(content := io.BytesIO())
    return content.getvalue()


HEADER = csv(TEXT[:0])
EMPTY = {
    "header.csv": lambda: HEADER,
    "unended.csv": lambda: HEADER.strip(),
    "blank-lines.csv": lambda: HEADER + b"\n\n",
    "nothing.csv": lambda: b"",
    "spaces.csv": lambda: b" \n\n",
    "header.csv.gz": lambda: gzip.compress(HEADER),
    "nothing.csv.gz": lambda: gzip.compress(b""),
    "header.parquet": lambda: parquet(TABLE[:0]),
    "header.xlsx": lambda: workbook({"Sheet": [list(TABLE)]}),
    "array.json": lambda: b"[]",
    "features.geojson": lambda: b'{"type": "FeatureCollection", "features": []}',
    "track.gpx": lambda: b'<?xml version="1.0"?><gpx xmlns="http://www.topografix.com/GPX/1/1"><trk/></gpx>',
}


@pytest.mark.slow
@pytest.mark.parametrize("name", EMPTY)
def test_an_empty_file_beside_a_good_one_gives_a_warning(run_import, name):
    imported = run_import(zipped({"good.csv": csv(), name: EMPTY[name]()}))
    [warning] = imported.report["warnings"]
    assert f"no rows in '{name}'" in warning
    assert imported.report["notes"].count(warning) == 1
    assert len(imported.records) == len(TABLE)


def test_an_empty_file_is_found_beyond_those_that_are_sampled(run_import):
    days = {f"{day:02}.csv": csv(TEXT.assign(user_id=str(day))) for day in range(40)}
    [warning] = run_import(zipped(days | {"31.csv": HEADER, "README.md": ""})).report["warnings"]
    assert "no rows in '31.csv'." in warning


def test_a_note_on_a_file_beyond_those_that_are_sampled_is_kept(run_import):
    days = {f"{day:02}.csv": csv(TEXT.assign(user_id=str(day))) for day in range(40)}
    assert "'31.csv'" in run_import(zipped(days | {"31.csv": "venue_id,name\n1,Bakery\n"})).notes
