"""The preview beside the form: how many people pass the filter, and what would let more through."""

from pathlib import Path
from typing import Any

import numpy as np

from ml.contract import InputError, Metrics, Reporter
from ml.forecasting.dataset import CutoffError, prepare_dataset
from ml.forecasting.parameters import TrainPmtParameters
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
    prepared = prepare_dataset(parameters, dataset, zones, model)
    people_filter, visits = prepared.filter, prepared.sequences.zone_visits()
    report: dict[str, Any] = {
        "people": len(people_filter.table),
        "passing": len(people_filter.passing),
        "funnel": people_filter.funnel(),
        "alternatives": people_filter.alternatives(),
        "occupancy": np.histogram(people_filter.long_enough["occupancy"], OCCUPANCY_BINS, (0, 1))[0].tolist(),
        "min_occupancy": parameters.min_occupancy,
        "slot_minutes": people_filter.clock.minutes,
        "h3": prepared.zones.resolution if isinstance(prepared.zones, Cells) else None,
        "zones": int((visits > 0).sum()),
        "slots": int(visits.sum()),
    }
    if problem := people_filter.problem():
        report["problem"], report["asks"] = problem
    else:
        try:
            split = prepared.split()
            report["parts"], report["cutoff"] = split.sizes(), split.cutoff_text
        except InputError as error:
            settings = ["test_days", "fold"] if isinstance(error, CutoffError) else ["folds", "fold"]
            report["problem"], report["asks"] = str(error), settings
    write_report(out, report)
    return {"people": report["passing"]}
