"""Small inputs that many tests share."""

from functools import cache

from ml.simulation.city import simulate
from ml.simulation.parameters import CityParameters

SMALL_CITY = {"people": 3, "days": 2}
SLOW_CITY = {"people": 150, "days": 42}  # seconds of work, so a test can catch its process
HOSTILE_NAME = '</script><img src=x onerror="throw 1">'


@cache
def city():
    return simulate(CityParameters(people=12, days=35, seed=1))


def checkins_csv(rename=lambda person: person, days=35):
    """The check-ins of 12 people, over their first days."""
    records = city().checkins.records
    records = records[(records["instant"] - records["instant"].min()).dt.days < days]
    columns = {
        "person": "user_id",
        "instant": "timestamp",
        "latitude": "latitude",
        "longitude": "longitude",
        "venue": "venue_id",
    }
    return (
        records.assign(person=records["person"].map(rename))[list(columns)].rename(columns=columns).to_csv(index=False)
    )
