"""A table of another place or level is refused, or the result says that it may be one."""

import pytest

from ml.contract import InputError
from tests.ml.traces.importing.zones.samples import make_zones

pytestmark = pytest.mark.slow  # many edge cases, each a whole import

IOWA, NAMES = ["19039", "19041", "19043"], ["Clarke", "Clay", "Clayton"]
ALABAMA = "01025,Clarke,23\n01027,Clay,14\n01029,Cleburne,15\n"
GROUPS, TRACTS = ["190390001001", "190390002001"], ["19039000100", "19039000200"]
CHECK = "same place and level"


@pytest.mark.parametrize("own", ["GEOID", "id", "fips"])
@pytest.mark.parametrize("header", ["cnty,county", "cnty,NAME", "fips,NAME"])
def test_counties_of_another_state_do_not_join_on_their_names(run_import, own, header):
    with pytest.raises(InputError, match=CHECK):
        run_import(make_zones(IOWA, own, NAME=NAMES), f"{header},v\n{ALABAMA}")


@pytest.mark.parametrize("key", ["GEOID", "parent"])
def test_tracts_do_not_join_to_their_block_groups(run_import, key):
    polygons, table = make_zones(GROUPS, parent=TRACTS), f"{key},v\n{TRACTS[0]},40\n{TRACTS[1]},50\n"
    with pytest.raises(InputError, match=CHECK):
        run_import(polygons, table)
    asked = run_import(polygons, table, id_column="parent")
    assert (asked.values["v"], asked.notes) == ([40, 50], "")


def test_block_groups_do_not_join_to_their_tracts(run_import):
    table = f"GEOID,parent,v\n{GROUPS[0]},{TRACTS[0]},4\n{GROUPS[1]},{TRACTS[1]},5\n"
    with pytest.raises(InputError, match=CHECK):
        run_import(make_zones(TRACTS), table)
    assert "joined on 'parent'" in run_import(make_zones(TRACTS, "unit"), table).notes


def test_a_join_on_names_with_unmatched_rows_and_zones_is_noted(run_import):
    assert CHECK in run_import(make_zones(NAMES, "NAME"), f"cnty,NAME,v\n{ALABAMA}").notes
    assert not run_import(make_zones(NAMES[:2], "NAME"), f"cnty,NAME,v\n{ALABAMA}").notes


def test_an_id_column_that_the_table_chose_is_noted(run_import):
    result = run_import(make_zones(["1", "2", "3"], "id", label=NAMES), "county,v\nClay,7\nClarke,8\n")
    assert result.values["v"] == [8, 7, None] and "'label'" in result.notes and CHECK in result.notes


def test_nhgis_places_join_on_their_own_key(run_import):
    places = make_zones(["1921000", "1901855"], GISJOIN=["G19021000", "G19001855"])
    result = run_import(places, "GISJOIN,v\nG19001855,66\nG19021000,214\n")
    assert result.values["v"] == [66, 214] and "'GISJOIN'" in result.notes


@pytest.mark.parametrize("key", ["geo", "region"])
def test_a_row_for_each_year_is_refused_as_that(run_import, key):
    rows = "".join(f"{zone},{year},5\n" for zone in ("QQ1", "QQ2") for year in (2019, 2020, 2021))
    with pytest.raises(InputError, match="differing rows for one zone"):
        run_import(make_zones(["QQ1", "QQ2"], "NUTS_ID"), f"{key},year,v\n{rows}")


def test_row_numbers_that_look_like_the_ids_are_not_joined_on(run_import):
    with pytest.raises(InputError, match="clearly"):
        run_import(make_zones(["2", "1"], "LocationID"), "FID,v\n1,70\n2,80\n")


def test_ranks_of_another_state_do_not_join_silently_on_the_polygons_numbers(run_import):
    polygons, rows = make_zones(["1", "2", "3"], "id", county=NAMES), "Bibb,2\nCoosa,3\nDale,1\n"
    with pytest.raises(InputError, match=f"'id', 'county'.*{CHECK}"):
        run_import(polygons, f"county,rank\n{rows}")
    assert "joined on 'rank'" in run_import(polygons, f"area,rank\n{rows}").notes
