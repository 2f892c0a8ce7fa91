import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import jensenshannon

from ml.contract import InputError
from ml.evaluation.compare import sides
from ml.evaluation.compare.scores import judge, regrade
from ml.metrics.divergence import common_share, jsd, jsd_by_person
from ml.synthesis.generate import generate
from ml.synthesis.parameters import GenerateParameters, TrainGeneratorParameters
from ml.synthesis.train import train_generator
from ml.traces.notices import NO_GUARANTEE
from ml.traces.records import Traces, write_chunks
from ml.traces.trajectories import cut_records
from tests.ml.linking.short_training import short_training
from tests.ml.pmt.factories import commuters, records


def changed(dataset, **columns):
    return replace(dataset, records=dataset.records.assign(**columns))


def divergences(metrics):
    return {name: value for name, value in metrics.items() if name.startswith(("jsd_", "person_jsd_"))}


def with_filled(dataset):
    """A filled record two kilometres east, a minute after each third observed one."""
    some = dataset.records[::3]
    filled = some.assign(instant=some["instant"] + pd.Timedelta(minutes=1), longitude=some["longitude"] + 0.03)
    return replace(dataset, records=pd.concat([dataset.records, filled.assign(probability=0.5, venue=None)]))


def failed(comparison):
    return {name for name, grade in comparison.grades.items() if grade == "different"}


def in_place_of(made, records, folder):
    """These records, as if the same model had generated them."""
    shutil.copytree(made.folder, folder)
    write_chunks(folder, [Traces(records.sort_values(["person", "instant"]))], made.dataset.timezone, "generated")
    return folder


def test_divergences_agree_with_scipy_over_everyone_and_for_each_person():
    random = np.random.default_rng(0)
    samples = [random.integers(5, size=60), random.integers(2, 9, size=90)]
    people = [random.integers(size, size=len(sample)) for size, sample in zip((3, 2), samples, strict=True)]

    def expected(*samples):
        return jensenshannon(*(np.bincount(sample, minlength=9) for sample in samples), base=2) ** 2

    assert jsd(*samples) == pytest.approx(expected(*samples))
    each = [expected(*(sample[of == who] for sample, of in zip(samples, people, strict=True))) for who in (0, 1)]
    assert jsd_by_person(*samples, people, 3) == pytest.approx([*each, np.nan], nan_ok=True)
    assert common_share(np.array([0, 0, 0, 1, -1]), np.array([1, 0])) == 0.75


def test_a_data_set_against_itself_scores_nothing(compared, checkins):
    same = compared(checkins, checkins)
    assert divergences(same.metrics) == pytest.approx(dict.fromkeys(divergences(same.metrics), 0))
    assert len(divergences(same.metrics)) == 11
    assert same.metrics["common_flows"] == pytest.approx(1)
    assert same.metrics["shuffled_jsd_place_time"] > same.metrics["floor_jsd_place_time"] > 0
    assert not failed(same)


def test_a_shifted_city_is_a_whole_bit_away_in_places_and_alike_in_the_rest(compared, checkins):
    east = changed(checkins, longitude=checkins.records["longitude"] + 1)
    shifted = compared(checkins, east)
    of_places = {name for name in shifted.grades if "place_" in name} | {"jsd_density"}
    assert [shifted.metrics[name] for name in of_places] == pytest.approx([1] * 5)
    assert shifted.metrics["common_flows"] == 0
    assert failed(shifted) == of_places | {"common_flows"}
    assert "lie at other points" in " ".join(shifted.report["notes"])


def test_shuffled_hours_fail_the_scores_of_time_and_leave_the_heat_map(compared, checkins):
    whole = cut_records(checkins)
    named = changed(Traces(whole, checkins.timezone), trajectory=whole["number"].astype(str))
    shifts = np.random.default_rng(0).integers(24, size=whole["number"].max() + 1)[whole["number"]]
    shuffled = compared(named, changed(named, instant=whole["instant"] + pd.to_timedelta(shifts, unit="h")))
    assert failed(shuffled) >= {"jsd_place_time", "person_jsd_place_time", "jsd_hour"}
    assert [shuffled.metrics[name] for name in ("jsd_density", "jsd_jump", "jsd_place_duration")] == [0, 0, 0]


@pytest.mark.parametrize("halves", ["people", "days"])
def test_two_halves_of_one_city_are_not_called_different(compared, checkins, halves):
    table = checkins.records
    is_first = (pd.factorize(table["person"])[0] if halves == "people" else table["instant"].dt.day_of_year) % 2 == 0
    assert not failed(compared(replace(checkins, records=table[is_first]), replace(checkins, records=table[~is_first])))


def test_the_measures_and_maps_of_a_case_worked_by_hand(compared):
    first = records([("a", "2024-01-01 08:00", 0), ("a", "2024-01-01 08:20", 1), ("a", "2024-01-01 09:50", 0)])
    second = records([("a", "2024-02-01 08:00", 0), ("a", "2024-02-01 10:30", 1)])
    made = compared(first, second, h3=8)
    assert made.metrics["jsd_place_time"] == pytest.approx(jensenshannon([1, 1, 1, 0], [1, 0, 0, 1], base=2) ** 2)
    assert made.metrics["jsd_density"] == pytest.approx(jensenshannon([2, 1], [1, 1], base=2) ** 2)
    assert [made.metrics[name] for name in ("jsd_stay", "jsd_jump", "jsd_places_a_day", "common_flows")] == [
        1,
        0,
        0,
        0.5,
    ]
    stays = next(row for row in made.report["scores"] if row["name"] == "jsd_stay")["distributions"]
    assert [bin for bin, share in zip(stays["bins"], stays["shares"]["real"], strict=True) if share] == [
        "30 min",
        "2 h",
    ]
    layers = json.loads((made.out / "map.json").read_text())
    assert layers["counts"] == {
        "zone": [0, 0, 1, 1],
        "hour": [8, 9, 8, 10],
        "real": [1, 1, 1, 0],
        "synthetic": [1, 0, 0, 1],
    }
    assert layers["flows"]["synthetic"] == [[-1, 0, 1, 1], [8, 0, 1, 1]]


def test_stulig_is_held_against_the_part_that_it_never_saw(compared, generated, model, checkins):
    made = generated("stulig")
    result = compared(checkins, made.folder)
    split = pd.read_parquet(model("stulig") / "split.parquet")
    sizes, is_test = result.report["sizes"], split["part"] == "test"
    assert sizes["real"]["records"] == split["length"][is_test].sum()
    assert sizes["synthetic"] == sizes["trained"]
    assert result.metrics["person_jsd_place_time"] < result.metrics["markov_person_jsd_place_time"]
    assert result.metrics["recognised_acc_at_1"] > 0.5
    assert {"t1_acc_at_1", "t2_acc_at_1", "t3_acc_at_1", "real_acc_at_1"} <= set(result.metrics)
    assert len(result.report["divergences"]) > 1
    assert not result.metrics["copying_flagged"]
    written = "".join(path.read_text() for path in result.out.iterdir() if path.is_file())
    assert not any(alias in written for alias in made.provenance.aliases["alias"])


def test_the_floor_is_taken_at_the_size_of_the_generated_data(compared, generated, checkins):
    few, usual, many = (compared(checkins, generated("markov", trajectories=size).folder) for size in (200, None, 9000))
    assert few.metrics["floor_jsd_place_time"] > usual.metrics["floor_jsd_place_time"] + 0.05
    assert few.metrics["real_acc_at_1"] == usual.metrics["real_acc_at_1"]
    assert many.report["sizes"] == usual.report["sizes"]
    for result in (few, usual):
        assert result.metrics["jsd_place_time"] == pytest.approx(result.metrics["markov_jsd_place_time"], abs=0.03)


def test_a_generator_that_copies_is_flagged(compared, generated, checkins, model, tmp_path):
    made, split = generated("markov"), pd.read_parquet(model("markov") / "split.parquet")
    ends = checkins.records["person"].map(split[split["part"] == "test"].groupby("person")["started"].min())
    seen = checkins.records[checkins.records["instant"] < ends]
    copies = seen.assign(person=seen["person"].map(made.provenance.aliases.set_index("person")["alias"]))
    result = compared(checkins, in_place_of(made, copies, tmp_path / "copies"))
    assert (result.metrics["copied"], result.metrics["copying_flagged"]) == (1, 1)
    assert result.metrics["jsd_place_time"] == pytest.approx(result.metrics["floor_jsd_place_time"])


def test_pmt_is_scored_in_slots_against_people_whom_it_never_saw(compared, generated):
    made = generated("pmt")
    result = compared(commuters(), made.folder)
    assert result.report["sizes"]["real"]["people"] == (made.provenance.split["part"] == "test").sum()
    assert result.metrics["jsd_place_time"] < result.metrics["markov_jsd_place_time"]
    assert result.report["usefulness"] is None


def test_days_that_are_copied_into_a_generated_week_are_flagged(compared, generated, tmp_path):
    made, random = generated("pmt"), np.random.default_rng(0)
    people, hours = made.provenance.split, pd.date_range("2024-05-06 00:30", periods=24 * 6, freq="h")
    week = records((person, hour, random.integers(30)) for person in people["person"] for hour in hours)
    real = replace(week, records=week.records[week.records["instant"].dt.hour < 16])
    copies = week.records[week.records["person"].isin(people["person"][people["part"] != "test"])]
    result = compared(real, in_place_of(made, copies.assign(person="g" + copies["person"]), tmp_path / "copies"))
    assert (result.metrics["copied"], result.metrics["real_copied"]) == pytest.approx((2 / 3, 0))
    assert result.metrics["copying_flagged"]


def test_other_real_data_is_compared_whole_and_the_page_is_told(compared, generated, checkins):
    other = changed(checkins, person="other " + checkins.records["person"])
    result = compared(other, generated("markov").folder)
    assert result.metrics["real_records"] == len(other.records)
    assert "not the one that the model was trained and tested on" in result.report["notes"][0]
    assert "person_jsd_place_time" not in result.metrics


def test_anonymous_data_and_separate_pseudonyms_have_no_scores_for_each_person(compared, checkins):
    whole = cut_records(checkins)
    anonymous = Traces(whole.assign(person=None, trajectory=whole["number"].astype(str)), checkins.timezone)
    for result in (compared(checkins, anonymous), compared(checkins, checkins, same_ids=False)):
        assert not any(divergences(result.metrics).values())
        assert "person_jsd_place_time" not in result.metrics


@pytest.mark.parametrize("people", [1, 2, 4])
def test_a_handful_of_people_get_no_grade(compared, checkins, people):
    number = pd.factorize(checkins.records["person"])[0] // people
    result = compared(*(replace(checkins, records=checkins.records[number == side]) for side in (0, 1)))
    assert set(result.grades.values()) == {"unclear"}


@pytest.mark.parametrize("seed", range(4))
def test_no_lucky_deal_hides_a_difference_between_few_strangers(compared, checkins, seed):
    number = pd.factorize(checkins.records["person"])[0] // 5
    first, second = (replace(checkins, records=checkins.records[number == side]) for side in (0, 1))
    late = changed(second, instant=second.records["instant"] + pd.Timedelta(hours=12))
    metrics = compared(first, late, seed=seed).metrics
    assert metrics["jsd_hour"] > 3 * metrics["floor_jsd_hour"]


def test_the_same_ids_in_changed_data_are_not_taken_for_the_held_out_part(compared, generated, checkins):
    later = changed(commuters(), instant=commuters().records["instant"] + pd.Timedelta(days=91))
    thinned = replace(checkins, records=checkins.records.iloc[::2])
    for real, method in [(later, "pmt"), (thinned, "markov")]:
        assert compared(real, generated(method).folder).report["sizes"]["trained"] is None


def test_generated_data_is_compared_person_by_person_with_other_generated_data(compared, generated):
    made = generated("markov")
    result = compared(made.folder, made.folder)
    assert result.metrics["person_jsd_place_time"] == 0
    assert compared(made.folder, made.dataset).report["caution"] == made.report["caution"]


def test_of_too_many_generated_people_those_are_read_who_can_be_scored(compared, generated, checkins, monkeypatch):
    monkeypatch.setattr(sides, "MOST_GENERATED", 5000)
    sizes = compared(checkins, generated("markov", trajectories=40_000).folder).report["sizes"]
    assert sizes["synthetic"]["people"] == sizes["real"]["people"]


def test_the_same_places_in_a_tenth_of_the_time_fail_on_speed(compared, checkins):
    whole = cut_records(checkins)
    named = changed(Traces(whole, checkins.timezone), trajectory=whole["number"].astype(str))
    starts = whole.groupby("number")["instant"].transform("min")
    hurried = compared(named, changed(named, instant=starts + (whole["instant"] - starts) / 10))
    assert (hurried.grades["jsd_speed"], hurried.metrics["jsd_jump"]) == ("different", 0)


def test_swapped_sides_are_pointed_out(compared, generated, checkins):
    assert "swap" in " ".join(compared(generated("markov").folder, checkins).report["notes"])


def test_too_much_data_is_refused_with_advice(compared, checkins, monkeypatch):
    monkeypatch.setattr("ml.evaluation.parameters.MAX_RECORDS", 100)
    with pytest.raises(InputError, match="Prepare one with fewer"):
        compared(checkins, checkins)


@pytest.mark.parametrize(
    ("gap", "margin", "floor", "ceiling", "expected"),
    [
        (0.02, 0.01, 0.5, None, "close"),
        (0.02, 0.01, 0.5, 0.53, "different"),
        (0.02, 0.4, 0.5, None, "unclear"),
        (0.1, 0.2, 0.5, None, "unclear"),
        (0.1, 0.01, 0.5, None, "different"),
        (0.0, None, 0.5, None, "unclear"),
        (0.4, None, 0.5, None, "unclear"),
        (0.0, 0.0, 0.99, None, "unclear"),
    ],
)
def test_a_grade_claims_no_more_than_the_sample_can_show(gap, margin, floor, ceiling, expected):
    assert judge(gap, margin, floor, ceiling)["grade"] == expected


def test_stulig_can_be_the_linker_of_the_tests(compared, run, checkins):
    few = replace(checkins, records=checkins.records[pd.factorize(checkins.records["person"])[0] < 3])
    model = run(train_generator, TrainGeneratorParameters(method="markov"), dataset=few).out / "model"
    synthetic = run(generate, GenerateParameters(), model=model).out / "dataset"
    with short_training(learns=True):
        metrics = compared(few, synthetic, linker="stulig").metrics
    assert metrics["real_acc_at_1"] > 0.8 > metrics["t1_acc_at_1"]  # a chain for everyone hides who is who


def test_a_private_copy_has_a_held_out_part_only_in_its_own_training_data(compared, private_copy, checkins, generated):
    _, copy = private_copy(checkins, epsilon=17, control_share=0.4)
    own, other = compared(checkins, copy, is_training_data=True), compared(checkins, copy)
    assert own.report["sizes"]["real"]["people"] < 20
    assert own.report["sizes"]["trained"]
    assert (other.report["sizes"]["trained"], other.metrics["real_records"]) == (None, len(checkins.records))
    assert "not the one that the model was trained and tested on" in other.report["notes"][0]
    assert "Epsilon 17 for each person is next to no guarantee" in own.report["caution"]
    assert compared(generated("pmt").folder, copy).report["caution"] == NO_GUARANTEE


def test_a_few_of_a_mobility_models_people_are_not_its_held_out_part(compared, generated):
    made, whole = generated("pmt"), commuters()
    few = made.provenance.split.groupby("part").head(2)["person"]
    report = compared(replace(whole, records=whole.records[whole.records["person"].isin(few)]), made.folder).report
    assert (report["sizes"]["trained"], report["is_flattered"]) == (None, True)


@pytest.mark.parametrize("people", [1, 3, 30])
def test_two_cities_are_different_however_few_their_people(compared, checkins, people):
    table = checkins.records[pd.factorize(checkins.records["person"])[0] < people]
    visits_home = np.arange(len(table)) % 200 == 0
    away = table.assign(person="x" + table["person"], longitude=table["longitude"] + 3 * ~visits_home, venue=None)
    result = compared(checkins, replace(checkins, records=away))
    assert 0.95 < result.metrics["jsd_place_time"] < 1
    assert failed(result) >= {"jsd_place_time", "jsd_place_duration", "jsd_density", "common_flows"}


@pytest.mark.parametrize(("density", "expected"), [("different", "different"), ("close", "unclear")])
def test_a_high_floor_does_not_hide_in_places_by_hour_what_the_density_shows(density, expected):
    rows = [{"name": "jsd_place_time", **judge(0.004, 0.003, 0.99, 0.995)}, {"name": "jsd_density", "grade": density}]
    regrade(rows, is_flattered=False, is_elsewhere=False)
    assert rows[0]["grade"] == expected


def test_a_fall_in_volume_is_measured_though_the_shares_are_alike(compared, checkins):
    result = compared(checkins, replace(checkins, records=checkins.records.sample(frac=0.853, random_state=0)))
    assert result.grades["jsd_density"] == "close"
    changes = [result.metrics[f"{name}_change"] for name in ("records", "records_a_day", "people")]
    assert changes == pytest.approx([-0.147, -0.147, 0], abs=0.015)
    grades = {row["name"]: row["grade"] for row in result.report["volume"]["rows"]}
    assert grades == {"records": "different", "records_a_day": "different", "people": "close", "days": "close"}


def test_a_shorter_period_has_fewer_records_and_as_many_a_day(compared, checkins):
    days = checkins.local_times().dt.date
    weeks = [replace(checkins, records=checkins.records[days.isin(sorted(set(days))[:length])]) for length in (56, 28)]
    metrics = compared(*weeks).metrics
    assert [metrics[f"{name}_change"] for name in ("records", "days", "records_a_day")] == pytest.approx(
        [-0.5, -0.5, 0], abs=0.05
    )


def test_the_volume_of_generated_data_is_held_against_its_training_part(compared, generated, checkins):
    assert compared(checkins, generated("markov").folder).metrics["records_change"] == 0


def test_filled_records_count_only_when_asked_for(compared, checkins):
    other = replace(checkins, records=checkins.records[::2])
    filled = with_filled(other)
    plain, unasked = compared(checkins, other), compared(checkins, filled)
    assert unasked.metrics == plain.metrics
    assert "are left out" in unasked.report["notes"][0]
    assert compared(checkins, filled, include_filled=True).metrics["synthetic_records"] == len(filled.records)


def test_an_imputed_data_set_beside_its_source_is_judged_by_its_filled_records(compared, checkins):
    result = compared(checkins, with_filled(checkins))
    assert result.report["is_imputation"]
    assert result.metrics["records_change"] == pytest.approx(1 / 3, abs=0.001)
    assert result.grades["jsd_jump"] == "different"


def test_the_held_out_part_is_found_whether_or_not_the_model_read_filled_records(compared, generated, run, checkins):
    filled = with_filled(checkins)
    usual = compared(checkins, copy := generated("markov").folder)
    assert compared(filled, copy).metrics == usual.metrics
    assert compared(filled, copy, include_filled=True).metrics == usual.metrics

    as_observed = changed(filled, probability=np.nan)
    model = run(train_generator, TrainGeneratorParameters(method="markov"), dataset=as_observed).out / "model"
    copy = run(generate, GenerateParameters(), model=model).out / "dataset"
    without, included = (compared(filled, copy, include_filled=asked).report["sizes"] for asked in (False, True))
    assert without["trained"]
    assert without["real"]["records"] / included["real"]["records"] == pytest.approx(3 / 4, abs=0.03)


def test_ids_and_venues_that_each_data_set_numbers_by_itself_are_not_matched(compared, checkins):
    table, people = checkins.records, checkins.records["person"].unique()
    others = table["person"].map(dict(zip(people, np.roll(people, 1), strict=True)))
    result = compared(checkins, changed(checkins, person=others, venue="x" + table["venue"]))
    assert "person_jsd_place_time" not in result.metrics
    assert (result.metrics["jsd_place_time"], failed(result)) == (0, set())
