"""Settles the zones and the slots of a training, and counts its people. The preview shares all of this."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ml.contract import InputError
from ml.forecasting.cohort import Census
from ml.forecasting.description import Description, model_metadata
from ml.forecasting.parameters import DEFAULT_H3, OTHER_ZONES, TrainPmtParameters
from ml.forecasting.residents import population_of
from ml.forecasting.splitting import Split, make_split
from ml.metadata import blank_metadata
from ml.progress import ProgressCallback, silent
from ml.traces.clock import Clock
from ml.traces.profile import SLOT_MINUTES
from ml.traces.records import Source, read_chunks
from ml.traces.slots import Sightings
from ml.traces.zones import Cells, Polygons, Zones


@dataclass(frozen=True)
class Study:
    zones: Zones
    census: Census
    base: Description | None  # the saved model that is being fine-tuned
    population: pd.Series | None  # by zone

    @property
    def already_learnt(self) -> pd.Index:
        return self.base.learnt_from if self.base else pd.Index([], dtype=str)

    def split(self) -> Split:
        return make_split(self.census.passing_sightings(), self.census.settings, self.already_learnt)


def make_study(
    settings: TrainPmtParameters,
    dataset: Source,
    zones: Path | None,
    model: Path | None,
    progress: ProgressCallback = silent,
) -> Study:
    settings.check(blank_metadata(dataset=dataset, zones=zones) | ({"model": model_metadata(model)} if model else {}))
    chosen = Zones.read(zones) if zones else settings.h3 and Cells(settings.h3)
    base = Description.load(model) if model else None
    if base and isinstance(chosen, Polygons) and not _holds_zones_of(base, chosen):
        raise InputError(OTHER_ZONES, "zones")
    places = chosen or (base.zones if base else Cells(DEFAULT_H3))
    clock = base.clock if base else Clock(settings.slot_minutes or SLOT_MINUTES)
    population = population_of(places, settings.population)
    sightings = Sightings.read(read_chunks(dataset, progress=progress), places, clock)
    return Study(places, Census(sightings, settings), base, population)


def _holds_zones_of(base: Description, zones: Polygons) -> bool:
    ids = base.zone_ids
    return bool(ids.isin(zones.ids).all() and zones.shapes(ids).geom_equals(base.zones.shapes(ids)).all())
