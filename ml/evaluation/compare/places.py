"""Gives every record of every side a zone and a place, by one numbering."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ml.contract import InputError
from ml.evaluation.compare.sides import Sides
from ml.evaluation.parameters import DEFAULT_H3, CompareParameters
from ml.traces.venues import Venues
from ml.traces.zones import Cells, Zones

OUTSIDE = ""  # of every zone; it counts as one more, so that records which leave the area are noticed


@dataclass(frozen=True, eq=False)
class Places:
    zones: Zones
    zone_ids: pd.Index
    names: pd.Index  # of the places: the zones, and then the venues
    are_venues: bool
    is_chosen: bool  # whether the analyst or the model picked the zones


def locate(sides: Sides, settings: CompareParameters, zone_set: Path | None) -> tuple[Sides, Places]:
    own = sides.provenance.zones if sides.provenance else None
    chosen = Zones.read(zone_set) if zone_set else Cells(settings.h3) if settings.h3 else own
    zones = chosen or Cells(DEFAULT_H3)
    parts = {name: part for name in ("real", "synthetic", "trained") if (part := getattr(sides, name))}
    records = pd.concat([part.records[["longitude", "latitude", "venue"]] for part in parts.values()])
    found = zones.locate(records["longitude"], records["latitude"]).add_categories(OUTSIDE).fillna(OUTSIDE)
    zone, zone_ids = pd.factorize(np.asarray(found), sort=True)
    if (found[: len(sides.real.records)] == OUTSIDE).all():
        raise InputError("No real record lies in these zones. Choose a zone set of this area, or none.")

    are_venues, notes = _use_venues(sides) if settings.venues else (False, [])
    if outside := int((found == OUTSIDE).sum()):
        notes.append(f"{outside:,} of the {len(zone):,} records lie outside every zone, and count as one more zone.")
    venue, venue_ids = pd.factorize(records["venue"].where(are_venues & (records["venue"] != "")))
    place = np.where(venue < 0, zone, len(zone_ids) + venue)
    edges = np.cumsum([len(part.records) for part in parts.values()])[:-1]
    located = {
        name: replace(part, records=part.records.assign(zone=in_zone, place=at_place))
        for (name, part), in_zone, at_place in zip(
            parts.items(), np.split(zone, edges), np.split(place, edges), strict=True
        )
    }
    places = Places(zones, pd.Index(zone_ids), pd.Index([*zone_ids, *venue_ids]), are_venues, bool(chosen))
    return replace(sides, **located, notes=sides.notes + notes), places


def _use_venues(sides: Sides) -> tuple[bool, list[str]]:
    if any((side.records["venue"] != "").mean() <= 0.5 for side in (sides.real, sides.synthetic)):
        return False, []
    named = replace(sides.real, records=sides.real.records[sides.real.records["venue"] != ""])
    venues = Venues.from_trajectories(named)
    if (venues.encode(sides.synthetic) < 0).all():
        return False, ["The two data sets share no venue id, so places are zones."]
    if not venues.has_same_ids(sides.synthetic):
        return False, ["The same venue ids lie at other points in the two data sets, so places are zones."]
    return True, []
