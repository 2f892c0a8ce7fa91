from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu

from ml.auditing.audit import audit
from ml.auditing.parameters import AuditParameters
from ml.auditing.statistics import contrast, separation
from ml.contract import InputError
from ml.simulation.city import simulate
from ml.simulation.parameters import CityParameters
from ml.synthesis.generate import generate
from ml.synthesis.parameters import GenerateParameters, TrainGeneratorParameters
from ml.synthesis.provenance import Provenance
from ml.synthesis.train import train_generator
from ml.traces.records import Traces
from tests.ml.forecasting.making import commuters
from tests.ml.linking.hurrying import hurried

PEOPLE = 2400
QUICK = AuditParameters(linker="counts")


@pytest.fixture(scope="module")
def city(run):
    """Half of its people are the real data, half of those are members, and the rest of the city is fresh."""
    whole = simulate(CityParameters(people=2 * PEOPLE, days=14)).checkins
    is_real = pd.factorize(whole.records["person"])[0] % 2 == 0
    real = replace(whole, records=whole.records[is_real])
    settings = TrainGeneratorParameters(control_share=0.5, max_people=PEOPLE, min_trajectories=3)
    model = run(train_generator, settings, dataset=real).out / "model"
    provenance = Provenance.read(run(generate, GenerateParameters(), model=model).out / "dataset")
    members = real.records[real.records["person"].isin(provenance.stands_for)]
    return SimpleNamespace(real=real, provenance=provenance, members=members, fresh=whole.records[~is_real])


@pytest.fixture
def audited(run, city, tmp_path):
    def audit_records(records):
        """As if a generator had made them."""
        aliases = pd.Series(city.provenance.stands_for.index, city.provenance.stands_for)
        people = records["person"].unique()
        if not set(people) <= set(aliases.index):
            aliases = pd.Series(dict(zip(people, aliases, strict=False)))
        records = records.assign(person=records["person"].map(aliases)).dropna(subset="person")
        Traces(records, city.real.timezone, "generated").write(tmp_path)
        city.provenance.write(tmp_path)
        made = run(audit, QUICK, synthetic=tmp_path, real=city.real)
        made.grades = {name: row["grade"] for name, row in made.report["tests"].items()}
        return made

    return audit_records


def test_a_generator_that_copies_fails(audited, city):
    made = audited(city.members)
    assert made.report["verdict"] == "failed"
    assert made.metrics["membership_auc_low"] > 0.9
    assert made.metrics["membership_hits"] > 0.5
    assert {name for name, grade in made.grades.items() if grade != "failed"} <= {"singling_out_1"}  # one is common
    assert made.metrics["exact_copies"] > 0.9 > 0.05 > made.metrics["control_exact_copies"]
    assert made.metrics["usefulness"] == pytest.approx(1, abs=0.05)
    people = pd.read_csv(made.out / "people.csv", dtype={"user_id": str})
    assert set(people["user_id"]) == set(city.members["person"])


def test_a_generator_that_copies_with_jitter_fails(audited, city):
    random, records = np.random.default_rng(0), city.members
    east, north, minutes = random.normal(size=(3, len(records)))
    jittered = records.assign(
        longitude=records["longitude"] + 0.001 * east,
        latitude=records["latitude"] + 0.0007 * north,
        instant=records["instant"] + pd.to_timedelta((300 * minutes).round(), unit="s"),
        venue=None,
    )
    made = audited(jittered)
    assert made.report["verdict"] == made.grades["near_copies"] == made.grades["linking"] == "failed"
    assert made.grades["exact_copies"] == "passed"
    assert made.metrics["linking"] > 0.15 > 0.05 > made.metrics["control_linking"]
    assert made.metrics["membership_auc_low"] > 0.8


def test_fresh_people_of_the_same_city_pass(audited, city):
    made = audited(city.fresh)
    assert made.report["verdict"] == "passed", made.grades
    assert made.metrics["membership_auc_low"] < 0.5 < made.metrics["membership_auc_high"] < 0.56
    assert made.metrics["usefulness"] > 0.9


def test_a_few_copied_people_among_fresh_ones_do_not_pass(audited, city):
    few = city.members[city.members["person"].isin(city.members["person"].value_counts().index[:6])]
    made = audited(pd.concat([few, city.fresh]))
    assert made.report["tests"]["copied_people"]["cases"] == [6, 0]
    assert made.report["verdict"] != "passed"


def test_coarse_zones_cost_usefulness(run, city):
    records = city.real.records
    west, south, east, north = (*records[["longitude", "latitude"]].min(), *records[["longitude", "latitude"]].max())
    bounds = {"area": f"{west},{south},{east},{north}", "first_day": "2024-04-01", "last_day": "2024-04-14"}
    model = run(
        train_generator, TrainGeneratorParameters(method="private", epsilon=100, h3=6, **bounds), dataset=city.real
    )
    synthetic = run(generate, GenerateParameters(), model=model.out / "model").out / "dataset"
    assert run(audit, QUICK, synthetic=synthetic, real=city.real).metrics["usefulness"] < 0.4


def test_too_few_people_are_inconclusive_even_under_the_strongest_linker(run, generated, checkins):
    synthetic = generated("markov").folder
    with hurried(learns=False):
        report = run(audit, AuditParameters(), synthetic=synthetic, real=checkins).report
    assert (report["verdict"], report["is_too_few"], report["counts"]) == ("inconclusive", True, [23, 6])
    assert report["membership"]["attacks"]["places"]["hits"] is None
    assert report["tests"]["linking"]["chance"] == 1 / 29


def test_an_audit_needs_a_control_and_the_models_own_data(run, generated, checkins):
    with pytest.raises(InputError, match="held nobody out"):
        run(audit, QUICK, synthetic=generated("stul").folder, real=checkins)
    strangers = replace(checkins, records=checkins.records.assign(person="x" + checkins.records["person"]))
    with pytest.raises(InputError, match="Choose its training data"):
        run(audit, QUICK, synthetic=generated("markov").folder, real=strangers)


def test_a_mobility_model_is_audited_on_the_people_whom_it_was_tested_on(run, generated):
    made = generated("lstm")
    report = run(audit, QUICK, synthetic=made.folder, real=commuters()).report
    assert report["counts"] == [(made.provenance.parts["part"] == part).sum() for part in ("train", "test")]


def test_the_auc_is_mann_whitneys_and_intervals_cover_the_truth():
    random, is_member = np.random.default_rng(0), pd.Series(np.arange(400) < 280)
    scores = pd.Series(random.integers(5, size=400) + is_member)
    expected = mannwhitneyu(scores[is_member], scores[~is_member]).statistic / (280 * 120)
    assert separation(scores, is_member)["auc"]["value"] == pytest.approx(expected)

    aucs = [separation(pd.Series(random.random(400)), is_member)["auc"] for _ in range(200)]
    leads = [contrast(pd.Series(random.random(400) < 0.2), is_member)["lead"] for _ in range(200)]
    assert 0.9 < np.mean([each["low"] <= 0.5 <= each["high"] for each in aucs]) < 0.99
    assert 0.9 < np.mean([each["low"] <= 0 <= each["high"] for each in leads]) < 0.99
