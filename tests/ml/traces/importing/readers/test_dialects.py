import csv
import gzip
import io
import random
import re
import unicodedata

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ml.contract import InputError
from ml.traces.importing.readers import delimited, text

HEADER = "user_id,timestamp,latitude,longitude,category"
CLEAN = f"""{HEADER}
007,2023-05-13T08:21:31Z,48.20849,16.37208,Café
7,2023-05-14T15:29:20Z,48.21003,16.36344,Bäckerei
"""
RECORDS = [
    ("007", pd.Timestamp("2023-05-13T08:21:31Z"), 48.20849, 16.37208, "Café"),
    ("7", pd.Timestamp("2023-05-14T15:29:20Z"), 48.21003, 16.36344, "Bäckerei"),
]


def rows(imported):
    columns = ["person", "instant", "latitude", "longitude", "category"]
    return list(imported.records[columns].itertuples(index=False, name=None))


def parquet(options=None, **columns):
    table = dict(zip(HEADER.split(","), map(list, zip(*RECORDS, strict=True)), strict=True)) | columns
    pq.write_table(pa.table(table), file := io.BytesIO(), **options or {})
    return file.getvalue()


SAVED_AS = {
    "gzip": gzip.compress(CLEAN.encode()),
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig") + b"\x1a",
    "old mac": unicodedata.normalize("NFD", CLEAN).replace("\n", "\r").rstrip(),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "german excel": ("sep=;\nBesuche;;;;\n;;;;\n" + CLEAN.replace(",", ";").replace(".", ",")).encode("cp1252"),
    "all quoted": re.sub(r"[^,\n]+", lambda cell: f'"{cell[0].replace(".", ",")}"', CLEAN),
    "padded": CLEAN.replace(",", " | ").replace("é", "é\0") + "   \n\n",
    "trailing commas": CLEAN.replace("é\n", "é,\n").replace("ei\n", "ei,,\n"),
    "other names": CLEAN.replace(HEADER, "Device ID,Date/Time,Lat (°),LNG,venueCategory"),
    "parquet": parquet(),
    "gzipped parquet": gzip.compress(parquet()),
    "spark parquet": parquet({"use_deprecated_int96_timestamps": True, "store_schema": False}),
    "parquet with float times": parquet(timestamp=[row[1].timestamp() * 1000 for row in RECORDS]),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_every_way_of_saving_gives_the_same_records(run_import, way):
    imported = run_import(SAVED_AS[way])
    assert (rows(imported), imported.rejected) == (RECORDS, [])


def test_utf8_that_looks_like_no_language_is_still_utf8(run_import):
    imported = run_import([HEADER] + [f"{n},2021-03-13T14:21:31Z,30.25642,\u221297.74647,µ№" for n in range(7)])
    assert (set(imported.records.longitude), set(imported.records.category)) == ({-97.74647}, {"µ№"})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_encoding_sample_is_not_cut_inside_a_character(run_import, monkeypatch, encoding):
    content = CLEAN.replace("Bäckerei", "😀😀").encode(encoding)
    monkeypatch.setattr(text, "ENCODING_SAMPLE_BYTES", len(content) - 4)
    assert list(run_import(content).records.category) == ["Café", "😀😀"]


def test_an_encoding_that_cannot_be_told_needs_a_setting(run_import, monkeypatch):
    with pytest.raises(InputError, match="--encoding"):
        run_import(CLEAN.encode("utf-16-le"))
    assert rows(run_import(CLEAN.encode("utf-16-le"), encoding="utf-16-le")) == RECORDS
    with pytest.raises(InputError, match="--encoding"):
        run_import(b"half a character: +2AA-", encoding="utf-7")
    monkeypatch.setattr(text, "ENCODING_SAMPLE_BYTES", 60)
    with pytest.raises(InputError, match="--encoding"):
        run_import(CLEAN.encode("cp1252"))


@pytest.mark.parametrize(
    ("line", "venue", "hour"),
    [
        ("05\t2023-05-13T08:21:31Z\t35.68\t139.76\t0091", "0091", "17:21"),
        ("05\tv1\tc1\tBar\t35.68\t139.76\t540\tSat May 13 08:21:31 +0000 2023", "v1", "17:21"),
        ("1683966091\t05\t1\t35.68\t139.76\t10\t32400", "", "17:21"),
        ("05,2023-05-13 17:21:31,139.76,35.68", "", "17:21"),
    ],
)
def test_known_layouts_need_no_header(run_import, line, venue, hour):
    imported = run_import([line])
    record = imported.records.fillna({"venue": ""}).iloc[0]
    assert (record.person, record.longitude, record.latitude, record.venue) == ("05", 139.76, 35.68, venue)
    assert (imported.instants, imported.local_hours) == (["2023-05-13 08:21:31"], [hour])


def test_an_unknown_layout_needs_a_setting_and_loses_no_first_row(run_import):
    headerless = CLEAN.removeprefix(HEADER).replace(",Café", "").replace(",Bäckerei", "")
    with pytest.raises(InputError, match="--latitude-column"):
        run_import(headerless)
    imported = run_import(headerless, person_column="1", time_column="2", latitude_column="3", longitude_column="4")
    assert list(imported.records.latitude) == [48.20849, 48.21003]


@pytest.mark.parametrize("block", [150, text.BLOCK_CHARACTERS])
def test_line_numbers_are_right_despite_quoted_line_breaks(run_import, monkeypatch, block):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block)
    monkeypatch.setattr(delimited, "MAX_LINES_PER_ROW", 4)
    rng, written, kept, bad_lines = random.Random(0), io.StringIO(), {}, []
    writer = csv.writer(written)
    writer.writerows([["A title"], [], HEADER.split(",")])
    for number in range(60):
        category = rng.choice(["plain"] * 5 + ['6" sub', "a, b", "two\nlines", "three\n\nlines"])
        if is_bad := rng.random() < 0.3:
            bad_lines.append(written.getvalue().count("\n") + 1)
        else:
            kept[str(number)] = category
        writer.writerows([[number, "soon" if is_bad else 1683966091, 48.2, 16.3, category]] + [[]] * rng.randint(0, 1))
    imported = run_import(written.getvalue())
    assert list(imported.reasons) == bad_lines
    assert dict(zip(imported.records.person, imported.records.category, strict=True)) == kept


@pytest.mark.parametrize("later", ["Deli", 'Sub 6"', '"Deli"'])
def test_a_stray_quote_rejects_only_its_own_line(run_import, later):
    imported = run_import(
        [HEADER] + [f"{n},1683966091,48.2,16.3,{name}" for n, name in enumerate(['"Joe', "Bar", later])]
    )
    assert list(imported.records.person) == ["1", "2"]
    assert imported.reasons == {2: delimited.STRAY_QUOTE}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        ("\n \n", "no rows"),
        (HEADER, "header but no rows"),
        (b"PK\x03\x04....", "zip archive"),
        (bytes(range(256)), "no known format, nor text"),
        (gzip.compress(CLEAN.encode())[:-12], "cut short"),
        (parquet()[:-20], "cut short"),
        (parquet(category=[[1], [2]]), "'category' is not one column"),
        (CLEAN.removeprefix(HEADER) + HEADER, "Move it to the top"),
    ],
    ids=range(9),
)
def test_a_file_that_is_no_table_of_records_is_refused(run_import, content, cause):
    with pytest.raises(InputError, match=cause):
        run_import(content)


@pytest.mark.parametrize("good_lines", [0, 300])
def test_an_endless_line_is_refused(run_import, good_lines):
    with pytest.raises(InputError, match=f"Line {good_lines + 2} is longer"):
        run_import([HEADER] + ["1,1683966091,48.2,16.3,Bar"] * good_lines + ["x" * 200_000])


@pytest.mark.slow
def test_a_gzip_bomb_is_refused_long_before_its_end(run_import):
    bomb = gzip.compress(CLEAN.encode()) + gzip.compress((b" " * 999 + b"\n") * 10_000) * 1000
    with pytest.raises(InputError, match="MOBILITYWEB_MAX_PACKING_RATIO"):
        run_import(bomb)


def test_the_operator_sets_the_unpacked_size(run_import, monkeypatch):
    monkeypatch.setenv("MOBILITYWEB_MAX_UNPACKED_MB", "1")
    many = {name: pa.repeat(value, 50_000) for name, value in zip(HEADER.split(","), RECORDS[0], strict=True)}
    for content in (gzip.compress(CLEAN.encode() * 10_000), parquet(**many)):
        with pytest.raises(InputError, match="more than 1 MB"):
            run_import(content)
