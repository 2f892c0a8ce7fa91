"""A table of another place or level is refused, or the result says that it may be one."""

import pytest

from ml.contract import InputError
from tests.ml.zones.test_joining import groups

IOWA, NAMES = ["19039", "19041", "19043"], ["Clarke", "Clay", "Clayton"]
ALABAMA = "01025,Clarke,23\n01027,Clay,14\n01029,Cleburne,15\n"
GROUPS, TRACTS = ["190390001001", "190390002001"], ["19039000100", "19039000200"]
CHECK = "same place and level"


@pytest.mark.parametrize("own", ["GEOID", "id", "fips"])
@pytest.mark.parametrize("header", ["cnty,county", "cnty,NAME", "fips,NAME"])
def test_counties_of_another_state_do_not_join_on_their_names(run, own, header):
    with pytest.raises(InputError, match=CHECK):
        run(groups(IOWA, own, NAME=NAMES), f"{header},v\n{ALABAMA}")


@pytest.mark.parametrize("key", ["GEOID", "parent"])
def test_tracts_do_not_join_to_their_block_groups(run, key):
    polygons, table = groups(GROUPS, parent=TRACTS), f"{key},v\n{TRACTS[0]},40\n{TRACTS[1]},50\n"
    with pytest.raises(InputError, match=CHECK):
        run(polygons, table)
    asked = run(polygons, table, id_column="parent")
    assert (asked.values["v"], asked.notes) == ([40, 50], "")


def test_block_groups_do_not_join_to_their_tracts(run):
    table = f"GEOID,parent,v\n{GROUPS[0]},{TRACTS[0]},4\n{GROUPS[1]},{TRACTS[1]},5\n"
    with pytest.raises(InputError, match=CHECK):
        run(groups(TRACTS), table)
    assert "joined on 'parent'" in run(groups(TRACTS, "unit"), table).notes


def test_names_that_leave_some_over_on_both_sides_are_pointed_out(run):
    assert CHECK in run(groups(NAMES, "NAME"), f"cnty,NAME,v\n{ALABAMA}").notes
    assert not run(groups(NAMES[:2], "NAME"), f"cnty,NAME,v\n{ALABAMA}").notes


def test_an_id_column_that_the_table_chose_is_pointed_out(run):
    result = run(groups(["1", "2", "3"], "id", label=NAMES), "county,v\nClay,7\nClarke,8\n")
    assert result.values["v"] == [8, 7, None] and "'label'" in result.notes and CHECK in result.notes


def test_nhgis_places_join_on_their_own_key(run):
    places = groups(["1921000", "1901855"], GISJOIN=["G19021000", "G19001855"])
    result = run(places, "GISJOIN,v\nG19001855,66\nG19021000,214\n")
    assert result.values["v"] == [66, 214] and "'GISJOIN'" in result.notes


@pytest.mark.parametrize("key", ["geo", "region"])
def test_a_row_for_each_year_is_refused_as_that(run, key):
    rows = "".join(f"{zone},{year},5\n" for zone in ("QQ1", "QQ2") for year in (2019, 2020, 2021))
    with pytest.raises(InputError, match="differing rows for one zone"):
        run(groups(["QQ1", "QQ2"], "NUTS_ID"), f"{key},year,v\n{rows}")


def test_a_refusal_does_not_deny_that_row_numbers_look_like_the_ids(run):
    with pytest.raises(InputError, match="clearly"):
        run(groups(["2", "1"], "LocationID"), "FID,v\n1,70\n2,80\n")


def test_ranks_of_another_state_do_not_join_silently_on_the_polygons_numbers(run):
    polygons, rows = groups(["1", "2", "3"], "id", county=NAMES), "Bibb,2\nCoosa,3\nDale,1\n"
    with pytest.raises(InputError, match=f"'id', 'county'.*{CHECK}"):
        run(polygons, f"county,rank\n{rows}")
    assert "joined on 'rank'" in run(polygons, f"area,rank\n{rows}").notes
