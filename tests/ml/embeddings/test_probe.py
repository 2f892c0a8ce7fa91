import numpy as np
import pandas as pd
import pytest

from ml.contract import InputError
from ml.pmt.embeddings import probe as probing
from ml.pmt.embeddings.groups import Measure
from ml.pmt.embeddings.probe import lead, probe


def scores(atlas, *measure):
    return probe(atlas.space, Measure(*measure).of(atlas.attributes), seed=0).scores


def test_what_only_the_embeddings_know_beats_the_coordinates(planted):
    found = scores(planted.atlas, "shops", "homes")
    assert len(found) == 100 and found["embedding"].mean() > 0.9 and found["coordinates"].mean() < 0.05


def test_winning_nine_in_ten_overlapping_halves_is_no_clear_lead(planted):
    gaps = np.random.default_rng(0).normal(0.03, 0.02, 100)
    narrow = lead(pd.DataFrame({"embedding": 0.5 + gaps, "coordinates": 0.5}))
    assert (gaps > 0).mean() > 0.9 and narrow["low"] < 0 < narrow["value"]
    assert lead(scores(planted.atlas, "shops", "homes"))["low"] > 0.5


def test_the_baseline_follows_hills_that_no_plane_fits(planted):
    assert scores(planted.atlas, "hills")["coordinates"].mean() > 0.8


def test_noise_is_neither_explained_nor_overfitted(planted):
    assert scores(planted.atlas, "homes").mean().between(-0.12, 0.02).all()


def test_a_zones_own_figure_never_reaches_its_prediction(planted):
    values = planted.atlas.attributes["hills"].to_numpy()
    changed = np.r_[1000, values[1:]]
    before, after = (probe(planted.atlas.space, each, seed=0).predictions for each in (values, changed))
    assert before.loc[0].equals(after.loc[0]) and not before.loc[1].equals(after.loc[1])


def test_a_large_city_is_sampled_from_the_zones_with_a_figure(planted, monkeypatch):
    monkeypatch.setattr(probing, "MOST_ZONES", 40)
    values = np.r_[[np.nan] * 44, np.arange(100.0)]
    result = probe(planted.atlas.space, values, seed=0)
    assert (result.known, len(result.predictions)) == (100, 40) and result.predictions.index.min() >= 44


@pytest.mark.parametrize(
    ("values", "message"), [([1.0, 2.0] * 9 + [np.nan] * 126, "there are 18"), ([1.0] + [0.0] * 143, "same figure")]
)
def test_too_few_figures_get_a_message(planted, values, message):
    with pytest.raises(InputError, match=message):
        probe(planted.atlas.space, np.array(values), seed=0)
