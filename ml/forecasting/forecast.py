"""The job `forecast`: continues each person's sequence, and scores it on slots that the model was not trained on."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ml.contract import InputError, Metrics, Reporter
from ml.forecasting.evaluate import people_per_zone, score_forecasts
from ml.forecasting.model import MobilityModel
from ml.forecasting.model_card import ModelCard, check_coverage, count_dense, require_dense
from ml.forecasting.parameters import ForecastParameters
from ml.forecasting.rollout import Backtest, Forecast, backtest_starts, roll_out
from ml.outputs import write_download, write_report, write_rows
from ml.progress import Progress, ProgressCallback, tracked
from ml.traces.records import Source, read_chunks, read_timezone
from ml.traces.slots import SlotClock, SlotObservations, SlotSequences
from ml.training.devices import best_device, device_name

MIN_WRITTEN_COUNT = 0.001  # of people in a zone
MAX_ROWS = 20_000_000  # people times slots


def forecast(parameters: ForecastParameters, out: Path, reporter: Reporter, *, model: Path, dataset: Source) -> Metrics:
    progress, device = Progress(reporter), best_device()
    reporter.device(device_name(device))
    stage = progress.part(0, 0.02, "Making sequences")
    trained = MobilityModel.load(model, device)
    card, clock = trained.card, trained.card.clock
    observations = SlotObservations.read(read_chunks(dataset, progress=stage), card.zones, clock).located()
    if observations.table.empty:
        raise InputError("None of these people's records lies in the model's zones. Choose a model of this area.")
    horizon = max(clock.slots_in(parameters.hours), 1)
    start = int(clock.slot_of(parameters.start) if parameters.start else observations.table["slot"].max() + 1)
    recent = _around_start(card, observations, start, horizon)
    sequences = recent.sequences().encode(card.zone_ids)
    history = sequences.codes[sequences.known & (sequences.slots < start)]
    history_slots = int((start - sequences.first_slots).sum())
    warnings = list(check_coverage(card, int((history < card.config.vocab_size).sum()), len(history), history_slots))
    if not parameters.allow_sparse:
        require_dense(card, len(history), history_slots, count_dense(card, recent.where(recent.table["slot"] < start)))

    # A model that was trained on someone's slots after the start knows their future, so they are in no score.
    last_trained = card.last_trained_slot(observations)
    trained_until, rows = last_trained[sequences.people].to_numpy(), np.arange(len(sequences))
    is_leaked = trained_until >= start
    scorable = sequences.mask(is_leaked[sequences.rows] & (sequences.slots >= start))
    observed = sequences.windows(rows, start - sequences.first_slots, horizon)
    starts = backtest_starts(start, horizon, clock)
    backtest = None if parameters.start else Backtest.plan(card, observations, last_trained, starts, horizon)
    sampling_end = 0.02 + 0.96 * len(rows) / (len(rows) + (backtest.num_forecasts if backtest else 0))
    stage = progress.part(0.02, sampling_end, "Sampling futures")
    result = roll_out(trained, scorable, rows, start, horizon, parameters.paths, parameters.seed, stage)
    if backtest:
        stage = progress.part(sampling_end, 0.98, "Scoring on the days before")
        scored, scored_ids = backtest.run(trained, parameters.paths, parameters.seed, stage), backtest.sequences.people
        unscored_ids = sequences.people[trained_until >= starts[0]]
    else:
        scored, scored_ids = {start: result}, sequences.people
        unscored_ids = sequences.people[is_leaked & (observed >= 0).any(axis=1)]

    stage = progress.part(0.98, 1, "Writing the forecast")
    slots = start + np.arange(horizon)
    _write_people(out, sequences, result, observed, is_leaked, clock.isoformat(slots), stage)
    counts = _write_counts(out, sequences, result, slots)
    shapes = card.zones.shapes(counts["zone"].unique())
    shapes.rename("geometry").rename_axis("zone").reset_index().to_parquet(out / "zones.parquet")
    report = {
        "label": card.config.label,
        "people": len(sequences),
        "left_out": len(observations.people) - len(sequences),
        "trained_on": int((trained_until > -np.inf).sum()),
        "paths": parameters.paths,
        "slot_minutes": clock.minutes,
        "timezone": read_timezone(dataset),
        "times": clock.isoformat(slots),
        "seen": (result.truth >= 0).sum(axis=0).tolist(),
        "reporting": result.expected_reporting.sum(axis=1).astype(float).round(1).tolist(),
        "scores": score_forecasts(list(scored.values()), card.config.label),
        "backtest_starts": clock.isoformat(np.array(sorted(scored), int)) if backtest else [],
        "scored_new_people": _count_new_people(scored.values(), last_trained[scored_ids].to_numpy()),
        "unscored_people": len(unscored_ids),
    }
    report["notes"] = warnings + list(_notes(report, _history_hours(card), observations.imputed_records))
    if len(unscored_ids):
        report["notes"].append(_unscored_note(last_trained[unscored_ids], clock))
    write_report(out, report)
    return {"people": len(sequences), "slots": horizon} | _score_metrics(report["scores"])


def _around_start(card: ModelCard, observations: SlotObservations, start: int, horizon: int) -> SlotObservations:
    """The history and the future of everyone who was seen in the slots that the model reads."""
    clock, length = card.clock, card.config.max_history
    slots, people = observations.table["slot"], observations.table["person"]
    recent_people = people[slots.between(start - length, start - 1)].unique()
    if not len(recent_people):
        first, last, requested = clock.isoformat([slots.min(), slots.max(), start])
        raise InputError(
            f"Nobody was seen in the {_history_hours(card):g} hours before {requested}. The records in the model's "
            f"zones run from {first} to {last}. Choose a start that follows some of them."
        )
    if len(recent_people) * horizon > MAX_ROWS:
        raise InputError(
            f"{len(recent_people):,} people times {horizon} slots is more than {MAX_ROWS:,}. Choose fewer hours."
        )
    in_window = slots.between(start - max(length, clock.slots_per_day), start + horizon - 1)
    return observations.where(people.isin(recent_people) & in_window)


def _history_hours(card: ModelCard) -> float:
    return card.config.max_history * card.clock.minutes / 60


def _count_new_people(forecasts: Iterable[Forecast], trained_until: np.ndarray) -> int:
    """How many of the scored people the model was never trained on."""
    rows = {row for result in forecasts for row in result.rows[(result.truth >= 0).any(axis=1)]}
    return int(np.isneginf(trained_until[list(rows)]).sum())


def _write_people(
    out: Path,
    sequences: SlotSequences,
    result: Forecast,
    observed: np.ndarray,
    is_leaked: np.ndarray,
    times: list[str],
    progress: ProgressCallback,
) -> None:
    zone_ids = np.append(sequences.zones.to_numpy(object), ["", ""])  # the last two are for the negative codes

    def rows() -> Iterator[tuple[Any, ...]]:
        for row, person in enumerate(tracked(sequences.people, len(sequences), progress)):
            sampled, greedy = (zone_ids[result.predictions[method][row]] for method in ("sampled", "greedy"))
            probs, leaked = result.probs[row].round(4).tolist(), "true" if is_leaked[row] else "false"
            for values in zip(times, sampled, probs, greedy, zone_ids[observed[row]], strict=True):
                yield person, *values, leaked

    header = ["user_id", "local_time", "zone", "probability", "greedy_zone", "observed_zone", "learnt"]
    write_rows(out / "forecast.csv", header, rows())


def _write_counts(out: Path, sequences: SlotSequences, result: Forecast, slots: np.ndarray) -> pd.DataFrame:
    zones, clock = sequences.zones, sequences.clock
    columns = {
        "expected": result.expected.astype(float).round(4),
        "expected_seen": result.expected_seen.astype(float).round(4),
        "observed": people_per_zone(result.truth, len(zones)),
        "day_before": people_per_zone(result.predictions["day_before"], len(zones)),
    }
    steps, codes = np.nonzero(np.sum(list(columns.values()), axis=0) >= MIN_WRITTEN_COUNT)
    table = pd.DataFrame({"step": steps, "local_time": clock.start_of(slots[steps]), "zone": zones[codes]})
    table = table.assign(**{name: counts[steps, codes] for name, counts in columns.items()})
    table["expected_reporting"] = result.expected_reporting[steps, codes].astype(float).round(4)
    table.to_parquet(out / "zone_counts.parquet", index=False)
    write_download(out / "zone_counts.csv", table.assign(local_time=clock.isoformat(slots[steps])))
    return table


def _notes(report: dict[str, Any], history_hours: float, imputed_records: int) -> Iterator[str]:
    if report["left_out"]:
        yield (
            f"People who were not seen in the {history_hours:g} hours before the start are in no count: "
            f"{report['left_out']:,}."
        )
    if imputed_records:
        yield f"Records that were filled in by a model were left out: {imputed_records:,}."


def _unscored_note(last_trained: pd.Series, clock: SlotClock) -> str:
    people = f"People who are forecast but not scored: {len(last_trained):,}."
    if np.isinf(latest := last_trained.max()):
        return f"{people} The model learnt from them, and does not record on which dates. Train it again to score them."
    until = clock.isoformat(int(latest) + 1)
    return f"{people} The model learnt their records up to {until}, and only a start from then on scores them all."


def _score_metrics(scores: dict[str, Any] | None) -> Metrics:
    if not scores:
        return {}
    metrics: Metrics = {"people_scored": scores["people"], "slots_scored": scores["slots"]}
    for row in scores["rows"]:
        prefix = "" if row["name"] == "sampled" else f"{row['name']}_"
        metrics |= {f"{prefix}accuracy": row["accuracy"]["value"], f"{prefix}rmse": row["rmse"]}
    return metrics
