"""Forecasting and imputing with a trained model."""

import json
import shutil

import h3
import numpy as np
import pandas as pd
import pytest

from ml.contract import InputError
from ml.forecasting import backtest
from ml.forecasting import impute as imputing
from ml.forecasting.description import Description
from ml.forecasting.forecast import forecast
from ml.forecasting.impute import impute
from ml.forecasting.parameters import ForecastParameters, ImputeParameters
from ml.traces.records import Traces
from ml.traces.zones import Cells, Polygons
from tests.ml.forecasting.making import CELLS, CUTOFF, commuters, records

STRANGERS = commuters(6, prefix="=q", first_home=20)
START = "2024-05-12T07:00"


@pytest.fixture
def look(run, trained):
    return lambda dataset, **settings: run(
        forecast, ForecastParameters(**settings), model=trained.model, dataset=dataset
    )


@pytest.fixture
def fill(run, trained):
    def filled(dataset, model=trained.model, **settings):
        result = run(impute, ImputeParameters(**settings), model=model, dataset=dataset)
        result.traces = Traces.read(result.out / "dataset")
        result.filled = result.traces.records.dropna(subset="probability")
        return result

    return filled


@pytest.fixture
def undated(trained, tmp_path):
    """The model, without the record of the dates that it learnt."""
    folder = shutil.copytree(trained.model, tmp_path / "undated")
    (folder / "learnt.parquet").unlink()
    stored = json.loads((folder / "model.json").read_text())
    del stored["cutoff"], stored["settings"]["test_days"]
    (folder / "model.json").write_text(json.dumps(stored))
    return folder


def only(traces, model, parts):
    people = pd.read_parquet(model / "people.parquet").query("part in @parts")["person"]
    return Traces(traces.records[traces.records["person"].isin(people)])


def test_on_dates_that_it_learnt_everyone_is_forecast_and_only_the_other_people_are_scored(look, trained):
    result = look(commuters(), start=START, hours=24, paths=2)  # it runs on past the cutoff
    rows = pd.read_csv(result.out / "forecast.csv").dropna(subset="observed_zone")
    unseen = rows[~rows["learnt"]]
    assert (rows["user_id"].nunique(), result.report["unscored_people"]) == (12, 8)
    assert set(unseen["user_id"]) == set(only(commuters(), trained.model, ["test"]).records["person"])
    assert (result.metrics["people_scored"], result.metrics["slots_scored"]) == (4, len(unseen))
    assert result.metrics["accuracy"] == pytest.approx((unseen["zone"] == unseen["observed_zone"]).mean())
    counts = pd.read_parquet(result.out / "zone_counts.parquet").sum(numeric_only=True)
    assert counts[["expected", "expected_seen", "observed"]].tolist() == pytest.approx(
        [12 * 24, len(unseen), len(unseen)], rel=0.01
    )


def test_people_who_were_learnt_get_no_score_before_the_cutoff_even_under_other_ids(look, trained):
    learnt = only(commuters(), trained.model, ["train", "validation"])
    for traces in (learnt, Traces(learnt.records.assign(person="x" + learnt.records["person"]))):
        result = look(traces, start=START, hours=2, paths=1)
        assert (result.report["scores"], result.metrics) == (None, {"people": 8, "slots": 2})
        assert f"learnt their records up to {CUTOFF}T00:00" in result.report["notes"][-1]
    later = look(learnt, start=CUTOFF, paths=1).report
    assert (later["scores"]["people"], later["scored_new_people"], later["unscored_people"]) == (8, 0, 0)


def test_with_no_start_the_future_is_forecast_and_the_days_before_score_it(look, monkeypatch):
    monkeypatch.setattr(backtest, "DAYS", 3)
    result = look(commuters(), paths=2)
    days = [look(commuters(), start=start, paths=2).metrics for start in result.report["backtest_starts"]]
    assert result.report["times"][0] == "2024-05-15T00:00"
    assert result.report["backtest_starts"] == [f"2024-05-{day}T00:00" for day in (12, 13, 14)]
    assert [day["people_scored"] for day in days] == [4, 12, 12]
    slots = [day["slots_scored"] for day in days]
    assert (result.metrics["slots_scored"], result.report["scored_new_people"]) == (sum(slots), 4)
    stay = np.average([day["stay_accuracy"] for day in days], weights=slots)
    assert result.metrics["accuracy"] > 0.85 > result.metrics["stay_accuracy"] == pytest.approx(stay)


def test_a_model_that_records_no_dates_forecasts_the_same_and_is_scored_on_new_people_alone(run, look, undated):
    settings = {"start": CUTOFF, "hours": 4, "paths": 2}
    dated, result = (
        look(commuters(), **settings),
        run(forecast, ForecastParameters(**settings), model=undated, dataset=commuters()),
    )
    pd.testing.assert_frame_equal(
        *(pd.read_csv(each.out / "forecast.csv").drop(columns="learnt") for each in (dated, result))
    )
    assert (dated.metrics["people_scored"], result.metrics["people_scored"]) == (12, 4)
    assert "does not record on which dates" in result.report["notes"][-1]


def test_filling_is_checked_only_on_what_the_model_did_not_learn(fill, trained, undated):
    learnt = only(commuters(), trained.model, ["train", "validation"])
    dated, blind = fill(learnt).report, fill(learnt, undated)
    assert 0 < dated["trial"]["slots"] < dated["hidden_learnt"] / 2  # two days of nine
    assert blind.report["hidden_learnt"] == dated["trial"]["slots"] + dated["hidden_learnt"]
    assert "accuracy" not in blind.metrics
    assert fill(Traces(learnt.records[learnt.records["instant"] < CUTOFF])).report["trial"] is None


def test_a_forecast_puts_everyone_somewhere_and_is_compared_on_those_who_were_seen(look):
    result = look(STRANGERS, start=START, hours=72)  # longer than the model's context
    counts = pd.read_parquet(result.out / "zone_counts.parquet")
    totals = counts.groupby("step").sum(numeric_only=True)
    assert totals["expected"].tolist() == pytest.approx([6] * 72, abs=0.02)
    assert totals["expected_seen"].tolist() == pytest.approx(result.report["seen"], abs=0.02)
    assert totals["observed"].tolist() == result.report["seen"]
    assert counts.query("step == 5 and zone in @CELLS[35:]")["expected"].sum() > 5
    assert result.metrics["accuracy"] > 0.85 > result.metrics["stay_accuracy"]
    best = max(result.metrics[f"{name}_accuracy"] for name in ("stay", "day_before", "frequency", "markov"))
    assert result.report["scores"]["lead"]["value"] == pytest.approx(result.metrics["accuracy"] - best)
    assert pd.read_csv(result.out / "forecast.csv")["user_id"][0] == "'=q00"


def test_a_forecast_reads_nothing_from_its_start_on(look):
    past = Traces(STRANGERS.records[STRANGERS.records["instant"] < START + "Z"])
    blind, scored = look(past, start=START), look(STRANGERS, start=START)
    assert blind.report["scores"] is None
    guesses = (pd.read_csv(each.out / "forecast.csv").drop(columns="observed_zone") for each in (blind, scored))
    pd.testing.assert_frame_equal(*guesses)


def test_no_method_foresees_a_move_to_new_places(look):
    is_past = STRANGERS.records["instant"] < "2024-05-07T07:00Z"
    moved = Traces(STRANGERS.records.assign(latitude=STRANGERS.records["latitude"] + ~is_past))
    rows = look(moved, start="2024-05-07T07:00", hours=72).report["scores"]["rows"]
    assert [row["accuracy"]["value"] for row in rows] == [0] * 6


def test_filled_records_join_the_trajectory_before_them_and_simulated_data_stays_marked(fill):
    traces = records(("a", f"2024-05-06 {hour:02}:00", 35) for hour in (0, 2, 3, 5))
    result = fill(
        Traces(traces.records.assign(trajectory=list("xxyy"), split=["train"] * 2 + ["test"] * 2), "UTC", "simulated")
    )
    assert result.filled[["trajectory", "split"]].to_numpy().tolist() == [["x", "train"], ["y", "test"]]
    assert result.traces.origin == "simulated"


def test_a_forecast_starts_after_the_last_record_even_years_after_the_training(look):
    later = STRANGERS.records.assign(instant=STRANGERS.records["instant"] + pd.Timedelta(weeks=520))
    now, then = look(STRANGERS, paths=2, hours=6), look(Traces(later), paths=2, hours=6)
    assert now.report["times"][0] == "2024-05-15T00:00"
    guesses = (pd.read_csv(each.out / "forecast.csv").drop(columns="local_time") for each in (now, then))
    pd.testing.assert_frame_equal(*guesses)


def test_a_forecast_says_whom_it_leaves_out_and_when_that_is_everyone(look):
    gone = records([("gone", "2024-05-06 12:00", 0)])
    result = look(Traces(pd.concat([commuters().records, gone.records])), start=START, hours=2)
    assert [result.report[name] for name in ("people", "left_out", "trained_on")] == [12, 1, 8]
    with pytest.raises(InputError, match="Nobody was seen in the 48 hours before 2030-01-01T00:00"):
        look(STRANGERS, start="2030-01-01T00:00")


def test_imputing_keeps_every_record_and_fills_each_gap_once(fill, tmp_path, monkeypatch):
    monkeypatch.setattr(imputing, "CHUNK_RECORDS", 400)
    STRANGERS.write(tmp_path)
    result = fill(tmp_path)
    whole, filled = result.traces.records, result.filled
    pd.testing.assert_frame_equal(whole.drop(filled.index).reset_index(drop=True), Traces.read(tmp_path).records)
    assert (whole["instant"].dt.floor("h").groupby(whole["person"]).diff().dropna() == pd.Timedelta(hours=1)).all()
    truth = [
        CELLS[35 + int(person[2:]) % 2 if 9 <= instant.hour < 17 else 20 + int(person[2:])]
        for person, instant in zip(filled["person"], filled["instant"], strict=True)
    ]
    found = [h3.latlng_to_cell(*point, 8) for point in zip(filled["latitude"], filled["longitude"], strict=True)]
    assert (pd.Series(found) == truth).mean() > 0.95
    assert filled["probability"].between(0.01, 1).all()
    assert (result.traces.origin, result.metrics["filled"], result.metrics["occupancy_after"]) == (
        "imputed",
        len(filled),
        1,
    )
    assert result.metrics["accuracy"] > result.metrics["nearest_accuracy"]


def test_imputing_again_replaces_the_guesses_and_a_least_probability_drops_some(fill):
    first = fill(STRANGERS)
    pd.testing.assert_frame_equal(fill(first.traces).traces.records, first.traces.records)
    least = float(first.filled["probability"].median())
    choosy = fill(first.traces, min_probability=least)
    assert choosy.filled["probability"].min() >= least - 1e-6
    assert len(choosy.filled) + choosy.report["unsure"] == len(first.filled) > len(choosy.filled)


def test_a_long_gap_stays_and_nothing_to_fill_is_said(fill):
    traces = records(("a", f"2024-05-06 {hour:02}:00", 35) for hour in (0, 3, 7))
    assert fill(traces, longest_gap=2).filled["instant"].dt.strftime("%H:%M").tolist() == ["01:30", "02:30"]
    for hours, words in [(1, "nothing to fill"), (0.5, "shorter than the model's slots")]:
        with pytest.raises(InputError, match=words):
            fill(traces, longest_gap=hours)


def test_filled_records_follow_the_local_clock(fill):
    spring = records([("a", "2024-03-30 23:10", 35), ("a", "2024-03-31 02:10", 35)], "Europe/Vienna")  # 0:10 and 4:10
    assert fill(spring).filled["instant"].dt.strftime("%H:%M").tolist() == ["00:30", "01:30"]
    abroad = fill(Traces(spring.records.assign(utc_offset=19_800), "Europe/Vienna")).filled  # 4:40 and 7:40
    assert abroad["instant"].dt.strftime("%H:%M").tolist() == ["00:00", "01:00"]
    assert abroad["utc_offset"].tolist() == [19_800] * 2
    own_offsets = fill(Traces(spring.records.assign(utc_offset=[3600, 7200]))).filled
    assert own_offsets["instant"].dt.strftime("%H:%M").tolist() == ["00:30", "01:30"]


def test_nobody_is_put_in_a_zone_around_a_record_outside_them_all(fill, trained, tmp_path):
    folder = shutil.copytree(trained.model, tmp_path / "model")
    zones = Polygons(Cells(8).shapes(CELLS[:30] + CELLS[35:]).rename("geometry").rename_axis("zone").reset_index())
    Description(**vars(Description.load(folder)) | {"zones": zones}).save(folder)
    traces = records(("a", f"2024-05-06 {hour:02}:00", cell) for hour, cell in [(0, 35), (2, 35), (4, 33), (6, 35)])
    assert fill(traces, folder).filled["instant"].dt.hour.tolist() == [1]
    with pytest.raises(InputError, match="Choose a model of this area"):
        fill(records([("a", "2024-05-06", 33)]), folder)


def test_an_h3_model_refuses_another_city_and_sparse_data(look, fill):
    elsewhere = Traces(STRANGERS.records.assign(longitude=STRANGERS.records["longitude"] + 1))
    for use in (look, fill):
        with pytest.raises(InputError, match="zones that the model has learnt"):
            use(elsewhere)
        with pytest.raises(InputError, match="nobody here is seen that often"):
            use(Traces(STRANGERS.records[::7]))
        notes = " ".join(use(Traces(STRANGERS.records[::7]), allow_sparse=True).report["notes"])
        assert "has not learnt" in notes
        assert "probabilities may not hold" in notes


def test_sparse_people_are_forecast_where_some_are_like_those_that_the_model_learnt(look):
    rows = STRANGERS.records
    mixed = Traces(rows[(rows["person"] == "=q00") | (rows.index % 14 == 0)])
    report = look(mixed, start=START, hours=1, paths=1).report
    assert report["people"] == 6
    assert "probabilities may not hold" in " ".join(report["notes"])


def test_those_expected_to_report_follow_the_hours_at_which_people_fall_silent(run, train):
    by_day = Traces(commuters().records.query("instant.dt.hour >= 6"))
    model = train(by_day).model
    result = run(forecast, ForecastParameters(start=CUTOFF, paths=8), model=model, dataset=by_day)
    totals = pd.read_parquet(result.out / "zone_counts.parquet").groupby("step").sum(numeric_only=True)
    assert totals["expected"].tolist() == pytest.approx([12] * 24, abs=0.05)
    assert totals["expected_reporting"][:6].max() < totals["expected_reporting"][6:].min() / 2
    assert totals["expected_reporting"][6:].mean() == pytest.approx(0.8 * 12, abs=0.6)
