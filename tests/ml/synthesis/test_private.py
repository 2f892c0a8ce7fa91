import json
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
from ml.private.counts import export_counts
from ml.private.frame import Frame
from ml.private.noise import Budget
from ml.private.parameters import NOISY_FILE, CountsParameters
from ml.private.release import SHARES, measure
from ml.private.tallies import UNITS, tally
from ml.synthesis.generate import generate
from ml.synthesis.parameters import GenerateParameters, TrainGeneratorParameters
from ml.synthesis.provenance import GUARANTEE
from ml.synthesis.train import train_generator
from ml.traces.records import Traces

BOUNDS = {"area": "16.0,48.0,16.1,48.05", "h3": 7, "first_day": date(2024, 4, 1), "last_day": date(2024, 4, 7)}
FRAME = Frame.of(CountsParameters(**BOUNDS), None)
START = pd.Timestamp("2024-04-01", tz="UTC")
HOME, WORK, BAR = (FRAME.ids[number] for number in (0, 3, 5))


def traces(rows):
    """Each row is a person, minutes since the period began, and a zone or a position."""
    places = FRAME.centres.set_axis(FRAME.ids)[["longitude", "latitude"]]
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
    everywhere = [("busy", 7 * step, FRAME.ids[step // 2 % len(FRAME.ids)]) for step in range(1400)]
    without, with_them = (tally([traces(rows)], FRAME, 10) for rows in (commuters(3), commuters(3) + everywhere))
    assert {abs(with_them[name] - without[name]).sum() for name in SHARES} == {UNITS}


def test_all_tables_together_spend_epsilon_and_none_is_measured_twice(town):
    noisy = measure([town], FRAME, 10, budget := Budget(3, SHARES))
    assert 3 - 1e-6 < budget.spent <= 3
    assert set(noisy) == {*SHARES, "busiest"}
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
    elsewhere = traces([("a", 10, (0.0, 0.0)), ("b", -5000, HOME)])
    full, empty = (run(train_generator, private(), dataset=each) for each in (town, elsewhere))
    for name in ("model.json", "frame.json"):
        assert (full.out / "model" / name).read_text() == (empty.out / "model" / name).read_text()
    ours, theirs = (load_file(each.out / "model" / NOISY_FILE) for each in (full, empty))
    assert {name: table.shape for name, table in ours.items()} == {name: table.shape for name, table in theirs.items()}
    assert run(generate, GenerateParameters(), model=empty.out / "model").metrics["records"] > 0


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
        ({"max_people": 5}, "does not apply"),
    ],
)
def test_the_frame_must_be_stated(changes, message):
    with pytest.raises(InputError, match=message):
        private(**changes).check([])


def test_an_epsilon_is_never_passed_over():
    with pytest.raises(InputError, match="markov is not private"):
        TrainGeneratorParameters(method="markov", epsilon=1).check([])
    with pytest.raises(InputError, match="no epsilon"):
        CountsParameters(protection="suppression", epsilon=1, **BOUNDS).check([])


def test_generated_people_and_filled_records_are_not_released(run, town):
    with pytest.raises(InputError, match="real data set"):
        run(train_generator, private(), dataset=replace(town, origin="generated"))
    assert not tally([Traces(town.records.assign(probability=0.5))], FRAME, 10)["zones"].sum()


def test_noisy_counts_cover_every_zone_and_lie_within_their_margin(run, town):
    made = run(export_counts, CountsParameters(epsilon=2, **BOUNDS), dataset=town)
    zones = pd.read_csv(made.out / "zone-counts.csv", index_col="zone")
    flows = pd.read_csv(made.out / "flows.csv", index_col=["origin", "destination"])
    truth = pd.Series({HOME: 1200, WORK: 2400, BAR: 1200}).reindex(FRAME.ids, fill_value=0)
    assert list(zones.index) == list(FRAME.ids)
    assert made.metrics["margin"] == pytest.approx(10 * np.log(20), abs=0.1)
    assert 0 < (zones["capped_records"] - truth).abs().max() < 6 * made.metrics["margin"]
    assert set(flows["capped_moves"].nlargest(2).index) == {(HOME, WORK), (WORK, BAR)}
    assert json.loads((made.out / "report.json").read_text()) == {"format": 1}


def test_suppression_counts_people_and_not_records(run):
    regular = [("regular", 30 * step, FRAME.ids[1 + step % 2]) for step in range(200)]
    parameters = CountsParameters(protection="suppression", min_people=5, **BOUNDS)
    out = run(export_counts, parameters, dataset=traces(commuters(5) + regular)).out
    zones, flows = (pd.read_csv(out / name) for name in ("zone-counts.csv", "flows.csv"))
    assert zones[["zone", "records", "people"]].to_numpy().tolist() == [[HOME, 10, 5], [WORK, 20, 5], [BAR, 10, 5]]
    assert flows.to_numpy().tolist() == [[HOME, WORK, 10, 5], [WORK, BAR, 10, 5]]
