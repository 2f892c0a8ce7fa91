"""Who lives in the city: homes, jobs, tempers and tastes. Every array has one row a person."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ml.simulation.town import CATEGORIES, Town

FAVOURITES = 4  # venues in each category
CONSIDERED = 12  # venues weighed against each other in one choice
REACH_KM = 2.5  # a venue this much further away is e times less likely
COMMUTE_KM = 8.0


@dataclass(frozen=True)
class Residents:
    home: np.ndarray  # (people, 2), on the plan
    neighbourhood: np.ndarray
    income: np.ndarray
    age: np.ndarray
    employed: np.ndarray
    lateness: np.ndarray  # hours after the city's usual time for everything
    energy: np.ndarray  # multiplies the odds of every outing
    curiosity: np.ndarray  # the chance of trying a venue that is no favourite
    sharing: np.ndarray  # the chance of checking in on a visit
    fixes_per_hour: np.ndarray
    favourites: dict[str, np.ndarray]  # (people, FAVOURITES) venue numbers, dearest first; Office's first is the job

    def __len__(self) -> int:
        return len(self.home)


def settle_residents(town: Town, count: int, rng: np.random.Generator) -> Residents:
    dwellings = town.dwellings.iloc[rng.integers(len(town.dwellings), size=count)]
    home = dwellings[["x", "y"]].to_numpy() + rng.normal(0, 0.015, (count, 2))
    census = town.neighbourhoods.iloc[dwellings["neighbourhood"]]
    income = census["median_income"].to_numpy() * rng.lognormal(0, 0.3, count)
    age = np.clip(census["median_age"].to_numpy() + rng.normal(0, 9, count), 18, 85)
    # Evenly spaced quantiles, so that even a small city has its hermits and its enthusiasts, whatever the seed.
    keenness = ndtri((rng.permutation(count) + 0.5) / count)
    return Residents(
        home=home,
        neighbourhood=dwellings["neighbourhood"].to_numpy(),
        income=income,
        age=age,
        employed=(rng.random(count) < 0.85) & (age < 67),
        lateness=rng.normal(0, 0.7, count) + (38 - age) / 40,
        energy=np.exp(0.9 * keenness),
        curiosity=rng.beta(2, 10, count),
        sharing=1 / (1 + np.exp(-1.2 - 1.3 * keenness)),
        fixes_per_hour=rng.lognormal(0.3, 0.6, count),
        favourites={
            category: np.column_stack([choose_venues(town, category, home, income, rng) for _ in range(FAVOURITES)])
            for category in CATEGORIES
        },
    )


def choose_venues(
    town: Town, category: str, near: np.ndarray, income: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """One venue for each person, by a gravity law: popular, close by, and in a part of town that suits their purse."""
    venues = town.by_category[category]
    considered = rng.choice(len(venues.numbers), (len(near), CONSIDERED), p=venues.shares)
    distance = np.linalg.norm(venues.positions[considered] - near[:, None], axis=2)
    mismatch = np.abs(np.log(venues.incomes[considered] / income[:, None]))
    utility = -distance / (COMMUTE_KM if category == "Office" else REACH_KM) - 2 * mismatch
    best = (utility + rng.gumbel(size=utility.shape)).argmax(axis=1)
    return venues.numbers[considered[np.arange(len(near)), best]]
