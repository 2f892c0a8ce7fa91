import numpy as np
import pandas as pd
import pytest

from ml.contract import InputError
from ml.pmt.embeddings.groups import GroupRule, ZoneVariable, compare_groups
from tests.ml.pmt.embeddings.factories import ODD_NAME

SHOPS = ZoneVariable("shops", per="homes")


def compare_halves(atlas, variable, value=None):
    return compare_groups(atlas, GroupRule(variable, True, value), GroupRule(variable, False, value))


def test_the_means_are_those_of_the_pairs_themselves(example):
    compared, vectors = compare_halves(example.atlas, SHOPS, 0.5), example.atlas.space.vectors
    a, b = vectors[compared.a], vectors[compared.b]
    pairs = [(a @ a.T)[np.triu_indices(len(a), 1)], (b @ b.T)[np.triu_indices(len(b), 1)], (a @ b.T).ravel()]
    assert compared.means["pairs"].tolist() == [len(similarities) for similarities in pairs]
    assert compared.means["similarity"].tolist() == pytest.approx(
        [similarities.mean() for similarities in pairs], abs=1e-5
    )
    assert compared.shares.index.to_numpy() @ compared.shares.to_numpy() == pytest.approx(
        compared.means["similarity"].to_numpy(), abs=0.01
    )


def test_scattered_shops_hold_together_beyond_chance_and_distance(example):
    within = compare_halves(example.atlas, SHOPS, 0.5).means.loc["Within A"]
    assert within["similarity"] > 0.3 + max(within["shuffled_high"], within["as_far_apart"])


def test_groups_by_an_unrelated_attribute_look_shuffled_and_leave_out_missing_ones(example):
    compared = compare_halves(example.atlas, ZoneVariable(ODD_NAME))
    assert compared.means["similarity"].between(compared.means["shuffled_low"], compared.means["shuffled_high"]).all()
    assert (len(compared.a), len(compared.b)) == (66, 66)


def test_a_zone_that_meets_both_rules_is_in_neither_group(example):
    homes = example.atlas.attributes["homes"]
    compared = compare_groups(
        example.atlas, GroupRule(ZoneVariable("homes"), True, 130), GroupRule(ZoneVariable("homes"), False, 160)
    )
    assert compared.in_both == homes.between(131, 160).sum()
    assert homes[compared.a].min() > 160 and homes[compared.b].max() <= 130


def test_dividing_by_zero_gives_no_value():
    values = ZoneVariable("a", "b").values(pd.DataFrame({"a": [1.0, 0.0, 3.0], "b": [0.0, 0.0, 2.0]}))
    assert np.isnan(values[:2]).all() and values[2] == 1.5


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        (SHOPS, 9, "Group A needs at least 2"),
        (ZoneVariable("name"), 1, "not a numeric"),
        (ZoneVariable("homes", "1+1"), 1, "“1"),
    ],
)
def test_a_rule_that_cannot_work_says_why(example, variable, value, message):
    with pytest.raises(InputError, match=message):
        compare_halves(example.atlas, variable, value)
