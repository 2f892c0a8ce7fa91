"""The time left, from reports at made-up times."""

import pytest

from apps.jobs.eta import EtaEstimator


def paced(share_at, seconds, every=1):
    pace = EtaEstimator()
    for second in range(0, seconds + 1, every):
        pace.report(share_at(second), second)
    return pace


def test_an_even_pace_gives_the_time_left():
    assert paced(lambda second: second / 100, 30).seconds_left(30) == pytest.approx(70, rel=0.05)
    assert paced(lambda second: second / 10**6, 10**5, 10).seconds_left(10**5) == pytest.approx(9e5, rel=0.05)


def test_the_leap_to_a_checkpoint_does_not_count():
    assert paced(lambda second: second and 0.5 + second / 200, 30).seconds_left(30) == pytest.approx(70, rel=0.05)


def test_in_a_stall_it_never_falls_and_soon_is_unknown():
    pace = paced(lambda second: second / 100, 30)
    estimates = [pace.seconds_left(second) for second in range(30, 40)]
    shown = list(filter(None, estimates))
    assert len(shown) > 2
    assert shown == sorted(shown)
    assert estimates[6:] == [None] * 4


@pytest.mark.parametrize(
    "share_at",
    [lambda second: 0.15 * (second >= 28), lambda second: min(second, 20) / 25 + second / 1000, lambda second: 0],
    ids=["one leap", "slowed down", "no progress"],
)
def test_an_uneven_pace_gives_none(share_at):
    assert paced(share_at, 30).seconds_left(30) is None


def test_none_is_given_at_the_start_or_the_end():
    assert EtaEstimator().seconds_left(100) is None
    assert paced(lambda second: second / 100, 3).seconds_left(3) is None
    assert paced(lambda second: second / 30, 30).seconds_left(30) is None
