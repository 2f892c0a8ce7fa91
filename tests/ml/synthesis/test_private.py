import json
import re
import shutil
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file

from ml.contract import InputError, Reporter
from ml.synthesis.generate import generate
from ml.synthesis.parameters import GenerateParameters, TrainGeneratorParameters
from ml.synthesis.private.counts import export_counts
from ml.synthesis.private.data import build_domain
from ml.synthesis.private.noise import Budget
from ml.synthesis.private.parameters import NOISY_FILE, CountsParameters
from ml.synthesis.private.release import SHARES, measure
from ml.synthesis.private.shrinking import clear_of_noise, cycles
from ml.synthesis.private.tallies import UNITS, tally
from ml.synthesis.train import train_generator
from ml.traces.notices import GUARANTEE, describe_epsilon
from ml.traces.records import Traces
from ml.traces.release_domain import DOMAIN_FILE, ReleaseDomain
from ml.traces.zones import Polygons, Zones

WEEK = {"first_day": date(2024, 4, 1), "last_day": date(2024, 4, 7)}
BOUNDS = WEEK | {"area": "16.0,48.0,16.1,48.05", "h3": 7, "timezone": "UTC"}
FRAME = build_domain(CountsParameters(**BOUNDS), None)
START = pd.Timestamp("2024-04-01", tz="UTC")
HOME, WORK, BAR = (FRAME.zone_ids[number] for number in (0, 3, 5))


def traces(rows):
    """Each row is a person, minutes since the period began, and a zone or a position."""
    places = FRAME.centres.set_axis(FRAME.zone_ids)[["longitude", "latitude"]]
    records = pd.DataFrame(
        [(person, minutes, *(places.loc[at] if isinstance(at, str) else at)) for person, minutes, at in rows],
        columns=["person", "minutes", "longitude", "latitude"],
    )
    return Traces(records.assign(instant=START + pd.to_timedelta(records["minutes"], unit="min")))


def commuters(people, days=2):
    """To work in the morning, and to the bar in the evening."""
    day = [(8 * 60, HOME), (9 * 60, WORK), (19 * 60, WORK), (20 * 60, BAR)]
    return [(f"p{n}", 1440 * d + minutes, zone) for n in range(people) for d in range(days) for minutes, zone in day]


def private(**more):
    return TrainGeneratorParameters(method="private", **BOUNDS | more)


@pytest.fixture(scope="module")
def town():
    return traces(commuters(600))


VISITS = st.lists(
    st.tuples(st.integers(-600, 8 * 1440), st.tuples(st.floats(15.98, 16.12), st.floats(47.99, 48.06))), max_size=80
)


@settings(max_examples=30, deadline=None)
@given(VISITS, st.sampled_from(["a", "p1", "z"]), st.sampled_from([1, 3, 10, 1000]), st.sampled_from([0, 0.3]))
def test_one_person_moves_no_table_by_more_than_the_noise_is_scaled_to(visits, person, cap, control_share):
    frame, others = replace(FRAME, control_share=control_share), commuters(6)
    newcomer = [(f"{person}+", minutes, place) for minutes, place in visits]
    without, with_them = (tally([traces(rows)], frame, cap) for rows in (others, others + newcomer))
    assert set(without) == set(SHARES)
    for name in SHARES:
        assert abs(with_them[name] - without[name]).sum() <= UNITS


def test_the_bound_is_reached_by_someone_who_is_everywhere():
    everywhere = [("busy", 7 * step, FRAME.zone_ids[step // 2 % len(FRAME.zone_ids)]) for step in range(1400)]
    without, with_them = (tally([traces(rows)], FRAME, 10) for rows in (commuters(3), commuters(3) + everywhere))
    assert {abs(with_them[name] - without[name]).sum() for name in SHARES} == {UNITS}


def test_all_tables_together_spend_epsilon_and_none_is_measured_twice(town):
    noisy = measure(tally([town], FRAME, 10), FRAME, budget := Budget(3, SHARES))
    assert 3 - 1e-6 < budget.spent <= 3
    assert set(noisy) == {*SHARES, "busiest", "clear", "start_weights"}
    with pytest.raises(KeyError):
        budget.noisy("zones", np.zeros(3))
    with pytest.raises(RuntimeError, match="would spend"):
        Budget(1, {"greedy": 1.5}).noisy("greedy", np.zeros(3))


def test_empty_cells_get_noise_of_the_stated_size():
    noise = Budget(2, {"all": 0.25}).noisy("all", np.zeros(20_000))
    assert np.abs(noise).mean() == pytest.approx(UNITS / 0.5, rel=0.05)


def test_the_seed_does_not_fix_the_noise_and_the_model_names_nobody(run, town):
    first, second = (run(train_generator, private(seed=5), dataset=town).out / "model" for _ in range(2))
    assert not np.array_equal(*(load_file(model / NOISY_FILE)["zones"] for model in (first, second)))
    assert {path.name for path in first.iterdir()} == {"model.json", "frame.json", NOISY_FILE}
    for name in ("model.json", "frame.json"):
        assert (first / name).read_text() == (second / name).read_text()


def test_nothing_but_the_noisy_tables_depends_on_the_data(run, town):
    elsewhere = replace(traces([("a", 10, (0.0, 0.0)), ("b", -5000, HOME)]), timezone="Pacific/Pitcairn")
    full, empty = (run(train_generator, private(timezone=None), dataset=each) for each in (town, elsewhere))
    for name in ("model.json", "frame.json"):
        assert (full.out / "model" / name).read_text() == (empty.out / "model" / name).read_text()
    ours, theirs = (load_file(each.out / "model" / NOISY_FILE) for each in (full, empty))
    assert {name: table.shape for name, table in ours.items()} == {name: table.shape for name, table in theirs.items()}
    copy = Traces.read(run(generate, GenerateParameters(), model=empty.out / "model").out / "dataset")
    assert (len(copy.records) > 0, copy.timezone) == (True, "Europe/Vienna")
    assert copy.records["utc_offset"].isna().all()


def test_days_and_hours_follow_the_frames_clock_and_not_the_data_sets(town):
    ours = tally([town], frame := replace(FRAME, timezone="Europe/Vienna"), 10)
    theirs = tally([Traces(town.records.assign(utc_offset=-9 * 3600), "Asia/Tokyo")], frame, 10)
    assert not any((ours[name] != theirs[name]).nnz for name in SHARES)
    assert list(np.flatnonzero(ours["hours"].sum(axis=0))) == [10, 11, 21, 22]


@pytest.mark.parametrize(
    ("area", "timezone", "resolution"),
    [
        ("-126,37,-122.3,37.2", "America/Los_Angeles", 8),
        ("-40,30,-39.9,30.1", "Etc/GMT+3", 8),
        ("7,47.5,14,54", "Europe/Berlin", 6),
    ],
)
def test_an_area_gives_the_time_zone_of_its_land_and_the_finest_cells_that_fit(area, timezone, resolution):
    frame = build_domain(CountsParameters(area=area, **WEEK), None)
    assert (frame.timezone, frame.resolution) == (timezone, resolution)


def test_a_frame_that_was_stored_without_a_time_zone_reads_by_the_data_sets(town, tmp_path):
    FRAME.write(tmp_path)
    stored = json.loads((tmp_path / DOMAIN_FILE).read_text())
    del stored["timezone"]
    (tmp_path / DOMAIN_FILE).write_text(json.dumps(stored))
    hours = tally([replace(town, timezone="Europe/London")], ReleaseDomain.read(tmp_path), 10)["hours"]
    assert list(np.flatnonzero(hours.sum(axis=0))) == [9, 10, 20, 21]


def test_a_model_holds_a_zone_sets_shapes_and_none_of_its_attributes(run, town, tmp_path):
    shapes = FRAME.zones.shapes(FRAME.zone_ids).rename("geometry").reset_index(drop=True).to_frame()
    Polygons(shapes.assign(zone=FRAME.zone_ids, exact_visits=7)).write(tmp_path)
    model = run(train_generator, TrainGeneratorParameters(**WEEK), dataset=town, zones=tmp_path).out / "model"
    assert list(Zones.read(model).ids) == list(FRAME.zone_ids)
    assert not any(b"exact_visits" in file.read_bytes() for file in model.iterdir())
    assert ReleaseDomain.read(model).timezone == "Europe/Vienna"


@pytest.mark.parametrize(
    ("epsilon", "words"),
    [
        (1, "a strong guarantee.* up to 73.2% of the time.* up to 2.7% sure.$"),
        (3, "a moderate guarantee.* up to 95.3% of the time.* up to 16.9% sure.$"),
        (5, "a weak guarantee.* up to 60% sure. Do not rely on it alone"),
        (17, "next to no guarantee.* more than 99.9% sure. Do not rely on it alone"),
    ],
)
def test_an_epsilon_is_put_in_plain_words(epsilon, words):
    assert re.search(words, describe_epsilon(epsilon))


@pytest.mark.parametrize(
    ("entry", "parameters", "file"),
    [(train_generator, private(), f"model/{NOISY_FILE}"), (export_counts, CountsParameters(**BOUNDS), "flows.csv")],
)
def test_a_retry_uses_the_noise_of_the_first_try(entry, parameters, file, town, tmp_path):
    class Keeping(Reporter):
        def checkpoint(self, file):
            shutil.move(file, tmp_path)

        def last_checkpoint(self, name):
            return tmp_path / name if (tmp_path / name).exists() else None

    for attempt in "12":
        (tmp_path / attempt).mkdir()
        entry(parameters, tmp_path / attempt, Keeping(), dataset=town)
    assert (tmp_path / "1" / file).read_bytes() == (tmp_path / "2" / file).read_bytes()


def test_a_copy_has_no_place_or_weekly_cycle_that_is_only_noise():
    random, points = np.random.default_rng(0), np.indices((50, 50)).reshape(2, -1).T
    is_visited, invented, found, waves = (points < 5).all(axis=1), [], [], []
    for _ in range(40):
        is_clear = clear_of_noise(10 * is_visited + random.laplace(size=len(points)), 1, points)
        invented.append((~is_visited[is_clear]).mean())
        found.append(is_clear[is_visited].mean())
        noisy = 1 + random.laplace(size=(24, 7))
        waves.append(cycles(noisy, 1).std() / noisy.sum(axis=0).std())
    assert np.mean(invented) < 0.12
    assert np.mean(found) > 0.95
    assert np.mean(waves) < 0.2
    weekend = np.outer(np.ones(24), [10, 10, 10, 10, 10, 30, 30])
    assert cycles(weekend + random.laplace(size=(24, 7)), 1) == pytest.approx(weekend.sum(axis=0), rel=0.1)


def test_a_copy_keeps_to_the_zones_that_stand_clear(run, town):
    # Among seven zones, one false discovery would make it half.
    trained = run(train_generator, private(epsilon=3, area="15.8,47.9,16.3,48.15"), dataset=town)
    records = Traces.read(run(generate, GenerateParameters(), model=trained.out / "model").out / "dataset").records
    zones = set(FRAME.zones.locate(records["longitude"], records["latitude"]))
    assert {HOME, WORK, BAR} <= zones
    assert len(zones) <= trained.metrics["clear_zones"] < trained.metrics["zones"] / 2
    assert len(zones) < 12


def test_moves_depend_on_the_hour_and_sampling_follows_its_seed(run, town):
    model = run(train_generator, private(epsilon=30), dataset=town).out / "model"
    first, again = (run(generate, GenerateParameters(), model=model) for _ in range(2))
    records = Traces.read(first.out / "dataset").records
    pd.testing.assert_frame_equal(records, Traces.read(again.out / "dataset").records)
    assert first.report["caution"].endswith(GUARANTEE)
    assert first.metrics["people"] == pytest.approx(480, rel=0.1)
    assert records["instant"].between(START, START + pd.Timedelta(days=7)).all()

    zone, hour = pd.Series(FRAME.zones.locate(records["longitude"], records["latitude"])), records["instant"].dt.hour
    assert (zone[hour == 8] == HOME).mean() > 0.7
    assert (zone[hour == 20] == BAR).mean() > 0.7
    goes_on = records["instant"].diff(-1).abs().lt(pd.Timedelta(hours=3)) & ~records["person"].ne(
        records["person"].shift(-1)
    )
    assert (zone.shift(-1)[goes_on & (zone == WORK) & (hour == 19)] == BAR).mean() > 0.7


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"area": None, "h3": None}, "zone set"),
        ({"first_day": None}, "first and a last day"),
        ({"last_day": date(2024, 3, 1)}, "must not come before"),
        ({"area": "-100,10,100,60"}, "50,000"),
        ({"states": 5}, "does not apply"),
    ],
)
def test_the_frame_must_be_stated(changes, message):
    with pytest.raises(InputError, match=message):
        private(**changes).check({})


def test_the_default_generator_is_private_and_says_all_that_it_lacks():
    with pytest.raises(InputError, match=r"--zones NAME.*--area=WEST.*--first-day.*--last-day.*--method markov"):
        TrainGeneratorParameters().check({})
    with pytest.raises(ValueError, match="not a time zone"):
        private(timezone="Vienna")


def test_an_epsilon_is_never_passed_over():
    with pytest.raises(InputError, match="markov is not private"):
        TrainGeneratorParameters(method="markov", epsilon=1).check({})
    with pytest.raises(InputError, match="no epsilon"):
        CountsParameters(protection="suppression", epsilon=1, **BOUNDS).check({})


def test_generated_people_and_filled_records_are_not_released(run, town):
    with pytest.raises(InputError, match="real data set"):
        run(train_generator, private(), dataset=replace(town, origin="generated"))
    assert not tally([Traces(town.records.assign(probability=0.5))], FRAME, 10)["zones"].sum()
