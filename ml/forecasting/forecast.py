"""The entry point that continues each person's sequence."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ml.contract import InputError, Metrics, Reporter
from ml.devices import best_device, device_name
from ml.forecasting.familiarity import check_familiarity
from ml.forecasting.generating import history_length
from ml.forecasting.model import Model
from ml.forecasting.outlook import Outlook, look_ahead, score_outlooks
from ml.forecasting.parameters import ForecastParameters
from ml.forecasting.scores import head_counts
from ml.forecasting.sequences import Sequences
from ml.forecasting.sightings import Sightings
from ml.outputs import write_download, write_report, write_rows
from ml.progress import Progress
from ml.sources import Source, chunks_of, timezone_of

SMALLEST_COUNT = 0.001  # of people in a zone, that is still written
MOST_ROWS = 20_000_000  # people times slots


def forecast(parameters: ForecastParameters, out: Path, reporter: Reporter, *, model: Path, dataset: Source) -> Metrics:
    progress, device = Progress(reporter), best_device()
    reporter.device(device_name(device))
    progress.part(0, 0.1, "Making sequences")
    trained = Model.load(model, device)
    description, clock = trained.description, trained.description.clock
    sightings = Sightings.read(chunks_of(dataset), description.zones, clock).located()
    if sightings.table.empty:
        raise InputError("None of these people's records lies in the model's zones. Choose a model of this area.")
    steps, length = max(clock.slots_in(parameters.hours), 1), history_length(description.shape)
    slots, people = sightings.table["slot"], sightings.table["person"]
    start = int(clock.slot_of(parameters.start) if parameters.start else slots.max() + 1)
    recent = people[slots.between(start - length, start - 1)].unique()
    if not len(recent):
        first, last, asked = _times(clock.start_of([slots.min(), slots.max(), start]))
        raise InputError(
            f"Nobody was seen in the {length * clock.minutes / 60:g} hours before {asked}. The records in the model's "
            f"zones run from {first} to {last}. Choose a start that follows some of them."
        )
    if len(recent) * steps > MOST_ROWS:
        raise InputError(f"{len(recent):,} people times {steps} slots is more than {MOST_ROWS:,}. Choose fewer hours.")
    near = sightings.where(people.isin(recent) & slots.between(start - max(length, clock.day), start + steps - 1))
    sequences = near.sequences().coded_by(description.zone_ids)
    past = sequences.codes[sequences.known & (sequences.slots < start)]
    spanned = int((start - sequences.firsts).sum())
    cautions = list(check_familiarity(description, int((past < description.shape.zones).sum()), len(past), spanned))

    rows, sampling = np.arange(len(sequences)), progress.part(0.1, 0.95, "Sampling futures")
    outlook = look_ahead(trained, sequences, rows, start, steps, parameters.paths, parameters.seed, sampling)
    progress.part(0.95, 1, "Writing the forecast")
    times = clock.start_of(start + np.arange(steps))
    _write_people(out, sequences, outlook, _times(times))
    counts = _write_counts(out, sequences.zones, outlook, times)
    shapes = description.zones.shapes(counts["zone"].unique())
    shapes.rename("geometry").rename_axis("zone").reset_index().to_parquet(out / "zones.parquet")
    report = {
        "label": description.shape.label,
        "people": len(sequences),
        "left_out": len(sightings.people) - len(sequences),
        "trained_on": int(sequences.people.isin(description.learnt_from).sum()),
        "paths": parameters.paths,
        "slot_minutes": clock.minutes,
        "timezone": timezone_of(dataset),
        "times": _times(times),
        "seen": (outlook.truth >= 0).sum(axis=0).tolist(),
        "scores": score_outlooks([outlook], description.shape.label),
    }
    report["notes"] = cautions + list(_notes(report, length * clock.minutes / 60, sightings.filled_records))
    write_report(out, report)
    return {"people": len(sequences), "slots": steps} | _score_metrics(report["scores"])


def _times(times: np.ndarray) -> list[str]:
    return list(map(str, np.datetime_as_string(times, "m")))


def _write_people(out: Path, sequences: Sequences, outlook: Outlook, times: list[str]) -> None:
    names = np.append(sequences.zones.to_numpy(object), ["", ""])  # for the negative codes

    def rows() -> Iterator[tuple[Any, ...]]:
        for row, person in enumerate(sequences.people):
            likeliest, surest = (names[outlook.paths[name][row]] for name in ("sampled", "greedy"))
            chances = outlook.chances[row].round(4).tolist()
            yield from zip(
                [person] * len(times), times, likeliest, chances, surest, names[outlook.truth[row]], strict=True
            )

    header = ["user_id", "local_time", "zone", "probability", "greedy_zone", "observed_zone"]
    write_rows(out / "forecast.csv", header, rows())


def _write_counts(out: Path, zones: pd.Index, outlook: Outlook, times: np.ndarray) -> pd.DataFrame:
    layers = {
        "expected": outlook.expected.astype(float).round(4),
        "expected_seen": outlook.expected_seen.astype(float).round(4),
        "observed": head_counts(outlook.truth, len(zones)),
        "day_before": head_counts(outlook.paths["day_before"], len(zones)),
    }
    steps, codes = np.nonzero(np.sum(list(layers.values()), axis=0) >= SMALLEST_COUNT)
    table = pd.DataFrame({"step": steps, "local_time": times[steps], "zone": zones[codes]})
    table = table.assign(**{name: layer[steps, codes] for name, layer in layers.items()})
    table.to_parquet(out / "zone_counts.parquet", index=False)
    write_download(out / "zone_counts.csv", table.assign(local_time=_times(times[steps])))
    return table


def _notes(report: dict[str, Any], history_hours: float, filled_records: int) -> Iterator[str]:
    if report["left_out"]:
        yield (
            f"People who were not seen in the {history_hours:g} hours before the start are in no count: "
            f"{report['left_out']:,}."
        )
    if report["scores"] and report["trained_on"]:
        yield (
            f"The model learnt from {report['trained_on']:,} of these {report['people']:,} people. If it learnt these "
            "very hours, the scores here are too good. Its training's page has scores on people whom it never saw."
        )
    if filled_records:
        yield f"Records that were filled in by a model were left out: {filled_records:,}."


def _score_metrics(scores: dict[str, Any] | None) -> Metrics:
    metrics: Metrics = {}
    for row in scores["rows"] if scores else []:
        prefix = "" if row["name"] == "sampled" else f"{row['name']}_"
        metrics |= {f"{prefix}accuracy": row["accuracy"]["value"], f"{prefix}rmse": row["rmse"]}
    return metrics
