from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu, norm

from ml.contract import InputError
from ml.evaluation.audit.groups import read_groups
from ml.evaluation.audit.job import audit
from ml.evaluation.audit.statistics import best_auc, contrast, separation
from ml.evaluation.audit.tables import _linear_model
from ml.evaluation.parameters import RARE_PLACE_MAX_VISITORS, AuditParameters
from ml.simulation.city import simulate
from ml.simulation.parameters import CityParameters
from ml.synthesis.generate import generate
from ml.synthesis.parameters import GenerateParameters, TrainGeneratorParameters
from ml.synthesis.private.release import Release
from ml.synthesis.train import train_generator
from ml.traces.provenance import Provenance
from ml.traces.records import Traces
from tests.ml.linking.short_training import short_training
from tests.ml.pmt.factories import commuters

PEOPLE = 2400
QUICK = AuditParameters(linker="counts")


@pytest.fixture(scope="module")
def city(run):
    """Half of its people are the real data, half of those are members, and the rest of the city is fresh."""
    whole = simulate(CityParameters(people=2 * PEOPLE, days=14)).checkins
    is_real = pd.factorize(whole.records["person"])[0] % 2 == 0
    real = replace(whole, records=whole.records[is_real])
    settings = TrainGeneratorParameters(method="markov", control_share=0.5, max_people=PEOPLE, min_trajectories=3)
    model = run(train_generator, settings, dataset=real).out / "model"
    provenance = Provenance.read(run(generate, GenerateParameters(), model=model).out / "dataset")
    members = real.records[real.records["person"].isin(provenance.person_by_alias)]
    visitors = whole.records["venue"].map(real.records.groupby("venue")["person"].nunique())
    fresh = whole.records[~is_real & ~(visitors <= RARE_PLACE_MAX_VISITORS)]
    return SimpleNamespace(real=real, provenance=provenance, members=members, fresh=fresh)


@pytest.fixture
def audited(run, city, tmp_path):
    def audit_records(records, *, stands_for=True):
        """As if a generator had made them."""
        aliases = pd.Series(city.provenance.person_by_alias.index, city.provenance.person_by_alias)
        people = records["person"].unique()
        if not set(people) <= set(aliases.index):
            aliases = pd.Series(dict(zip(people, aliases, strict=False)))
        records = records.assign(person=records["person"].map(aliases)).dropna(subset="person")
        Traces(records, city.real.timezone, "generated").write(tmp_path)
        (city.provenance if stands_for else replace(city.provenance, aliases=None)).write(tmp_path)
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
    made = audited(city.fresh, stands_for=False)
    assert made.report["verdict"] == "passed", made.grades
    assert made.metrics["membership_auc_low"] < 0.5 < made.metrics["membership_auc_high"] < 0.56
    assert made.metrics["usefulness"] > 0.9


def test_a_few_copied_people_among_fresh_ones_do_not_pass(audited, city):
    few = city.members[city.members["person"].isin(city.members["person"].value_counts().index[:6])]
    made = audited(pd.concat([few, city.fresh]))
    assert made.report["tests"]["copied_people"]["cases"] == [6, 0]
    assert made.grades["copied_people"] != "passed"


def test_people_who_stand_for_real_ones_fail_where_every_attack_passes(audited, city):
    made = audited(city.fresh[:300])
    assert "failed" not in (*made.grades.values(), made.report["membership"]["grade"])
    assert (made.metrics["failed"], made.metrics["passed"], made.metrics["real_rare_places"]) == (1, 0, 0)
    assert made.metrics["stand_ins"] == city.fresh[:300]["person"].nunique()


def test_one_real_place_of_a_single_visitor_fails(audited, city):
    visitors = city.real.records.groupby("venue")["person"].nunique()
    lonely = city.members[city.members["venue"].map(visitors) == 1][:1].assign(person=city.fresh["person"].iloc[0])
    made = audited(pd.concat([city.fresh[:300], lonely]), stands_for=False)
    row = made.report["personal"]["real_rare_places"]
    assert (made.report["verdict"], made.metrics["stand_ins"], row["count"], row["of_one"]) == ("failed", 0, 1, 1)


def test_filled_records_are_left_out_of_the_real_data_but_attacked_in_the_generated(audited, city, run, tmp_path):
    made = audited(pd.concat([city.fresh[:300], city.members[:300].assign(probability=0.5)]))
    assert made.report["generated"]["records"] == 600
    guesses = city.fresh.assign(person=city.members["person"].iloc[0], probability=0.5)
    imputed = replace(city.real, records=pd.concat([city.real.records, guesses]))
    assert run(audit, QUICK, synthetic=tmp_path, real=imputed).metrics == made.metrics


def test_coarse_zones_cost_usefulness(run, city, private_copy):
    _, synthetic = private_copy(city.real, epsilon=100, h3=6)
    assert run(audit, QUICK, synthetic=synthetic, real=city.real).metrics["usefulness"] < 0.4


def test_a_private_models_tables_fail_a_sample_that_is_too_small_to_show_it(run, city, private_copy):
    model, _ = private_copy(city.real, epsilon=20, control_share=0.5)
    synthetic = run(generate, GenerateParameters(people=20), model=model).out / "dataset"
    whole, without = (run(audit, QUICK, synthetic=synthetic, real=city.real, model=each) for each in (model, None))
    assert whole.metrics["membership_auc"] == whole.metrics["tables_auc"] > 0.7 > 0.56 > whole.metrics["samples_auc"]
    assert whole.report["verdict"] == "failed"
    assert (without.report["verdict"], without.report["lacks_tables"]) == ("inconclusive", True)

    # What the members added explains every table but for its noise, whose mean size is one scale.
    release, people = Release.load(model), pd.Index(city.real.records["person"].unique()[::2])
    added, tables = _linear_model(release, [city.real], people)
    noise = (tables - added @ ~release.frame.in_control(people.to_series()))[added.sum(axis=1) > 0]
    assert np.abs(noise).mean() == pytest.approx(1, abs=0.08)


def test_a_private_model_with_a_low_epsilon_passes(run, city, private_copy):
    model, synthetic = private_copy(city.real, epsilon=0.05, control_share=0.5)
    made = run(audit, QUICK, synthetic=synthetic, real=city.real, model=model)
    assert made.metrics["tables_auc"] == pytest.approx(0.5, abs=0.05)
    assert made.report["membership"]["grade"] == "passed"
    assert (made.metrics["stand_ins"], made.metrics["real_rare_places"], made.metrics["failed"]) == (0, 0, 0)


def test_too_few_people_leave_every_attack_open_even_under_the_strongest_linker(run, generated, checkins):
    synthetic = generated("markov").folder
    with short_training(learns=False):
        report = run(audit, AuditParameters(), synthetic=synthetic, real=checkins).report
    assert (report["verdict"], report["is_too_few"], report["counts"]) == ("failed", True, [23, 6])
    assert {row["grade"] for row in report["tests"].values()} <= {"inconclusive", "untested"}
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
    assert report["counts"] == [(made.provenance.split["part"] == part).sum() for part in ("train", "test")]

    groups = read_groups(made.folder, commuters(), np.random.default_rng(0), include_filled=False)
    assert groups.real_trajectories.records["local"].max() < made.provenance.cutoff < commuters().local_times().max()


def test_the_auc_is_mann_whitneys_and_intervals_cover_the_truth():
    random, is_member = np.random.default_rng(0), pd.Series(np.arange(400) < 280)
    scores = pd.Series(random.integers(5, size=400) + is_member)
    expected = mannwhitneyu(scores[is_member], scores[~is_member]).statistic / (280 * 120)
    assert separation(scores, is_member)["auc"]["value"] == pytest.approx(expected)

    aucs = [separation(pd.Series(random.random(400)), is_member)["auc"] for _ in range(200)]
    leads = [contrast(pd.Series(random.random(400) < 0.2), is_member)["lead"] for _ in range(200)]
    assert 0.9 < np.mean([each["low"] <= 0.5 <= each["high"] for each in aucs]) < 0.99
    assert 0.9 < np.mean([each["low"] <= 0 <= each["high"] for each in leads]) < 0.99


@pytest.mark.parametrize(("shared", "shift"), [(0, 0), (1, 0.5)])
def test_the_best_of_six_attacks_has_an_interval_that_covers_the_truth(shared, shift):
    """With a shift, the first attack works. Shared noise makes the attacks agree."""
    random, is_member = np.random.default_rng(0), pd.Series(np.arange(300) < 210)
    truth, covered, plainly = norm.cdf(shift / (2 + 2 * shared**2) ** 0.5), [], []
    for _ in range(300):
        scores = random.normal(size=(6, 300)) + shared * random.normal(size=300)
        scores[0] += shift * is_member
        attacks = [separation(pd.Series(each), is_member) for each in scores]
        corrected, plain = best_auc(attacks), max((each["auc"] for each in attacks), key=lambda auc: auc["value"])
        covered.append(corrected["low"] <= truth <= corrected["high"])
        plainly.append(plain["low"] <= truth <= plain["high"])
    assert np.mean(covered) > 0.93
    assert shift or np.mean(plainly) < 0.93
