"""The steps that the settings ask for, in order. Each takes and gives the sorted records of whole people."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import date

import geopandas as gpd
import numpy as np
import pandas as pd

from ml.traces.area import parse_area
from ml.traces.geometry import h3_cells
from ml.traces.preparing.parameters import PrepareParameters
from ml.traces.records import Traces
from ml.traces.speed import within_speed
from ml.traces.stays import find_stays, same_owner_as_previous
from ml.traces.zones import Polygons


@dataclass(frozen=True)
class Step:
    name: str
    title: str
    remedy: str  # for when it leaves nothing
    apply: Callable[[Traces], Traces]


def plan_steps(settings: PrepareParameters, zones: Polygons | None, owner: str, *, has_filled: bool) -> Iterator[Step]:
    if has_filled and not settings.include_filled:
        yield Step("observed", "Observed, not filled in", "Choose “Include filled records”.", Traces.observed)
    first, last, accuracy, speed = settings.first_day, settings.last_day, settings.max_accuracy, settings.max_speed
    if first or last:
        days = [f"{word} {day.day} {day:%b %Y}" for word, day in (("from", first), ("to", last)) if day]
        title = f"Local dates {' '.join(days)}"
        yield Step("dates", title, "Choose other dates.", _keep(lambda traces: _on_days(traces, first, last)))
    if accuracy:
        accurate = _keep(lambda traces: ~(traces.records["accuracy"] > np.float32(accuracy)))
        yield Step("accuracy", f"Accurate to {accuracy:g} m", "Allow a worse accuracy.", accurate)
    if speed:
        possible = _keep(lambda traces: within_speed(traces.records, speed))
        yield Step("speed", f"No step over {speed:g} km/h", "Allow a higher speed.", possible)
    # Stays come before the area: with a trip outside cut away, the stays on either side of it would become one.
    if settings.stays:
        yield Step(
            "stays",
            f"Stays of {settings.stay_minutes:g} min or more within {settings.stay_metres:g} m",
            "A stay needs two or more fixes at one spot. Allow shorter stays, a wider radius or a longer silence.",
            lambda traces: _reduce_to_stays(traces, settings),
        )
    if settings.area:
        area = Polygons(gpd.GeoDataFrame({"zone": ["area"]}, geometry=[parse_area(settings.area)]))
        yield Step("area", "Inside the area", "Draw it over the data, or give longitudes first.", _inside(area))
    if zones:
        yield Step("zones", "Inside the zone set", "Choose a zone set that covers the data.", _inside(zones))
    if settings.min_records > 1:
        title = f"At least {settings.min_records:,} {'stays' if settings.stays else 'records'} a {owner}"
        enough = _keep(lambda traces: _records_of_owner(traces.records) >= settings.min_records)
        yield Step("min_records", title, "Ask for fewer.", enough)


def _keep(which: Callable[[Traces], np.ndarray | pd.Series]) -> Callable[[Traces], Traces]:
    return lambda traces: replace(traces, records=traces.records[which(traces)])


def _inside(zones: Polygons) -> Callable[[Traces], Traces]:
    return _keep(lambda traces: zones.locate(traces.records["longitude"], traces.records["latitude"]).notna())


def _on_days(traces: Traces, first: date | None, last: date | None) -> np.ndarray:
    days = traces.local_times().to_numpy().astype("datetime64[D]")
    return (days >= np.datetime64(first or date.min)) & (days <= np.datetime64(last or date.max))


def _records_of_owner(records: pd.DataFrame) -> np.ndarray:
    owners = np.cumsum(~same_owner_as_previous(records))
    return np.bincount(owners)[owners]


def _reduce_to_stays(traces: Traces, settings: PrepareParameters) -> Traces:
    """A stay is a record of its arrival, at its mean point.

    Its venue is the H3 cell there. Clusters would be fitted to a later test part too, and would differ between two
    data sets, so that a model trained on one could not link the other. A stay that rests on any filled record is
    marked as filled, with the lowest of their probabilities.
    """
    records = traces.records
    split = pd.factorize(records["split"])[0]
    stretches = np.cumsum(~same_owner_as_previous(records) | (np.diff(split, prepend=-1) != 0))
    stays = find_stays(
        records.assign(person=stretches),
        metres=settings.stay_metres,
        minutes=settings.stay_minutes,
        gap_hours=settings.stay_gap_hours,
    )
    arrivals = records.loc[stays["first"], ["person", "instant", "trajectory", "split", "utc_offset"]]
    places = stays[["longitude", "latitude"]].assign(venue=h3_cells(stays, settings.place_resolution))
    places["probability"] = _lowest(records["probability"].to_numpy(), stays["first"], stays["fixes"])
    return replace(traces, records=arrivals.reset_index(drop=True).join(places))


def _lowest(values: np.ndarray, starts: pd.Series, lengths: pd.Series) -> np.ndarray:
    """Of each run of values, passing over NaN."""
    edges = np.column_stack([starts, starts + lengths]).ravel().astype(int)
    return np.fmin.reduceat(np.append(values, np.float32("nan")), edges)[::2]
