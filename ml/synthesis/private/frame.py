"""All that a release fixes before it looks at a record: the zones, the period, the clock, and who is held out."""

import hashlib
import json
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Self

import h3
import numpy as np
import pandas as pd

from ml.metadata import blank_metadata
from ml.synthesis.private.parameters import Bounds, cells_in, check_bounds, require_few_zones
from ml.traces.importing.clocks import ZoneFinder
from ml.traces.records import Traces
from ml.traces.zones import Cells, Polygons, Zones

FRAME_FILE = "frame.json"
TIMEZONE_PROBES = 500


@dataclass(frozen=True, eq=False)
class Frame:
    zones: Zones
    ids: pd.Index
    first_day: date
    last_day: date
    timezone: str | None = None  # None in a stored frame that read each data set by its own clock
    control_share: float = 0.0
    seed: int = 0  # of the control alone

    @classmethod
    def of(cls, bounds: Bounds, zone_set: Path | None) -> Self:
        check_bounds(bounds, blank_metadata(zones=zone_set))
        assert bounds.first_day and bounds.last_day
        zones: Zones
        if zone_set is None:
            resolution, cells = cells_in(bounds)
            zones, ids = Cells(resolution), pd.Index(cells)
        else:
            whole = Zones.read(zone_set)
            # A zone set's attributes may be anything, and a model's folder holds the zones.
            zones, ids = Polygons(whole.table[["zone", whole.table.geometry.name]], whole.origin), whole.ids
        require_few_zones(len(ids))
        return cls(zones, ids, bounds.first_day, bounds.last_day, bounds.timezone or _timezone_of(zones, ids))

    @classmethod
    def read(cls, folder: Path) -> Self:
        stored = json.loads((folder / FRAME_FILE).read_text())
        zones = Cells(stored["h3"]) if stored["h3"] else Zones.read(folder)
        first, last = map(date.fromisoformat, stored["period"])
        control = stored["control_share"], stored["seed"]
        return cls(zones, pd.Index(stored["ids"]), first, last, stored.get("timezone"), *control)

    def write(self, folder: Path) -> None:
        stored = {
            "h3": self.resolution,
            "period": [str(self.first_day), str(self.last_day)],
            "timezone": self.timezone,
            "control_share": self.control_share,
            "seed": self.seed,
            "ids": list(self.ids),
        }
        (folder / FRAME_FILE).write_text(json.dumps(stored))
        if isinstance(self.zones, Polygons):
            self.zones.write(folder)

    @property
    def resolution(self) -> int | None:
        return self.zones.resolution if isinstance(self.zones, Cells) else None

    def coarsened(self, resolution: int) -> Self:
        """The larger H3 cells that hold this frame's."""
        parents = {h3.cell_to_parent(cell, resolution) for cell in self.ids}
        return replace(self, zones=Cells(resolution), ids=pd.Index(sorted(parents)))

    @property
    def days(self) -> int:
        return (self.last_day - self.first_day).days + 1

    @cached_property
    def centres(self) -> pd.DataFrame:
        return self.zones.centres(self.ids).reset_index(drop=True)

    def inside(self, dataset: Traces) -> Traces:
        """The observed records of named people in the period, each at the centre of its zone, whose id is its venue."""
        if self.timezone:  # a data set's own time zone, and so which records have an offset, follow from everyone's
            dataset = Traces(dataset.records.drop(columns="utc_offset"), self.timezone, dataset.origin)
        records, days = dataset.records, dataset.local_times().dt.normalize()
        is_wanted = days.between(pd.Timestamp(self.first_day), pd.Timestamp(self.last_day))
        records = records[is_wanted & records["person"].notna() & records["probability"].isna()]
        found = self.zones.locate(records["longitude"], records["latitude"])
        zone = np.append(self.ids.get_indexer(found.categories), -1)[found.codes]
        kept, zone = records.loc[zone >= 0, ["person", "instant", "utc_offset"]], zone[zone >= 0]
        places = self.centres.iloc[zone].assign(venue=self.ids[zone]).set_axis(kept.index)
        return replace(dataset, records=kept.join(places))

    def holds_out(self, people: pd.Series) -> np.ndarray:
        return lots(people, f"control {self.seed}") < self.control_share


def _timezone_of(zones: Zones, ids: pd.Index) -> str:
    """The one that most zones lie in. The open sea has zones named Etc/GMT, which count only where there is no land."""
    centres = zones.centres(ids[:: len(ids) // TIMEZONE_PROBES + 1])
    names = pd.Series(ZoneFinder().zones_at(*centres[["longitude", "latitude"]].to_numpy().T), dtype="str")
    on_land = names[~names.str.startswith("Etc/")]
    return str((on_land if len(on_land) else names).mode().iloc[0])


def lots(people: pd.Series, purpose: str) -> np.ndarray:
    """A number from 0 to 1 that follows from a person's id alone. A shuffle would let one person move the others."""
    codes, ids = pd.factorize(people)
    digests = (hashlib.sha256(f"{purpose} {person}".encode()).digest() for person in ids)
    return np.array([int.from_bytes(digest[:6]) / 2**48 for digest in digests])[codes]
