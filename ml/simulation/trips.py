"""What people really do, before any sensor sees it. Each step of a day is taken for everybody at once."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ml.progress import ProgressCallback, tracked
from ml.simulation.ground import midnights
from ml.simulation.residents import FAVOURITES, Residents, choose_venues
from ml.simulation.town import Town

HOME = -1  # in place of a venue number
IDLE_HOURS = 1.5  # with longer than this to wait, people go home in between


class Outing(NamedTuple):
    category: str
    hour: float  # the usual time of setting out
    hours: float  # the usual length of the stay
    chance: float  # for a person of middling energy


WORKDAY = [
    Outing("Gym", 6.3, 0.8, 0.06),
    Outing("Café", 7.6, 0.3, 0.45),
    Outing("Office", 8.2, 3.5, 1.0),
    Outing("Restaurant", 12.2, 0.7, 0.5),
    Outing("Office", 13.0, 4.0, 1.0),
    Outing("Gym", 17.3, 1.0, 0.14),
    Outing("Shop", 17.7, 0.5, 0.3),
    Outing("Restaurant", 19.0, 1.2, 0.2),
    Outing("Theatre", 20.0, 1.8, 0.05),
    Outing("Bar", 21.0, 1.4, 0.14),
]
FREE_DAY = [
    Outing("Gym", 9.0, 1.1, 0.12),
    Outing("Café", 10.0, 0.7, 0.4),
    Outing("Shop", 11.2, 0.8, 0.45),
    Outing("Restaurant", 12.8, 1.1, 0.35),
    Outing("Park", 14.3, 1.4, 0.4),
    Outing("Shop", 16.0, 0.7, 0.3),
    Outing("Restaurant", 18.8, 1.4, 0.35),
    Outing("Theatre", 20.2, 1.8, 0.14),
    Outing("Bar", 21.5, 1.8, 0.28),
]


def live(
    town: Town, residents: Residents, days: int, rng: np.random.Generator, progress: ProgressCallback
) -> pd.DataFrame:
    """Every trip, by person and time: person, day, depart and arrive (hours), venue, and the x and y it leads to."""
    diary = _Diary(town, residents)
    workday_chances, free_day_chances = (_chances(routine, residents, rng) for routine in (WORKDAY, FREE_DAY))
    for day, midnight in enumerate(tracked(midnights(days), days, progress)):
        works = residents.employed & (rng.random(len(residents)) < (0.93 if day % 7 < 5 else 0.06))
        for routine, chances, follows in [(WORKDAY, workday_chances, works), (FREE_DAY, free_day_chances, ~works)]:
            for outing, chance in zip(routine, chances, strict=True):
                who = np.flatnonzero(follows & (rng.random(len(residents)) < chance))
                start = midnight + outing.hour + residents.lateness[who] + rng.normal(0, 0.3, len(who))
                diary.go_home(day, who[start - diary.free_at[who] > IDLE_HOURS])
                venue = _destinations(town, residents, outing.category, who, diary.position[who], rng)
                diary.go(day, who, venue, start)
                diary.free_at[who] += outing.hours * rng.lognormal(0, 0.2, len(who))
        diary.go_home(day, np.arange(len(residents)))
    return diary.trips()


def _chances(routine: list[Outing], residents: Residents, rng: np.random.Generator) -> list[np.ndarray]:
    """Each person's habits: their own lasting chance of each outing. The rich dine out, and the young stay up."""
    leanings = {"Restaurant": residents.income / 62_000, "Bar": (35 / residents.age) ** 2}
    chances = []
    for outing in routine:
        taste = residents.energy * leanings.get(outing.category, 1) * rng.lognormal(0, 0.8, len(residents))
        chances.append(outing.chance * taste / (outing.chance * taste + 1 - outing.chance))
    return chances


def _destinations(
    town: Town, residents: Residents, category: str, who: np.ndarray, position: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """People return to their favourites by Zipf's law, or explore near where they are (Song et al., 2010)."""
    favourites = residents.favourites[category]
    if category == "Office":
        return favourites[who, 0]
    weights = 1 / np.arange(1, FAVOURITES + 1) ** 1.5
    venue = favourites[who, rng.choice(FAVOURITES, len(who), p=weights / weights.sum())]
    explores = rng.random(len(who)) < residents.curiosity[who]
    venue[explores] = choose_venues(town, category, position[explores], residents.income[who[explores]], rng)
    return venue


class _Diary:
    """Where everybody is, until when, and the trips that took them there."""

    def __init__(self, town: Town, residents: Residents) -> None:
        self.position = residents.home.copy()
        self.free_at = np.zeros(len(residents))
        self._venue = np.full(len(residents), HOME)
        self._homes = residents.home
        self._venue_positions = town.venues[["x", "y"]].to_numpy()
        self._trips: list[tuple[np.ndarray, ...]] = []

    def go(self, day: int, who: np.ndarray, venue: np.ndarray, start: np.ndarray) -> None:
        moves = venue != self._venue[who]
        who, venue, start = who[moves], venue[moves], start[moves]
        target = np.where((venue == HOME)[:, None], self._homes[who], self._venue_positions[venue])
        km = np.abs(target - self.position[who]).sum(axis=1)
        depart = np.maximum(start, self.free_at[who])
        arrive = depart + 0.05 + np.minimum(km / 5, 0.1 + km / 28)  # on foot, or driving where that is quicker
        self._trips.append((who, np.full(len(who), day), depart, arrive, venue, target[:, 0], target[:, 1]))
        self.position[who], self._venue[who], self.free_at[who] = target, venue, arrive + 0.02

    def go_home(self, day: int, who: np.ndarray) -> None:
        self.go(day, who, np.full(len(who), HOME), self.free_at[who])

    def trips(self) -> pd.DataFrame:
        columns = map(np.concatenate, zip(*self._trips, strict=True))
        table = pd.DataFrame(dict(zip(["person", "day", "depart", "arrive", "venue", "x", "y"], columns, strict=True)))
        return table.sort_values("person", kind="stable", ignore_index=True)
