import json

import geopandas as gpd
import h3
import numpy as np
import pandas as pd
import pytest
import shapely
from pyproj import Geod
from scipy.spatial.distance import pdist
from scipy.stats import pearsonr, spearmanr
from sklearn.metrics import adjusted_rand_score

from ml.contract import InputError
from ml.pmt.embeddings import similarity, write
from ml.pmt.embeddings.atlas import Atlas
from ml.pmt.embeddings.groups import contiguity, describe_regions
from ml.pmt.embeddings.similarity import EmbeddingSpace, most_similar, similarity_vs_distance
from ml.traces.zones import Cells, simplified_geojson
from tests.ml.pmt.embeddings.factories import write_and_read


def cells(count, visits, centre=(50, 8)):
    ids = h3.grid_disk(h3.latlng_to_cell(*centre, 8), 4)[:count]
    return Cells(8), pd.DataFrame({"zone": ids, "visits": visits, "people": 1})


def test_the_correlations_are_those_of_all_pairs_of_well_seen_zones(example):
    def pairs(rows):
        centres = example.zones.centres(example.vocabulary["zone"][rows]).to_numpy()
        first, second = np.triu_indices(len(centres), 1)
        metres = Geod(ellps="sphere").inv(*centres[first].T, *centres[second].T)[2]
        return 1 - pdist(example.vectors[rows], "cosine"), metres

    visits, metrics = example.vocabulary["visits"].to_numpy(), example.metrics
    assert (metrics["zones_compared"], metrics["pairs"]) == (144, 144 * 143 // 2)
    assert metrics["distance_pearson"] == pytest.approx(pearsonr(*pairs(visits >= 20))[0], abs=1e-4)
    assert metrics["distance_spearman"] == pytest.approx(spearmanr(*pairs(visits >= 20))[0], abs=1e-3)
    assert metrics["distance_spearman_all"] == pytest.approx(spearmanr(*pairs(visits > 0))[0], abs=1e-3)
    assert 0 < metrics["distance_spearman_shuffled"] < 0.1 < -metrics["distance_spearman"]


def test_a_sample_of_pairs_takes_in_every_zone_and_gives_the_same_answer(example, monkeypatch):
    monkeypatch.setattr(similarity, "MAX_PAIRS", 3000)
    space = example.atlas.space
    first, second, _ = space.pairs(np.random.default_rng(0), np.arange(144))
    assert len(first) <= 3000 and len({*first, *second}) == 144 and (first != second).all()
    sampled = similarity_vs_distance(space, seed=1)
    assert sampled == similarity_vs_distance(space, seed=1)
    assert sampled["spearman"] == pytest.approx(example.metrics["distance_spearman"], abs=0.05)


def test_a_twin_across_town_is_most_similar_and_far(example):
    atlas = example.atlas
    others = most_similar(atlas.space, 0, atlas.distance["bands"]).join(atlas.zones["zone"])
    twin = others.iloc[0]
    assert (atlas.zones["zone"][0], twin["zone"], twin["far"]) == ("0000", "1111", True)
    assert twin["similarity"] == pytest.approx(1, abs=1e-5) and twin["km"] == pytest.approx(14.5, abs=0.1)
    assert twin["usual"] < 0.2 and len(others) == 143


def test_rare_and_unseen_zones_are_on_the_map_and_in_no_statistic(example):
    atlas = example.atlas
    outlines = json.loads((example.folder / "model" / "atlas.geojson").read_text())["features"]
    assert [outline["properties"]["zone"] for outline in outlines] == atlas.zones["zone"].tolist()
    rest = atlas.zones.iloc[144:]
    assert rest["visits"].tolist() == [19] * 12 + [0] and rest[["x", "regions_2"]].isna().all(axis=None)
    assert len(atlas.space) == len(atlas.attributes) == 144
    assert atlas.zones["name"].iloc[[0, -1]].tolist() == ["<b>Ward</b> 0000", "9999"]


def test_two_regions_are_the_shops_and_the_homes(example):
    atlas = example.atlas
    assert adjusted_rand_score(atlas.regions(2), atlas.attributes["shops"] > 50) == 1
    homes, shops = describe_regions(atlas, 2).itertuples()
    assert (homes.trait, shops.trait) == ("shops", "shops") and homes.zones > shops.zones
    assert (homes.trait_lean, shops.trait_lean) == ("low", "high")
    assert homes.trait_median < shops.trait_median and shops.similarity_within > 0.4 > 0 > shops.similarity_to_others
    scattered, patches = contiguity(atlas, 2), contiguity(atlas, 10)
    assert scattered[0] == pytest.approx(scattered[1], abs=0.12) and patches[0] > 2 * patches[1]


def test_zones_beyond_the_sample_land_in_their_own_cluster(monkeypatch):
    monkeypatch.setattr(write, "MAX_TSNE_ZONES", 90)
    monkeypatch.setattr(write, "MAX_KMEANS_ZONES", 90)
    rng, clusters = np.random.default_rng(0), np.arange(400) % 3
    layout = write.lay_out(rng.normal(size=(3, 64))[clusters] + rng.normal(0, 0.3, (400, 64)), seed=0)
    plane = layout[["x", "y"]]
    distances = np.linalg.norm(plane.to_numpy()[:, None] - plane.groupby(clusters).mean().to_numpy(), axis=2)
    assert (distances.argmin(axis=1) == clusters).all() and adjusted_rand_score(layout["regions_3"], clusters) == 1


@pytest.mark.parametrize(
    ("name", "read"), [("embeddings.parquet", gpd.read_parquet), ("embeddings.gpkg", gpd.read_file)]
)
def test_the_downloads_hold_each_vector_with_its_zone(example, name, read):
    table = read(example.folder / name)
    assert table["zone"].tolist() == example.vocabulary["zone"].tolist() and table["well_seen"].sum() == 144
    assert (table.filter(regex=r"^e\d").to_numpy() == example.vectors).all()
    assert table.crs == 4326 and table.set_index("zone").geometry["0302"].contains(shapely.Point(8.035, 50.025))


def test_a_wide_model_goes_on_in_a_second_layer(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(3, 2048)).astype(np.float32)
    write_and_read(tmp_path, *cells(3, 30), vectors)
    layers = [gpd.read_file(tmp_path / "embeddings.gpkg", layer=name) for name in ("embeddings", "embeddings_2")]
    assert (np.hstack([layer.filter(regex=r"^e\d") for layer in layers]) == vectors).all()


@pytest.mark.parametrize(
    ("count", "visits", "spread", "explorable"),
    [(2, 1, 1, False), (2, [1, 30], 1, False), (2, 30, 1, True), (3, 30, 1, True), (40, 30, 0, False)],
)
def test_too_few_or_equal_zones_give_no_correlation(tmp_path, count, visits, spread, explorable):
    vectors = np.random.default_rng(0).normal(0, spread, (count, 64)).astype(np.float32)
    metrics, atlas = write_and_read(tmp_path, *cells(count, visits), vectors)
    assert json.loads(json.dumps(metrics, allow_nan=False))["distance_spearman"] is None
    assert atlas.can_be_explored == explorable and atlas.attributes.columns.empty and atlas.h3 == 8


def test_a_town_on_the_antimeridian_stays_small(tmp_path):
    _, atlas = write_and_read(tmp_path, *cells(61, 30, (-17, 180)), np.random.default_rng(0).normal(size=(61, 64)))
    assert atlas.bounds[0] < 180 < atlas.bounds[2] < 180.1 and atlas.distance["bands"][-1]["km"] < 10


def test_holidays_do_not_widen_the_first_view(tmp_path):
    (zones, home), (_, away) = cells(61, 500), cells(30, 25, (40, 3))
    _, atlas = write_and_read(tmp_path, zones, pd.concat([home, away]), np.random.default_rng(0).normal(size=(91, 64)))
    assert 49.9 < atlas.bounds[1] < 50 < atlas.bounds[3] < 50.1


def test_another_format_is_refused(tmp_path):
    (tmp_path / "atlas.json").write_text('{"format": 0}')
    with pytest.raises(InputError, match="Train the model again"):
        Atlas.read(lambda name: (tmp_path / name).open("rb"))


def test_vectors_count_by_direction_only():
    space = EmbeddingSpace.from_vectors(
        np.array([[3.0, 4.0], [0.0, 0.0]]), pd.DataFrame({"longitude": [0, 1], "latitude": [0, 0]})
    )
    assert space.vectors == pytest.approx(np.array([[0.6, 0.8], [0, 0]]))


def test_outlines_are_light_and_keep_their_shape():
    disc = shapely.Point(8, 50).buffer(0.01, quad_segs=500)
    [feature] = json.loads(simplified_geojson(gpd.GeoSeries([disc], index=['a "b"'])))["features"]
    simplified = shapely.geometry.shape(feature["geometry"])
    assert feature["properties"] == {"zone": 'a "b"'} and shapely.get_num_coordinates(simplified) < 50
    assert simplified.symmetric_difference(disc).area < 0.02 * disc.area
