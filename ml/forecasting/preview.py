"""The preview beside the form: how many people pass the filter, and what would let more through."""

from pathlib import Path
from typing import Any

import numpy as np

from ml.contract import InputError, Metrics, Reporter
from ml.forecasting.parameters import TrainPmtParameters
from ml.forecasting.splitting import CutoffError
from ml.forecasting.study import make_study
from ml.outputs import write_report
from ml.traces.records import Source
from ml.traces.zones import Cells

OCCUPANCY_BINS = 20


def preview_training(
    parameters: TrainPmtParameters,
    out: Path,
    reporter: Reporter,
    *,
    dataset: Source,
    zones: Path | None = None,
    model: Path | None = None,
) -> Metrics:
    study = make_study(parameters, dataset, zones, model)
    census, sightings = study.census, study.census.sightings
    codes = sightings.table["code"][sightings.table["person"].isin(census.passing.index)]
    followed = census.people["occupancy"][census.people["days"] >= parameters.min_days]
    report: dict[str, Any] = {
        "people": len(sightings.people),
        "passing": len(census.passing),
        "funnel": census.funnel(),
        "alternatives": census.alternatives(),
        "occupancy": np.histogram(followed, OCCUPANCY_BINS, (0, 1))[0].tolist(),
        "min_occupancy": parameters.min_occupancy,
        "slot_minutes": sightings.clock.minutes,
        "h3": study.zones.resolution if isinstance(study.zones, Cells) else None,
        "zones": int(codes[codes >= 0].nunique()),
        "slots": int((codes >= 0).sum()),
    }
    if problem := census.problem():
        report["problem"], report["asks"] = problem
    else:
        try:
            split = study.split()
            report["parts"] = split.sizes()
            report["cutoff"] = None if split.cutoff is None else sightings.clock.text_of(split.cutoff)
        except InputError as error:
            asks = ["test_days", "fold"] if isinstance(error, CutoffError) else ["folds", "fold"]
            report["problem"], report["asks"] = str(error), asks
    write_report(out, report)
    return {"people": report["passing"]}
