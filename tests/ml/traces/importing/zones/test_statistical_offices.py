"""Tables and polygons as offices other than the Census Bureau publish them."""

import os
import re
from pathlib import Path

import pandas as pd
import pytest

from ml.contract import InputError
from tests.ml.traces.importing.zones.samples import IDS, make_zones

pytestmark = pytest.mark.slow  # many edge cases, each a whole import

GISJOINS = ["G08003100001001", "G08003100001002", "G08003100002001"]


def import_values(run_import, cells, **settings):
    ids = [f"z{number}" for number in range(10, 10 + len(cells))]
    table = "id;v\n" + "".join(f"{zone};{cell}\n" for zone, cell in zip(ids, cells, strict=True))
    return run_import(make_zones(ids, "id"), table, **settings)


@pytest.mark.parametrize(
    "code", ["-99999998", "-99991", "-9999.0", "-999.9", "-8888", "-3.4028235e38", ":", ": c", "…", "x", "[c]", "(D)"]
)
def test_a_code_or_a_symbol_for_no_figure_is_missing(run_import, code):
    result = import_values(run_import, ["7.5", code, "-2.5"])
    assert result.values["v"] == [7.5, None, -2.5] and "no figure" in result.notes


@pytest.mark.parametrize(
    ("cells", "missing", "uncertain"),
    [
        ([310, -99, -140, 25], [], [-99]),
        ([5000, -9999, -12500, -99997, -64000], [], [-9999, -99997]),
        ([310, -99, 25], [], [-99]),
        ([310, -99, 25, -99], [-99], []),
        ([-40, -99, -150, -99997], [-99997], [-99]),
        ([*range(-1010, -990, 5), *[-999] * 3], [-999], []),
        ([-4e8, 12, -555555555], [-555555555], []),
        ([7, -32768, -2147483648, -998, -997], [-32768, -2147483648, -998, -997], []),
        ([31, 9999, 45, 999999], [], [9999, 999999]),
        ([31, 9999, 45000], [], []),
        ([31, -1, -9, 0], [], [-1, -9]),
        ([31, -1, -9, -14], [], []),
        ([4, -99, -3], [], [-99]),
        ([8100, -7777, -250], [], [-7777]),
        ([640, -3333, -4444], [], []),
    ],
)
def test_certain_codes_become_missing_and_uncertain_ones_are_noted(run_import, cells, missing, uncertain):
    result = import_values(run_import, cells)
    assert result.values["v"] == [None if cell in missing else cell for cell in cells]
    for words, numbers in (("taken as codes", missing), ("kept as figures", uncertain)):
        note = "".join(note for note in result.report["notes"] if words in note)
        assert set(map(int, re.findall(r"-?\d+", note))) == set(numbers)


def test_every_uncertain_code_is_noted_however_many_columns_there_are(run_import):
    columns = {f"v{number}": [-99, -120] for number in range(40)}
    assert "-9999" in run_import(make_zones(["a", "b"], "id", **columns, last=[-9999, -8000])).notes


def test_a_possible_code_is_noted_and_the_codes_can_be_set(run_import):
    assert "--missing-codes" in import_values(run_import, [310, -99, 25]).notes
    assert import_values(run_import, [310, -1, -9999], missing_codes="-1, -9").values["v"] == [310, None, -9999]
    assert import_values(run_import, [310, -9999], missing_codes="none").values["v"] == [310, -9999]


def test_polygons_with_codes_among_their_own_figures_need_no_setting(run_import):
    wards = make_zones(["WK01", "WK02", "WK03"], "wijkcode", homes=[40, -99997, 90], cars=[12, 30, 55])
    assert run_import(wards).values == {"homes": [40, None, 90], "cars": [12, 30, 55]}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["410 e", "-3 ep", "12 (p)", "9 [r]"], [410, -3, 12, 9]),
        (["410 d", "-3 bep", ":"], [410, -3, None]),
        (["7 cr", "650000"], ["7 cr", "650000"]),
        (["4 d", "50 s"], ["4 d", "50 s"]),
        (["2 b", "650000"], ["2 b", "650000"]),
        (["3 bn", "400"], ["3 bn", "400"]),
        (["3 km", "400 m"], ["3 km", "400 m"]),
        (["12b", "14"], ["12b", "14"]),
        (["F", "X"], ["F", "X"]),
    ],
)
def test_a_flag_is_taken_off_its_figure_but_a_unit_is_not(run_import, cells, expected):
    assert import_values(run_import, cells).values["v"] == expected


def test_eurostats_header_shows_its_flags_and_so_does_a_row_of_another_zone(run_import):
    for table in ("unit,geo\\TIME_PERIOD\t2020\nNR,QQ1\t8 d\n", "geo,2020\nQQ1,8 d\nQQ2,:\n"):
        assert run_import(make_zones(["QQ1"], "NUTS_ID"), table).values == {"2020": [8]}


@pytest.mark.parametrize(
    ("key", "cells", "expected"),
    [
        ("id", ["75-", "410"], ["75-", "410"]),
        ("GEOID", ["75-", "20-"], ["75-", "20-"]),
        ("GEOID", ["75-", "60"], ["75-", "60"]),
        ("GEOID", ["100-", "410"], [100, 410]),
        ("GEOID", ["100-", "-666666666"], [100, None]),
    ],
)
def test_a_trailing_minus_is_a_bound_only_at_the_bottom_of_a_census_column(run_import, key, cells, expected):
    table = f"{key};v\n{IDS[0]};{cells[0]}\n{IDS[1]};{cells[1]}\n"
    assert run_import(make_zones(IDS[:2], key), table).values == {"v": expected}
    assert run_import(make_zones(IDS[:2], key, v=cells)).values == {"v": expected}


@pytest.mark.parametrize(
    "table",
    [
        "freq,unit,geo\\TIME_PERIOD\t2018 \t2019 \t2020 \nA,NR,QQ1\t1 \t: \t3 p\nA,NR,QQ2\t4 \t5 e\t: z\n",
        "region,2018,2019,2020\nQQ1,1,:,3\nQQ2,4,5,:\n",
    ],
)
def test_years_may_name_the_columns(run_import, table):
    regions = make_zones(["QQ1", "QQ2"], "statnr", label=["Coast", "Hills"])
    assert run_import(regions, table).values == {
        "2018": [1, 4],
        "2019": [None, 5],
        "2020": [3, None],
        "label": ["Coast", "Hills"],
    }


@pytest.mark.parametrize(
    ("own", "keys"),
    [
        (IDS, GISJOINS),
        (GISJOINS, [f"1500000US{zone}" for zone in IDS]),
        (["08031", "08033"], ["G0800310", "G0800330"]),
        (["5350001.00", "5350002.00"], ["2021S05075350001.00", "2021S05075350002.00"]),
        (["1011AB", "1011AC"], ["1011 ab", "1011 AC"]),
    ],
)
def test_ids_match_in_another_notation(run_import, own, keys):
    result = run_import(make_zones(own, "zone"), "key,v\n" + "".join(f"{key},{n}0\n" for n, key in enumerate(keys, 1)))
    assert (list(result.zones.ids), result.values["v"]) == (own, [10, 20, 30][: len(own)])


def test_the_id_column_is_the_one_that_the_table_shares(run_import):
    polygons = make_zones(IDS, "ref", ward=["W-a", "W-b", "W-c"])
    result = run_import(polygons, "area,v\nW-c,1\nW-a,2\n")
    assert (result.report["id_column"], result.values["v"]) == ("ward", [2, None, 1])
    numbered = make_zones(["1", "2", "3"], "id", ward=["W-a", "W-b", "W-c"])
    assert run_import(numbered, "area,rank\nW-a,3\nW-b,1\nW-c,2\n").values["rank"] == [3, 1, 2]


@pytest.mark.parametrize("key", ["GEOID", "full_code"])
def test_a_table_of_another_state_does_not_join_on_the_counties_numbers(run_import, key):
    counties = make_zones(["08001", "08003"], COUNTYFP=["001", "003"])
    with pytest.raises(InputError, match="--id-column"):
        run_import(counties, f"{key},COUNTYFP,v\n32001,001,70\n32003,003,80\n")


def test_a_row_of_labels_is_no_zone_and_a_zone_is_no_row_of_labels(run_import):
    result = run_import(make_zones(["a", "b"], "id"), "id,v1\nWard,Homes in 2020\na,5\nb,6\n")
    assert (result.zones.labels["v1"], result.metrics["rows_read"]) == ("Homes in 2020", 2)
    assert not hasattr(result, "unmatched")
    assert run_import(make_zones(["a", "b"], "id"), "id,v\na,few\nb,6\n").values["v"] == ["few", "6"]
    assert run_import(make_zones(["a", "b"], "id"), "id,v\nTotal,11\na,5\nb,6\n").metrics["rows_unmatched"] == 1
    assert run_import(make_zones(["a1", "a2"], "id"), "id,v\na0,withheld\na1,5\na2,6\n").metrics["rows_unmatched"] == 1


def test_a_small_file_of_equal_rows_is_refused(run_import, save_file):
    table = save_file(pd.DataFrame({"id": ["a"] * 300_000, "v": 1}), "equal.parquet")
    with pytest.raises(InputError, match="100,000 rows repeat"):
        run_import(make_zones(["a"], "id"), table)


def test_deeply_nested_json_is_refused_in_either_file(run_import, save_file):
    deep = "[" * 300 + "]" * 300
    polygons = make_zones(["a"], "id", note=["?"]).to_json().replace('"?"', deep)
    for files in (
        [save_file(polygons, "deep.geojson")],
        [make_zones(["a"], "id"), f'[{{"id": "a", "v": {deep}}}]'],
        [make_zones(["a"], "id"), f'[["id", "v"], ["a", {deep}]]'],
    ):
        with pytest.raises(InputError, match="levels deep"):
            run_import(*files)


@pytest.mark.skipif("MOBILITYWEB_BENCH_DATA" not in os.environ, reason="needs the benchmark data")
@pytest.mark.parametrize(
    ("polygons", "table", "expected"),
    [
        ("buurt.geojson", None, {"aantal_inwoners": [1200, None, 800], "gem_woz": [310, None, None]}),
        ("nuts.geojson", "eurostat.csv", {"2021": [31000, None, 45000], "2022": [32000, 28000, 46000]}),
        ("tiger.geojson", "nhgis.csv", {"ZZZZE001": [51000, None, 73000]}),
        ("nhgis-shapes.geojson", "nhgis.csv", {"ZZZZE001": [51000, None, 73000]}),
    ],
)
def test_the_reported_files(run_import, polygons, table, expected):
    folder = Path(os.environ["MOBILITYWEB_BENCH_DATA"]) / "imports" / "reported"
    result = run_import(folder / polygons, table and folder / table)
    assert {name: result.values[name] for name in expected} == expected
    assert not hasattr(result, "unmatched")


@pytest.mark.skipif("MOBILITYWEB_BENCH_DATA" not in os.environ, reason="needs the benchmark data")
@pytest.mark.parametrize(
    ("table", "column", "expected"),
    [
        ("acs-data-census-gov.csv", "B19013_001E", [81509, 250000]),
        ("acs-leading-zero-lost.csv", "median_income", [50000, 51000, 52000, 53000]),
    ],
)
def test_the_sample_tables(run_import, table, column, expected):
    folder = Path(os.environ["MOBILITYWEB_BENCH_DATA"])
    result = run_import(folder / "data" / "zones" / "bay-area-block-groups.zip", folder / "imports" / table)
    assert (result.metrics["zones_matched"], list(filter(None, result.values[column]))) == (4, expected)
