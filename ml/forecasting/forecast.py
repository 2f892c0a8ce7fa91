"""The entry point that continues each person's sequence, and scores it on what the model never learnt."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ml.contract import InputError, Metrics, Reporter
from ml.forecasting.backtest import Backtest, earlier_starts
from ml.forecasting.description import Description
from ml.forecasting.familiarity import check_familiarity, count_dense, require_dense
from ml.forecasting.generating import history_length
from ml.forecasting.model import Model
from ml.forecasting.outlook import Outlook, look_ahead, score_outlooks
from ml.forecasting.parameters import ForecastParameters
from ml.forecasting.scores import head_counts
from ml.forecasting.sequences import Sequences
from ml.outputs import write_download, write_report, write_rows
from ml.progress import Progress, ProgressCallback, tracked
from ml.traces.clock import Clock
from ml.traces.records import Source, read_chunks, read_timezone
from ml.traces.slots import Sightings
from ml.training.devices import best_device, device_name

SMALLEST_COUNT = 0.001  # of people in a zone, that is still written
MOST_ROWS = 20_000_000  # people times slots


def forecast(parameters: ForecastParameters, out: Path, reporter: Reporter, *, model: Path, dataset: Source) -> Metrics:
    progress, device = Progress(reporter), best_device()
    reporter.device(device_name(device))
    reading = progress.part(0, 0.02, "Making sequences")
    trained = Model.load(model, device)
    description, clock = trained.description, trained.description.clock
    sightings = Sightings.read(read_chunks(dataset, progress=reading), description.zones, clock).located()
    if sightings.table.empty:
        raise InputError("None of these people's records lies in the model's zones. Choose a model of this area.")
    steps = max(clock.slots_in(parameters.hours), 1)
    start = int(clock.slot_of(parameters.start) if parameters.start else sightings.table["slot"].max() + 1)
    near = _around_start(description, sightings, start, steps)
    sequences = near.sequences().coded_by(description.zone_ids)
    past = sequences.codes[sequences.known & (sequences.slots < start)]
    spanned = int((start - sequences.firsts).sum())
    cautions = list(check_familiarity(description, int((past < description.shape.zones).sum()), len(past), spanned))
    if not parameters.allow_sparse:
        require_dense(description, len(past), spanned, count_dense(description, near.where(near.table["slot"] < start)))

    # A model that has learnt someone's later hours knows their future, so theirs is kept out of every score.
    last_learnt = description.last_learnt(sightings)
    is_learnt, rows = last_learnt[sequences.people].to_numpy() >= start, np.arange(len(sequences))
    unseen = sequences.without(is_learnt[sequences.rows] & (sequences.slots >= start))
    observed = sequences.windows(rows, start - sequences.firsts, steps)
    starts = earlier_starts(start, steps, clock)
    backtest = None if parameters.start else Backtest.plan(description, sightings, last_learnt, starts, steps)
    sampled = 0.02 + 0.96 * len(rows) / (len(rows) + (backtest.forecasts if backtest else 0))
    sampling = progress.part(0.02, sampled, "Sampling futures")
    outlook = look_ahead(trained, unseen, rows, start, steps, parameters.paths, parameters.seed, sampling)
    if not backtest:
        outlooks, ids = {start: outlook}, sequences.people
        withheld = sequences.people[is_learnt & (observed >= 0).any(axis=1)]
    else:
        testing = progress.part(sampled, 0.98, "Scoring on the days before")
        outlooks, ids = backtest.run(trained, parameters, testing), backtest.sequences.people
        withheld = sequences.people[last_learnt[sequences.people].to_numpy() >= starts[0]]

    writing = progress.part(0.98, 1, "Writing the forecast")
    slots_ahead = start + np.arange(steps)
    _write_people(out, sequences, outlook, observed, is_learnt, clock.text_of(slots_ahead), writing)
    counts = _write_counts(out, sequences, outlook, slots_ahead)
    shapes = description.zones.shapes(counts["zone"].unique())
    shapes.rename("geometry").rename_axis("zone").reset_index().to_parquet(out / "zones.parquet")
    report = {
        "label": description.shape.label,
        "people": len(sequences),
        "left_out": len(sightings.people) - len(sequences),
        "trained_on": int((last_learnt[sequences.people] > -np.inf).sum()),
        "paths": parameters.paths,
        "slot_minutes": clock.minutes,
        "timezone": read_timezone(dataset),
        "times": clock.text_of(slots_ahead),
        "seen": (outlook.truth >= 0).sum(axis=0).tolist(),
        "reporting": outlook.expected_reporting.sum(axis=1).astype(float).round(1).tolist(),
        "scores": score_outlooks(list(outlooks.values()), description.shape.label),
        "backtest_starts": [] if parameters.start else clock.text_of(np.array(sorted(outlooks), int)),
        "scored_new_people": _new_people(outlooks.values(), last_learnt[ids].to_numpy()),
        "unscored_people": len(withheld),
    }
    report["notes"] = cautions + list(_notes(report, _history_hours(description), sightings.filled_records))
    if len(withheld):
        report["notes"].append(_why_unscored(last_learnt[withheld], clock))
    write_report(out, report)
    return {"people": len(sequences), "slots": steps} | _score_metrics(report["scores"])


def _around_start(description: Description, sightings: Sightings, start: int, steps: int) -> Sightings:
    """The history and the future of everyone who was seen in the slots that the model reads."""
    clock, length = description.clock, history_length(description.shape)
    slots, people = sightings.table["slot"], sightings.table["person"]
    recent = people[slots.between(start - length, start - 1)].unique()
    if not len(recent):
        first, last, asked = clock.text_of([slots.min(), slots.max(), start])
        raise InputError(
            f"Nobody was seen in the {_history_hours(description):g} hours before {asked}. The records in the model's "
            f"zones run from {first} to {last}. Choose a start that follows some of them."
        )
    if len(recent) * steps > MOST_ROWS:
        raise InputError(f"{len(recent):,} people times {steps} slots is more than {MOST_ROWS:,}. Choose fewer hours.")
    return sightings.where(people.isin(recent) & slots.between(start - max(length, clock.day), start + steps - 1))


def _history_hours(description: Description) -> float:
    return history_length(description.shape) * description.clock.minutes / 60


def _new_people(outlooks: Iterable[Outlook], last_learnt: np.ndarray) -> int:
    """How many of those who were scored the model has never learnt from."""
    scored = {row for each in outlooks for row in each.rows[(each.truth >= 0).any(axis=1)]}
    return int(np.isneginf(last_learnt[list(scored)]).sum())


def _why_unscored(last_learnt: pd.Series, clock: Clock) -> str:
    people = f"People who are forecast but not scored: {len(last_learnt):,}."
    if np.isinf(latest := last_learnt.max()):
        return f"{people} The model learnt from them, and does not record on which dates. Train it again to score them."
    until = clock.text_of(int(latest) + 1)
    return f"{people} The model learnt their records up to {until}, and only a start from then on scores them all."


def _write_people(
    out: Path,
    sequences: Sequences,
    outlook: Outlook,
    observed: np.ndarray,
    is_learnt: np.ndarray,
    times: list[str],
    progress: ProgressCallback,
) -> None:
    names = np.append(sequences.zones.to_numpy(object), ["", ""])  # for the negative codes

    def rows() -> Iterator[tuple[Any, ...]]:
        for row, person in enumerate(tracked(sequences.people, len(sequences), progress)):
            likeliest, surest = (names[outlook.paths[name][row]] for name in ("sampled", "greedy"))
            chances, learnt = outlook.chances[row].round(4).tolist(), "true" if is_learnt[row] else "false"
            for cells in zip(times, likeliest, chances, surest, names[observed[row]], strict=True):
                yield person, *cells, learnt

    header = ["user_id", "local_time", "zone", "probability", "greedy_zone", "observed_zone", "learnt"]
    write_rows(out / "forecast.csv", header, rows())


def _write_counts(out: Path, sequences: Sequences, outlook: Outlook, slots: np.ndarray) -> pd.DataFrame:
    zones, clock = sequences.zones, sequences.clock
    layers = {
        "expected": outlook.expected.astype(float).round(4),
        "expected_seen": outlook.expected_seen.astype(float).round(4),
        "observed": head_counts(outlook.truth, len(zones)),
        "day_before": head_counts(outlook.paths["day_before"], len(zones)),
    }
    steps, codes = np.nonzero(np.sum(list(layers.values()), axis=0) >= SMALLEST_COUNT)
    table = pd.DataFrame({"step": steps, "local_time": clock.start_of(slots[steps]), "zone": zones[codes]})
    table = table.assign(**{name: layer[steps, codes] for name, layer in layers.items()})
    table["expected_reporting"] = outlook.expected_reporting[steps, codes].astype(float).round(4)
    table.to_parquet(out / "zone_counts.parquet", index=False)
    write_download(out / "zone_counts.csv", table.assign(local_time=clock.text_of(slots[steps])))
    return table


def _notes(report: dict[str, Any], history_hours: float, filled_records: int) -> Iterator[str]:
    if report["left_out"]:
        yield (
            f"People who were not seen in the {history_hours:g} hours before the start are in no count: "
            f"{report['left_out']:,}."
        )
    if filled_records:
        yield f"Records that were filled in by a model were left out: {filled_records:,}."


def _score_metrics(scores: dict[str, Any] | None) -> Metrics:
    metrics: Metrics = {"people_scored": scores["people"], "slots_scored": scores["slots"]} if scores else {}
    for row in scores["rows"] if scores else []:
        prefix = "" if row["name"] == "sampled" else f"{row['name']}_"
        metrics |= {f"{prefix}accuracy": row["accuracy"]["value"], f"{prefix}rmse": row["rmse"]}
    return metrics
