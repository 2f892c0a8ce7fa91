"""Fits the private generator. Its metrics and its report, like its model, follow from the noisy tables alone."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ml.contract import Metrics, Reporter
from ml.outputs import MODEL_FOLDER, write_report
from ml.progress import Progress
from ml.synthesis.parameters import PRIVATE_LABEL, TrainGeneratorParameters
from ml.synthesis.private.data import build_domain
from ml.synthesis.private.noise import Budget, Noisy, drawn_once
from ml.synthesis.private.release import SHARES, Release, measure
from ml.synthesis.private.tallies import UNITS, tally
from ml.traces.records import Source, read_chunks

CLEAR_SCALES = 5  # noise alone passes this in one cell of 300
FEW_ZONES = 5
MOSTLY_NOISE = (
    "Hardly any zone stands clear of the noise. More people, larger zones or a higher epsilon would give a better copy."
)


def train_private(
    settings: TrainGeneratorParameters, out: Path, reporter: Reporter, dataset: Source, zones: Path | None
) -> Metrics:
    progress = Progress(reporter)
    counting = progress.part(0, 0.4, "Counting")
    frame = replace(build_domain(settings, zones), control_share=settings.control_share, control_seed=settings.seed)
    budget = Budget(settings.spends, SHARES)

    def draw() -> Noisy:
        exact = tally(read_chunks(dataset, progress=counting), frame, settings.cap)
        return measure(exact, frame, budget, progress.part(0.4, 1, "Drawing the noise"))

    tables = drawn_once(draw, reporter)
    assert frame.timezone
    release = Release(frame, frame.timezone, settings.spends, settings.cap, budget.scales, tables)
    release.save(out / MODEL_FOLDER)

    rows = {
        name: {
            "epsilon": share * settings.spends,
            "cells": tables[name].size,
            "noise": budget.scales[name] / UNITS * (1 if name == "people" else settings.cap),
            "clear": int((tables[name] > CLEAR_SCALES * budget.scales[name]).sum()),
            "by_chance": tables[name].size * np.exp(-CLEAR_SCALES) / 2,
        }
        for name, share in SHARES.items()
    }
    is_faint = tables["clear"][0] < min(FEW_ZONES, len(frame.zone_ids))
    report = {
        "label": PRIVATE_LABEL,
        "timezone": frame.timezone,
        "tables": rows,
        "notes": [MOSTLY_NOISE] * bool(is_faint),
    }
    write_report(out, report)
    zone_counts = {"zones": len(frame.zone_ids), "clear_zones": int(tables["clear"][0])}
    return {"epsilon": settings.spends, "people": round(release.people.sum()), **zone_counts}
