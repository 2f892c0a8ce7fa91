import pandas as pd
import pytest

from ml.contract import InputError
from ml.linking.parameters import METHOD_LABELS, TrainLinkerParameters
from ml.linking.splits import is_chronological, split_dataset
from tests.ml.linking.datasets import daily_rows, make_traces


def split_with(dataset, **settings):
    return split_dataset(dataset, TrainLinkerParameters(**settings))


def test_the_chronological_split_tests_on_each_persons_latest():
    table = split_with(make_traces(daily_rows(a=20, b=40))).trajectories.table.sort_values("started")
    assert table.loc[table["person"] == "a", "part"].tolist() == ["train"] * 9 + ["validation"] + ["test"] * 10
    assert table.loc[table["person"] == "b", "part"].tolist() == ["train"] * 18 + ["validation"] * 2 + ["test"] * 20


def test_the_random_split_follows_its_seed():
    dataset = make_traces(daily_rows(a=20, b=40))
    first, again, other = (
        split_with(dataset, split="random", seed=n).trajectories.table["part"].tolist() for n in (0, 0, 1)
    )
    assert first == again != other
    assert first.count("test") == 30


def test_the_given_split_validates_on_training_data_and_keeps_the_test_part_whole():
    dataset = make_traces(daily_rows(a=12, b=10, stranger=1), split=["test"] * 2 + ["train"] * 20 + ["test"])
    given = split_with(dataset, split="given")
    assert given.people.tolist() == ["a", "b"]
    assert given.trajectories.table["part"].value_counts().to_dict() == {"train": 18, "test": 3, "validation": 2}


def test_the_funnel_accounts_for_everyone():
    funnel = split_with(make_traces(daily_rows(a=30, b=20, c=10, d=9)), max_people=2).funnel
    assert [(step["people"], step["trajectories"]) for step in funnel] == [(4, 69), (3, 60), (2, 50)]
    assert "at least 10 trajectories" in funnel[1]["step"]


def test_by_default_the_strongest_linker_assesses_everyone_with_enough_records():
    everyone = split_with(make_traces(daily_rows(**{f"p{number}": 10 for number in range(310)}, brief=9)))
    assert (TrainLinkerParameters().method, len(everyone.people)) == ("best", 310)


@pytest.mark.parametrize("method", METHOD_LABELS)
def test_by_default_no_method_sees_the_test_part_and_those_that_generate_have_a_control(method):
    kept = split_with(make_traces(daily_rows(**dict.fromkeys("abcdefghij", 10))), method=method).people
    assert len(kept) == (8 if method in ("stulig", "stul", "tulvae") else 10)
    assert not TrainLinkerParameters(method=method).is_transductive


def test_beyond_the_limit_people_are_drawn_at_random_and_the_rest_are_counted(monkeypatch):
    monkeypatch.setattr("ml.linking.splits.MAX_PEOPLE", 20)
    drawn = split_with(make_traces(daily_rows(**{str(days): days for days in range(10, 50)})))
    assert 5 < (drawn.people.astype(int) < 30).sum() < 15
    assert drawn.person_table["why_not_assessed"].value_counts().to_dict() == {"Not among the 20 drawn at random": 20}


def test_a_long_trajectory_is_thinned_evenly():
    rows = daily_rows(a=10, b=10) + [("a", 1000 + minute / 60, str(minute), 0) for minute in range(101)]
    thinned = split_with(make_traces(rows), max_length=5)
    assert thinned.trajectories.records["venue"].tail(5).tolist() == ["0", "25", "50", "75", "100"]
    assert [step["records"] for step in thinned.funnel] == [121, 25]


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (daily_rows(a=30, b=3), {}, "at least 2 people with 10"),
        (daily_rows(a=30, b=30), {"split": "given"}, "needs a split column"),
        ([(None, 0, "home", 0)], {}, "whose records are whose"),
    ],
)
def test_data_that_cannot_be_split_is_refused_with_the_reason(rows, settings, message):
    with pytest.raises(InputError, match=message):
        split_with(make_traces(rows), **settings)


def test_a_given_split_counts_as_chronological_only_if_it_is():
    starts = pd.Series(pd.date_range("2024-01-01", periods=100, tz="UTC"))
    assert is_chronological(starts[60:], starts[:60])
    assert not is_chronological(starts[1::2], starts[::2])
