import json
import os
from pathlib import Path

import pandas as pd
import pytest

from ml.contract import InputError
from tests.ml.traces.importing.zones.samples import IDS, make_zones

INCOMES = [64210, 250000, None]


def census_download(incomes=("64210", "250,000+", "-"), variable="B19013_001", ids=IDS):
    """A table in the layout of data.census.gov's ZIP download."""
    place = "Block Group 1; Census Tract 1; Denver County; Colorado"
    rows = [
        ["GEO_ID", "NAME", f"{variable}E", f"{variable}M"],
        ["Geography", "Geographic Area Name", "Estimate!!Median income", "Margin of Error!!Median income"],
        *([f"1500000US{zone}", place, income, "***"] for zone, income in zip(ids, incomes, strict=True)),
    ]
    return "\ufeff" + "".join("".join(f'"{cell}",' for cell in row) + "\r\n" for row in rows)


API = [
    ["NAME", "B19013_001E", "state", "county", "tract", "block group"],
    ["a", "64210", "08", "031", "000100", "1"],
    ["b", 250000, "08", "031", "000100", "2"],
    ["c", "-666666666", "08", "031", "000200", "1"],
]
TABLES = {
    "download": census_download(),
    "download saved by a spreadsheet": census_download().replace('"', "").replace("250,000+", '"250,000+"'),
    "download before 2022": census_download(("64210", "250,000+", "(X)")).replace('"Geography"', '"id"'),
    "api": json.dumps(API),
    "api saved by a spreadsheet": "B19013_001E,state,county,tract,block group\n64210,8,31,100,1\n250000,8,31,100,2\n"
    ",8,31,200,1\n",
    "summary file": "GEO_ID|B19013_001E\n0500000US08031|1\n"
    "1500000US{}|64210\n1500000US{}|250000\n1500000US{}|-999999999\n",
    "zero lost": "GEOID,B19013_001E\n80310001001,64210\n80310001002,250000\n80310002001,N\n",
    "floats": "GEOID,B19013_001E\n80310001001.0,64210.0\n80310001002.0,250000.0\n80310002001.0,\n",
    "titled": "Income\n\nGEOID;B19013_001E\n'{};$64,210\n'{};$250,000\n'{};#N/A\n",
    "unnamed ids": "unit\tB19013_001E\n{}\t64210\n{}\t250000\n{}\tnull\n",
}


@pytest.mark.slow
@pytest.mark.parametrize("layout", TABLES)
def test_acs_figures_join_however_they_were_served_or_saved(run_import, layout):
    result = run_import(make_zones(), TABLES[layout].format(*IDS))
    assert (result.values["B19013_001E"], result.metrics["zones_matched"]) == (INCOMES, 3)
    assert result.metrics["rows_read"] - result.metrics["rows_unmatched"] == 3


def test_a_workbook_and_parquet_join_too(run_import, tmp_path):
    table = pd.DataFrame({"GEOID": list(map(int, IDS)), "income": INCOMES})
    table.to_excel(tmp_path / "a.xlsx", index=False)
    table.to_parquet(tmp_path / "a.parquet")
    assert (
        run_import(make_zones(), tmp_path / "a.xlsx").values
        == run_import(make_zones(), tmp_path / "a.parquet").values
        == {"income": INCOMES}
    )


def test_the_bureaus_zip_gives_its_figures_with_their_labels(run_import, save_file):
    files = {
        "ACSDT5Y2022.B19013-Data.csv": census_download(),
        "ACSDT5Y2022.B19013-Column-Metadata.csv": '"Column Name","Label"\n"GEO_ID","Geography"\n',
        "ACSDT5Y2022.B19013-Table-Notes.txt": "Figures, as estimated, have errors.\n",
    }
    result = run_import(make_zones(NAME=list("xyz")), save_file(files, "acs.zip"))
    assert list(result.values) == ["NAME", "B19013_001E", "B19013_001M", "NAME (2)"]
    assert result.zones.labels["B19013_001E"] == "Estimate, Median income"
    assert result.values["B19013_001M"] == [None] * 3 and "taken at their bound: 1" in result.notes
    assert not hasattr(result, "unmatched")


def test_tables_of_other_places_share_a_column_and_tables_of_other_years_do_not(run_import, save_file):
    places = {"east.csv": census_download(["1"], ids=IDS[:1]), "west.csv": census_download(["2", "3"], ids=IDS[1:])}
    assert run_import(make_zones(), save_file(places, "a.zip")).values["B19013_001E"] == [1, 2, 3]
    years = run_import(
        make_zones(), save_file({"2021.csv": census_download("123"), "2022.csv": census_download("456")}, "b.zip")
    ).values
    assert (years["B19013_001E (2021)"], years["B19013_001E (2022)"]) == ([1, 2, 3], [4, 5, 6])


def test_what_did_not_match_is_listed_for_both_sides(run_import):
    result = run_import(make_zones(["007", "7", "12"], "id"), "id,votes\n7,1\n=07,2\n,3\n7,1\n12,4,5\n")
    assert result.values == {"votes": [None, None, 1]}
    assert result.unmatched.drop(columns="file").to_numpy().tolist() == [
        ["zones", "007", "No row has this id", ""],
        ["zones", "12", "No row has this id", ""],
        ["table", "'=07", "No zone has this id", "3"],
        ["table", "", "The row has no id", "4"],
        ["table", "7", "The row repeats an earlier one", "5"],
        ["table", "", "The row has more values than the table has columns", "6"],
    ]


def test_polygons_that_lost_their_zeros_or_have_a_prefix_match(run_import):
    for polygons in (make_zones(list(map(int, IDS))), make_zones([f"1500000US{zone}" for zone in IDS], "AFFGEOID")):
        assert run_import(polygons, census_download()).values["B19013_001E"] == INCOMES


def test_a_column_of_counts_is_not_taken_for_ids(run_import):
    with pytest.raises(InputError, match="None of the table's columns"):
        run_import(make_zones(["1", "2", "3"], "id"), "ward,schools\nx,1\ny,14\nz,1\n")
    both = "ward,rank\n1,3\n2,1\n3,2\n"
    with pytest.raises(InputError, match=r"Several .*--join-column"):
        run_import(make_zones(["1", "2", "3"], "id"), both)
    assert run_import(make_zones(["1", "2", "3"], "id"), both, join_column="ward").values == {"rank": [3, 1, 2]}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("GEOID,income\n8.031E+10,1\n8.031E+10,2\n", "a spreadsheet has rounded"),
        ("GEOID,income\n08031000100,1\n", "'080310001001'.* '08031000100'.*same place and level"),
        (f"GEOID,year,income\n{IDS[0]},2021,1\n{IDS[0]},2022,2\n", "differing rows for one zone"),
        ('"Label (Grouping)","Denver!!Estimate"\n"Total:","5"\n', "Choose the ZIP download"),
        ("GEOID,income\n", "no rows"),
        (json.dumps(API)[:-9], "Download it again"),
        (json.dumps([API[0], ["a"]]), "Download it again"),
        (census_download([], ids=[]), "no rows"),
    ],
)
def test_a_table_that_cannot_be_joined_is_refused_with_the_remedy(run_import, table, message):
    with pytest.raises(InputError, match=message):
        run_import(make_zones(), table)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "settings", "first"),
    [
        (["1,234;0,5", "7;2"], {}, [1.234, 7]),
        (["1.234;0,5", "7;2"], {}, [1234, 7]),
        (["1,234;0.5", "7;2"], {}, [1234, 7]),
        (["1,234;5", "7;2"], {"decimal_mark": "comma"}, [1.234, 7]),
        (["1\xa0234,5;5", "\N{MINUS SIGN}7 %;2"], {}, [1234.5, -7]),
        (["2,500+;0.1", "1e5;2"], {}, [2500, 100000]),
        (["007;1", "12;2"], {}, ["007", "12"]),
        (["<5;1", "12;2"], {}, ["<5", "12"]),
        (["N;1", "Y;2"], {}, ["N", "Y"]),
    ],
)
def test_text_becomes_numbers_only_where_it_is_clear(run_import, rows, settings, first):
    assert (
        run_import(make_zones(["a", "b"], "id"), "id;v;w\na;{}\nb;{}\n".format(*rows), **settings).values["v"] == first
    )


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"decimal_mark": "comma"}])
@pytest.mark.parametrize("format", ["parquet", "excel"])
def test_a_stored_number_keeps_its_value_beside_text_with_commas(run_import, tmp_path, format, settings):
    table = pd.DataFrame({"id": ["a", "b"], "v": [1.234, 2.345], "w": ["0,5", "2"]})
    getattr(table, f"to_{format}")(file := tmp_path / f"table.{format.replace('excel', 'xlsx')}", index=False)
    assert run_import(make_zones(["a", "b"], "id"), file, **settings).values == {"v": [1.234, 2.345], "w": [0.5, 2]}


def test_a_point_read_as_a_thousands_separator_is_noted(run_import):
    assert (
        "In 'v' a point was read as parting thousands"
        in run_import(make_zones(["a"], "id"), "id;v;w\na;1.234;0,5\n").notes
    )


def test_tables_that_differ_in_a_column_each_keep_their_own(run_import, save_file):
    tables = {"t.csv": "id,v\na,1\n", "t.tsv": "id\tv\nb\tfew\n"}
    values = run_import(make_zones(["a", "b"], "id"), save_file(tables, "tables.zip")).values
    assert values == {"v (t)": [1, None], "v (t) (2)": [None, "few"]}


def test_a_table_of_ids_alone_is_refused(run_import):
    with pytest.raises(InputError, match="nothing but the ids"):
        run_import(make_zones(["a", "b"], "id"), "id,v\na,\nb,\n")


def test_only_digits_get_their_zeros_back(run_import):
    assert run_import(make_zones(["007", "X"], "id"), "id,v\n7,1\nX,2\n").values["v"] == [1, 2]


def test_an_unclear_comma_needs_a_setting(run_import):
    with pytest.raises(InputError, match=r"1,234 may have a decimal comma.*--decimal-mark"):
        run_import(make_zones(["a"], "id"), "id;v\na;1,234\n")


@pytest.mark.slow
@pytest.mark.skipif("MOBILITYWEB_BENCH_DATA" not in os.environ, reason="needs the benchmark data")
def test_the_bay_area_block_groups_take_their_acs_figures(run_import):
    folder = Path(os.environ["MOBILITYWEB_BENCH_DATA"]) / "data" / "zones"
    result = run_import(folder / "bay-area-block-groups.zip", folder / "acs-2015.tsv.gz")
    assert [result.metrics[name] for name in ("zones", "zones_matched", "rows_read")] == [1485, 696, 6991]
