import numpy as np
import pandas as pd
import pytest

from ml.contract import InputError
from ml.pmt.embeddings.groups import Measure, Rule, compare
from tests.ml.embeddings.planted import ODD_NAME

SHOPS = Measure("shops", per="homes")


def halves(atlas, measure, value=None):
    return compare(atlas, Rule(measure, True, value), Rule(measure, False, value))


def test_the_means_are_those_of_the_pairs_themselves(planted):
    compared, vectors = halves(planted.atlas, SHOPS, 0.5), planted.atlas.space.vectors
    a, b = vectors[compared.a], vectors[compared.b]
    pairs = [(a @ a.T)[np.triu_indices(len(a), 1)], (b @ b.T)[np.triu_indices(len(b), 1)], (a @ b.T).ravel()]
    assert compared.means["pairs"].tolist() == [len(some) for some in pairs]
    assert compared.means["similarity"].tolist() == pytest.approx([some.mean() for some in pairs], abs=1e-5)
    assert compared.shares.index.to_numpy() @ compared.shares.to_numpy() == pytest.approx(
        compared.means["similarity"].to_numpy(), abs=0.01
    )


def test_scattered_shops_hold_together_beyond_chance_and_distance(planted):
    within = halves(planted.atlas, SHOPS, 0.5).means.loc["Within A"]
    assert within["similarity"] > 0.3 + max(within["shuffled_high"], within["as_far_apart"])


def test_groups_by_an_unrelated_figure_look_shuffled_and_leave_out_missing_ones(planted):
    compared = halves(planted.atlas, Measure(ODD_NAME))
    assert compared.means["similarity"].between(compared.means["shuffled_low"], compared.means["shuffled_high"]).all()
    assert (len(compared.a), len(compared.b)) == (66, 66)


def test_a_zone_that_meets_both_rules_is_in_neither_group(planted):
    homes = planted.atlas.attributes["homes"]
    compared = compare(planted.atlas, Rule(Measure("homes"), True, 130), Rule(Measure("homes"), False, 160))
    assert compared.in_both == homes.between(131, 160).sum()
    assert homes[compared.a].min() > 160 and homes[compared.b].max() <= 130


def test_dividing_by_zero_gives_no_figure():
    values = Measure("a", "b").of(pd.DataFrame({"a": [1.0, 0.0, 3.0], "b": [0.0, 0.0, 2.0]}))
    assert np.isnan(values[:2]).all() and values[2] == 1.5


@pytest.mark.parametrize(
    ("measure", "value", "message"),
    [(SHOPS, 9, "Group A needs at least 2"), (Measure("name"), 1, "not a numeric"), (Measure("homes", "1+1"), 1, "“1")],
)
def test_a_rule_that_cannot_work_says_why(planted, measure, value, message):
    with pytest.raises(InputError, match=message):
        halves(planted.atlas, measure, value)
