from itertools import permutations
from pathlib import Path

import h3
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from ml.synthesis.parameters import CLASSICAL_WARNING, TrainGeneratorParameters
from ml.synthesis.preview import preview_counts, preview_generator
from ml.synthesis.private import thresholding
from ml.synthesis.private.counts import NO_FLOWS, export_counts
from ml.synthesis.private.data import build_domain
from ml.synthesis.private.noise import Budget
from ml.synthesis.private.parameters import SUPPRESSION_WARNING, CountsParameters
from ml.synthesis.private.tallies import UNITS
from ml.synthesis.private.visits import Visits, visits_in
from ml.traces.notices import describe_epsilon
from ml.traces.records import Traces
from tests.ml.synthesis.test_private import BAR, BOUNDS, FRAME, HOME, VISITS, WEEK, WORK, commuters, traces

WIDE = WEEK | {"area": "16.0,48.0,16.3,48.2", "timezone": "UTC"}
CAPS = np.array([1, 2, 5, 40])


def exported(run, dataset, **changes):
    made = run(export_counts, CountsParameters(**changes), dataset=dataset)
    made.zones, made.flows = (pd.read_csv(made.out / name) for name in ("zone-counts.csv", "flows.csv"))
    made.notice = " ".join((made.out / "NOTICE.txt").read_text().split())
    return made


def drawn(zones, epsilon=1, cap=None):
    """The noisy answers and their budget, for a matrix of people by zones, in which nobody moves."""
    people, size = zones.shape
    visits = Visits(sparse.csr_array(zones)), Visits(sparse.csr_array((people, size * size), dtype=int))
    budget = thresholding.budget_for(CountsParameters(epsilon=epsilon, cap=cap), [FRAME])
    return thresholding.measure([visits], cap, budget), budget


def measured(zones, epsilon=1, cap=None):
    noisy, budget = drawn(zones, epsilon, cap)
    return thresholding.estimates(noisy, "zones", budget)


@settings(max_examples=25, deadline=None)
@given(VISITS, st.sets(st.integers(0, len(FRAME.zone_ids) - 1), min_size=1), st.sampled_from([6, 14]))
def test_one_person_moves_no_query_by_more_than_its_noise_is_scaled_to(visits, published, people):
    others, budget = commuters(people), Budget(20, thresholding.SHARES)
    newcomer = [("p1+", minutes, place) for minutes, place in visits]
    without, with_them = (visits_in([traces(rows)], FRAME) for rows in (others, others + newcomer))
    zones = np.array(sorted(published))
    for table, cells in enumerate([zones, np.add.outer(zones * len(FRAME.zone_ids), zones).ravel()]):
        before, after = without[table].among(cells), with_them[table].among(cells)
        assert np.abs(after.votes() - before.votes()).sum() <= UNITS
        change = thresholding.cap_scores(before, CAPS, 1e5) - thresholding.cap_scores(after, CAPS, 1e5)
        assert ((change >= 0) & (change <= UNITS)).all()
        for cap in CAPS:
            moved = np.abs(after.capped(cap) - before.capped(cap)).sum() + after.shortfall(cap) - before.shortfall(cap)
            assert moved <= UNITS * thresholding.sensitivity(cap, len(cells))
    before, after = (thresholding.resolution_scores([each[1]], budget) for each in (without, with_them))
    assert 0 <= after - before <= UNITS


@pytest.mark.parametrize("changes", [{}, {"h3": 7}, {"cap": 3}])
def test_the_choices_and_the_counts_together_spend_epsilon(changes):
    parameters, town = CountsParameters(epsilon=2, **WIDE | changes), traces(commuters(200))
    frames = thresholding.frames_for(parameters, build_domain(parameters, None))
    budget = thresholding.budget_for(parameters, frames)
    thresholding.measure([visits_in([town], frame) for frame in frames], parameters.cap, budget)
    assert 2 - 1e-6 < budget.spent <= 2


def test_noise_grows_with_the_sensitivity_and_a_choice_is_noisy():
    noise = Budget(2, {"all": 0.5}).noisy("all", np.zeros(20_000), sensitivity=6)
    assert np.abs(noise).mean() == pytest.approx(6 * UNITS, rel=0.05)
    choices = [Budget(1, {"one": 1}).noisy_max("one", np.array([0, UNITS])) for _ in range(1000)]
    assert choices.count(0) / 1000 == pytest.approx(np.exp(-1) / 2, abs=0.06)  # as permute-and-flip has it


def test_only_what_people_did_is_published_with_the_guarantee(run, monkeypatch):
    monkeypatch.setattr(thresholding, "FALSE_ROW_RISK", 1e-7)  # or this would fail by chance, now and then
    regular = [("regular", 30 * step, FRAME.zone_ids[1 + step % 2]) for step in range(200)]
    made = exported(run, traces(commuters(600) + regular), epsilon=2, **BOUNDS)
    assert list(made.zones) == ["zone", "people", "people_low", "people_high", "margin", "longitude", "latitude"]
    assert set(made.zones["zone"]) == {HOME, WORK, BAR}
    assert set(zip(made.flows["origin"], made.flows["destination"], strict=True)) == {(HOME, WORK), (WORK, BAR)}
    for table in (made.zones, made.flows):
        assert table["people"].is_monotonic_decreasing
        assert (table["people"] - 600).abs().max() < 200
    assert made.metrics["margin"] == made.zones["margin"].max()
    assert describe_epsilon(2) in made.notice


@pytest.mark.parametrize("epsilon", [1, 100])
def test_few_files_have_a_row_of_under_three_people_however_many_cells_there_are(epsilon):
    pairs = np.repeat(np.eye(400, dtype=int), 2, axis=0)
    assert sum(len(measured(pairs, epsilon)) > 0 for _ in range(40)) <= 5


@pytest.mark.parametrize("cap", [None, 1, 10])
def test_intervals_hold_the_true_people_where_the_busiest_are_capped(cap):
    random = np.random.default_rng(0)
    reach = np.where(np.arange(3000) < 500, 0.8, 0.03)  # a few go nearly everywhere
    zones = (random.random((3000, 30)) < reach[:, None]).astype(int)
    rows = pd.concat(measured(zones, 3, cap) for _ in range(40))
    truth = zones.sum(axis=0)[rows.index]
    assert len(rows) > 1000
    assert ((rows["people_low"] <= truth) & (truth <= rows["people_high"])).mean() > 0.9
    assert (np.abs(rows["people"] - truth) <= rows["margin"]).mean() > 0.9


def test_rows_that_only_just_pass_are_counted_without_the_noise_that_lifted_them():
    zones = np.repeat(np.eye(40, dtype=int), 50, axis=0)
    draws = [drawn(zones, cap=1)[0] for _ in range(60)]
    assert np.concatenate([each["zones votes"] for each in draws]).mean() / UNITS > 55
    assert np.concatenate([each["zones people"][:-1] for each in draws]).mean() / UNITS == pytest.approx(50, abs=3)


@pytest.mark.parametrize(("people", "resolution"), [(5, 6), (150, 8)])
def test_cells_are_as_fine_as_the_people_allow(run, people, resolution):
    """Between any two of four districts, people take any of 25 routes."""
    centre = h3.latlng_to_cell(48.1, 16.15, 6)
    districts = [centre, *sorted(h3.grid_ring(centre, 1))[:3]]
    inner = {each: sorted(h3.cell_to_children(each, 7))[:5] for each in districts}
    ends = {each: [h3.cell_to_latlng(cell)[::-1] for cell in cells] for each, cells in inner.items()}
    routes = [(a, b) for here, there in permutations(districts, 2) for a in ends[here] for b in ends[there]]
    if resolution == 8:  # each street of the first few is then a flow of its own
        routes = [((x + dx, y), b) for (x, y), b in routes[:25] for dx in (0, 0.012)]
    trips = list(enumerate(routes * people))
    rows = [(f"p{number}", 60 + step, place) for number, route in trips for step, place in enumerate(route)]
    made = exported(run, traces(rows), **WIDE)
    assert made.metrics["h3"] == resolution
    assert set(made.flows["origin"].map(h3.get_resolution)) == {resolution}
    assert made.metrics["flows"] >= 10
    assert {*made.flows["origin"], *made.flows["destination"]} <= set(made.zones["zone"])


def test_one_large_flow_is_not_coarsened_away():
    parameters, ends = CountsParameters(**WIDE), [(16.1, 48.1), (16.13, 48.1)]
    town = traces([(f"p{number}", 60 + step, end) for number in range(1500) for step, end in enumerate(ends)])
    frames = thresholding.frames_for(parameters, build_domain(parameters, None))
    budget, flows = thresholding.budget_for(parameters, frames), [visits_in([town], frame)[1] for frame in frames]
    scores = thresholding.resolution_scores(flows, budget) / budget.scales["resolution"]
    assert (flows[0].counts.nnz, flows[-1].counts.nnz) == (1500, 0)
    assert scores[0] > scores[-1] + 8


def test_a_release_of_nobody_has_its_headers_and_says_why(run, monkeypatch):
    monkeypatch.setattr(thresholding, "FALSE_ROW_RISK", 1e-7)
    made = exported(run, traces([("a", 10, (0.0, 0.0))]), **WIDE)
    assert (len(made.zones), len(made.flows), made.report["notes"]) == (0, 0, [NO_FLOWS])
    assert list(made.flows)[:3] == ["origin", "destination", "people"]


def test_chunks_give_the_same_sums_as_the_whole():
    whole = traces(commuters(9))
    chunks = [Traces(part) for _, part in whole.records.groupby(whole.records["person"] < "p4")]
    for ours, theirs in zip(visits_in(chunks, FRAME), visits_in([whole], FRAME), strict=True):
        assert list(ours.capped(1)) == list(theirs.capped(1))


def test_suppression_counts_people_and_hides_what_one_of_them_dominates(run):
    regular = [("regular", 30 * step, FRAME.zone_ids[1 + step % 2]) for step in range(200)]
    made = exported(run, traces(commuters(5) + regular), protection="suppression", min_people=5, **BOUNDS)
    rows = [[HOME, 10, 5], [WORK, 20, 5], [BAR, 10, 5]]
    assert made.zones[["zone", "records", "people"]].to_numpy().tolist() == rows
    assert made.flows.to_numpy().tolist() == [[HOME, WORK, 10, 5], [WORK, BAR, 10, 5]]
    assert SUPPRESSION_WARNING in made.notice

    resident = [("resident", 30 * step, HOME) for step in range(11)]
    made = exported(run, traces(commuters(5) + resident), protection="suppression", min_people=5, **BOUNDS)
    assert list(made.zones["zone"]) == [WORK, BAR]


def test_a_preview_reads_no_data_and_names_the_threshold_that_the_job_applies(run):
    def previewed(entry, parameters):
        return run(entry, parameters, dataset=Path("/nowhere")).report

    [zoning] = previewed(preview_counts, CountsParameters(**BOUNDS))["zonings"]
    assert zoning["zone_people"] == round(exported(run, traces(commuters(3)), **BOUNDS).metrics["zones_threshold"])
    assert [row["h3"] for row in previewed(preview_counts, CountsParameters(**WIDE))["zonings"]] == [8, 7, 6, 5]
    low, high = (previewed(preview_generator, TrainGeneratorParameters(epsilon=each, **WIDE)) for each in (1, 4))
    assert low["zonings"][0]["flow_people"] == 4 * high["zonings"][0]["flow_people"]
    assert high["guarantee"] == describe_epsilon(4)
    assert "--first-day" in previewed(preview_generator, TrainGeneratorParameters())["problem"]
    assert previewed(preview_generator, TrainGeneratorParameters(method="epr"))["guarantee"] == CLASSICAL_WARNING
