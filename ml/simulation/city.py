"""A simulated city, as the data sets and the zone set that an analyst might be given of a real one."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

from ml.contract import Metrics, Reporter
from ml.outputs import write_rows
from ml.progress import Progress, ProgressCallback, silent, tracked
from ml.simulation.layout import TIMEZONE, CityLayout, sample_layout, to_degrees
from ml.simulation.parameters import CityParameters
from ml.simulation.people import Residents, sample_residents, simulate_trips
from ml.simulation.sensors import make_ids, sample_checkins, sample_fixes
from ml.traces.records import Traces, write_chunks
from ml.traces.zones import Polygons

ANONYMOUS_DAYS = 7
ANSWERS_FILE = "answers.csv"


@dataclass(frozen=True)
class City:
    checkins: Traces
    phone_chunks: Callable[[], Iterator[Traces]]  # made when asked for, since they are most of the records
    anonymous: Traces  # the following week's check-ins, one trajectory for each person and day
    neighbourhoods: gpd.GeoDataFrame
    # The ground truth, which no real data set comes with:
    people: pd.DataFrame  # person, zone, home_longitude, home_latitude, income, age, employed
    answers: pd.DataFrame  # trajectory, person: who left each anonymous trajectory

    @cached_property
    def phones(self) -> Traces:
        return Traces(pd.concat(chunk.records for chunk in self.phone_chunks()), TIMEZONE, "simulated")


def simulate(parameters: CityParameters, progress: ProgressCallback = silent) -> City:
    rng = np.random.default_rng(parameters.seed)
    layout = sample_layout(1200 + parameters.people // 2, rng)
    residents = sample_residents(layout, parameters.people, rng)
    trips = simulate_trips(layout, residents, parameters.days + ANONYMOUS_DAYS, rng, progress)
    checkins = sample_checkins(layout, residents, trips, rng)
    ids = make_ids("p", parameters.people)
    checkins["person"] = ids.take(checkins["person"])

    def phone_chunks() -> Iterator[Traces]:
        for fixes in sample_fixes(residents, trips, parameters.days, deepcopy(rng)):  # the same fixes at every call
            yield Traces(fixes.assign(person=ids.take(fixes["person"])), TIMEZONE, "simulated")

    later = checkins["day"] >= parameters.days
    anonymous = _cut_into_days(checkins[later], rng.spawn(1)[0])
    return City(
        checkins=Traces(checkins[~later], TIMEZONE, "simulated"),
        phone_chunks=phone_chunks,
        anonymous=Traces(anonymous.drop(columns="person"), TIMEZONE, "simulated"),
        neighbourhoods=layout.neighbourhoods,
        people=_people_table(ids, layout, residents),
        answers=anonymous[["trajectory", "person"]].drop_duplicates(ignore_index=True),
    )


def simulate_city(parameters: CityParameters, out: Path, reporter: Reporter) -> Metrics:
    progress = Progress(reporter)
    city = simulate(parameters, progress.part(0, 0.1, "Simulating the city"))
    tracking = progress.part(0.1, 0.8, "Tracking the phones")
    phones = tracked(city.phone_chunks(), parameters.people, tracking, lambda chunk: chunk.records["person"].nunique())
    fixes = write_chunks(out / "phones", phones, TIMEZONE, "simulated")
    progress.part(0.8, 1, "Writing the check-ins")
    city.checkins.write(out / "checkins")
    city.anonymous.write(out / "anonymous")
    Polygons(city.neighbourhoods, "simulated").write(out / "neighbourhoods")
    write_rows(out / ANSWERS_FILE, list(city.answers), city.answers.itertuples(index=False))
    return {
        "people": parameters.people,
        "checkins": len(city.checkins.records),
        "fixes": fixes,
        "anonymous_trajectories": len(city.answers),
        "zones": len(city.neighbourhoods),
    }


def _cut_into_days(checkins: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Number each person's days at random and sort by that, so that neither ids nor row order give anyone away."""
    days = checkins.groupby(["person", "day"])
    trajectories = make_ids("t", days.ngroups).take(rng.permutation(days.ngroups)[days.ngroup()])
    return checkins.assign(trajectory=trajectories).sort_values(["trajectory", "instant"])


def _people_table(ids: pd.Index, layout: CityLayout, residents: Residents) -> pd.DataFrame:
    longitude, latitude = to_degrees(residents.home).T
    return pd.DataFrame(
        {
            "person": ids,
            "zone": layout.neighbourhoods["zone"].array.take(residents.neighbourhood),
            "home_longitude": longitude,
            "home_latitude": latitude,
            "income": residents.income.round(-2),
            "age": residents.age.astype(int),
            "employed": residents.employed,
        }
    )
