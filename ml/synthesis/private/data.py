"""Builds the public domain of a release from its settings."""

from dataclasses import replace
from pathlib import Path

import h3
import pandas as pd

from ml.metadata import blank_metadata
from ml.synthesis.private.parameters import DomainSettings, cells_in, check_bounds, require_few_zones
from ml.traces.release_domain import ReleaseDomain
from ml.traces.timezones import TimezoneFinder
from ml.traces.zones import Cells, Polygons, Zones

MAX_TIMEZONE_LOOKUPS = 500


def build_domain(settings: DomainSettings, zone_set: Path | None) -> ReleaseDomain:
    check_bounds(settings, blank_metadata(zones=zone_set))
    assert settings.first_day and settings.last_day
    zones: Zones
    if zone_set is None:
        resolution, cells = cells_in(settings)
        zones, zone_ids = Cells(resolution), pd.Index(cells)
    else:
        stored = Zones.read(zone_set)
        # The zones are saved with the model, so their attributes, which could hold anything, are dropped.
        zones, zone_ids = Polygons(stored.table[["zone", stored.table.geometry.name]], stored.origin), stored.ids
    require_few_zones(len(zone_ids))
    timezone = settings.timezone or _majority_timezone(zones, zone_ids)
    return ReleaseDomain(zones, zone_ids, settings.first_day, settings.last_day, timezone)


def coarsen_domain(domain: ReleaseDomain, resolution: int) -> ReleaseDomain:
    """Replace the domain's H3 cells by their parents."""
    parents = {h3.cell_to_parent(cell, resolution) for cell in domain.zone_ids}
    return replace(domain, zones=Cells(resolution), zone_ids=pd.Index(sorted(parents)))


def _majority_timezone(zones: Zones, zone_ids: pd.Index) -> str:
    """The time zones of the open sea, named Etc/GMT, count only if no zone lies on land."""
    centres = zones.centres(zone_ids[:: len(zone_ids) // MAX_TIMEZONE_LOOKUPS + 1])
    names = pd.Series(TimezoneFinder().timezones_at(*centres[["longitude", "latitude"]].to_numpy().T), dtype="str")
    on_land = names[~names.str.startswith("Etc/")]
    return str((on_land if len(on_land) else names).mode().iloc[0])
