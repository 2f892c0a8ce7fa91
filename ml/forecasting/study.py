"""Settles the zones and the slots of a training, and counts its people. The preview shares all of this."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ml.contract import InputError
from ml.forecasting.clock import Clock
from ml.forecasting.cohort import Census
from ml.forecasting.description import Description
from ml.forecasting.parameters import DEFAULT_H3, TrainPmtParameters
from ml.forecasting.residents import population_of
from ml.forecasting.sightings import Sightings
from ml.forecasting.splitting import Split, make_split
from ml.sources import Source, chunks_of
from ml.traces.profiling.profile import SLOT_MINUTES
from ml.traces.zones import Cells, Polygons, Zones
from ml.traces.zones.parameters import require_one_zoning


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


def make_study(settings: TrainPmtParameters, dataset: Source, zones: Path | None, model: Path | None) -> Study:
    require_one_zoning(zones is not None, settings.h3)
    chosen = Zones.read(zones) if zones else settings.h3 and Cells(settings.h3)
    base = Description.load(model) if model else None
    if base:
        _require_fit(base, settings, chosen or None)
    places = chosen or (base.zones if base else Cells(DEFAULT_H3))
    clock = base.clock if base else Clock(settings.slot_minutes or SLOT_MINUTES)
    population = population_of(places, settings.population)
    return Study(places, Census(Sightings.read(chunks_of(dataset), places, clock), settings), base, population)


def _require_fit(base: Description, settings: TrainPmtParameters, zones: Zones | None) -> None:
    """A setting that is left at its default follows the saved model."""
    shape = base.shape
    saved = {"method": shape.method, "variant": shape.variant, "size": shape.size, "slot_minutes": base.clock.minutes}
    for name, value in saved.items():
        field = TrainPmtParameters.model_fields[name]
        if getattr(settings, name) not in (field.default, value):
            raise InputError(f"Fine-tuning keeps the saved model's “{field.title}”, which is {value}.")
    if zones is None or zones == base.zones:
        return
    if isinstance(zones, Polygons) and isinstance(base.zones, Polygons):
        ids = base.zone_ids
        if ids.isin(zones.ids).all() and zones.shapes(ids).geom_equals(base.zones.shapes(ids)).all():
            return
    raise InputError("The saved model was trained on other zones. Leave the zone set and the H3 resolution empty.")
