"""The entry point that fills the gaps of a data set, and checks itself on hidden slots that the model never learnt."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ml.contract import InputError, Metrics, Reporter
from ml.forecasting.description import model_metadata
from ml.forecasting.examining import answer_hidden, score_filling
from ml.forecasting.familiarity import check_familiarity, count_dense, require_dense
from ml.forecasting.guessing import guess
from ml.forecasting.model import Model
from ml.forecasting.parameters import ImputeParameters
from ml.forecasting.sequences import MISSING, Sequences
from ml.outputs import DATASET_FOLDER, write_report
from ml.progress import Progress
from ml.traces.records import Source, Traces, count_records, read_chunks, read_origin, read_timezone, write_chunks
from ml.traces.slots import Sightings
from ml.training.devices import best_device, device_name

CHUNK_RECORDS = 50_000
MOST_TRIALS = 200_000  # hidden slots
TRIAL_SHIFT_DAYS = 3
BANDS = 10


def impute(parameters: ImputeParameters, out: Path, reporter: Reporter, *, model: Path, dataset: Source) -> Metrics:
    parameters.check({"model": model_metadata(model)})
    device = best_device()
    reporter.device(device_name(device))
    filler = Filler(Model.load(model, device), parameters)
    origin, total = read_origin(dataset), count_records(dataset)

    def chunks() -> Iterator[Traces]:
        progress, done = Progress(reporter, "Filling gaps"), 0
        for chunk in read_chunks(dataset, CHUNK_RECORDS):
            yield filler.fill(chunk, progress.part(done / total, (done := done + len(chunk.records)) / total))

    # Simulated people must not come to look like real ones with a few gaps filled.
    write_chunks(out / DATASET_FOLDER, chunks(), read_timezone(dataset), "imputed" if origin == "observed" else origin)
    report = filler.report()
    write_report(out, report)
    metrics = {name: report[name] for name in ("observed", "filled", "occupancy_before", "occupancy_after")}
    if trial := report["trial"]:
        metrics |= {"accuracy": trial["model"]["value"], "nearest_accuracy": trial["nearest"]["value"]}
    return metrics


@dataclass
class Filler:
    """Fills chunk after chunk, and keeps count."""

    model: Model
    settings: ImputeParameters
    counts: Counter[str] = field(default_factory=Counter)
    histogram: np.ndarray = field(default_factory=lambda: np.zeros(BANDS, int))
    trials: list[pd.DataFrame] = field(default_factory=list)

    @property
    def longest_gap(self) -> int:
        return self.model.description.clock.slots_in(self.settings.longest_gap)

    def fill(self, chunk: Traces, progress: Progress) -> Traces:
        description, is_observed = self.model.description, chunk.records["probability"].isna()
        observed = Traces(chunk.records[is_observed], chunk.timezone)
        sightings = Sightings.read([observed], description.zones, description.clock)
        # Nothing is read across a silence that is longer than the context, so it need not take up memory.
        silence = max(description.shape.context, self.longest_gap + 1)
        sequences = sightings.sequences(silence).coded_by(description.zone_ids)
        wanted = self._gaps(sequences)
        is_tried = sum(map(len, self.trials)) < MOST_TRIALS
        guesses = guess(self.model.imputer, sequences, wanted, progress=progress.part(0, 0.65 if is_tried else 1))
        sure = guesses.chances >= self.settings.min_probability
        filled = self._records(observed, sequences, np.flatnonzero(wanted)[sure], guesses.codes[sure])
        filled = filled.assign(probability=guesses.chances[sure].astype(np.float32)).dropna(subset="instant")

        last_learnt = description.last_learnt(sightings)
        spans = sightings.table.groupby("person")["slot"]
        self.counts.update(
            observed=len(observed.records),
            replaced=int((~is_observed).sum()),
            filled=len(filled),
            unsure=int((~sure).sum()),
            held=len(sightings.table),
            located=int(sequences.known.sum()),
            familiar=int((sequences.known & (sequences.codes < description.shape.zones)).sum()),
            spanned=int((spans.max() - spans.min() + 1).sum()),
            people=len(sightings.people),
            dense=count_dense(description, sightings),
            trained_on=int((last_learnt > -np.inf).sum()),
        )
        self.histogram += np.histogram(filled["probability"], BANDS, (0, 1))[0]
        if is_tried:
            self._try_out(sequences, wanted, last_learnt[sequences.people].to_numpy(), progress.part(0.65, 1))
        return Traces(pd.concat([observed.records, Traces(filled).records]))

    def _gaps(self, sequences: Sequences) -> np.ndarray:
        """The empty slots between two known zones. Next to a record outside every zone, the person may be away."""
        is_empty = sequences.codes == MISSING
        before, after = sequences.last_before(~is_empty), sequences.first_after(~is_empty)
        is_enclosed = (sequences.codes_at(before) >= 0) & (sequences.codes_at(after) >= 0)
        return is_empty & is_enclosed & (after - before - 1 <= self.longest_gap)

    def _records(self, observed: Traces, sequences: Sequences, indices: np.ndarray, codes: np.ndarray) -> pd.DataFrame:
        """At the centre of the zone and the middle of the slot. An hour that the clocks skipped has no instant."""
        clock, (zones, which) = sequences.clock, np.unique(codes, return_inverse=True)
        centres = self.model.description.zones.centres(sequences.zones[zones]).iloc[which].reset_index(drop=True)
        middles = clock.start_of(sequences.slots[indices]) + np.timedelta64(30 * clock.minutes, "s")
        filled = centres.assign(person=sequences.people[sequences.rows[indices]], local=middles)

        # A filled record takes the clock, the trajectory and the split of the person's record before it.
        known = observed.records.assign(local=observed.local_times().dt.as_unit("us")).astype({"person": str})
        known, filled = known.sort_values("local"), filled.reset_index().sort_values("local")
        for direction, columns in [("backward", ["utc_offset", "trajectory", "split"]), ("forward", ["instant"])]:
            neighbours = known[["person", "local", *columns]]
            filled = pd.merge_asof(filled, neighbours, on="local", by="person", direction=direction)
        filled = filled.set_index("index").sort_index()
        local = filled.pop("local")
        by_offset = (local - pd.to_timedelta(filled["utc_offset"], unit="s")).dt.tz_localize("UTC")
        by_zone = local.dt.tz_localize(observed.timezone, ambiguous=np.zeros(len(local), bool), nonexistent="NaT")
        instants = by_offset.fillna(by_zone.dt.tz_convert("UTC")).dt.as_unit("us")
        return filled.assign(instant=instants.where(instants < filled["instant"]))

    def _try_out(self, sequences: Sequences, gaps: np.ndarray, last_learnt: np.ndarray, progress: Progress) -> None:
        """Hide known slots behind copies of the real gaps, some days on. Slots hidden one by one would be too easy."""
        days = sequences.lengths[sequences.rows] // sequences.clock.day
        shift = np.minimum(days // 2, TRIAL_SHIFT_DAYS) * sequences.clock.day
        sources = sequences.offsets[sequences.rows] + (sequences.positions - shift) % sequences.lengths[sequences.rows]
        hidden = sequences.known & gaps[sources]
        scored = hidden & (sequences.slots > last_learnt[sequences.rows])
        self.counts.update(hidden_learnt=int((hidden & ~scored).sum()))
        if scored.any():
            rights = answer_hidden(self.model, sequences, hidden, scored, progress)
            self.trials.append(pd.DataFrame(rights).assign(person=sequences.people[sequences.rows[scored]]))

    def report(self) -> dict[str, Any]:
        counts = self.counts
        if not counts["filled"]:
            raise InputError(self._why_nothing())
        report: dict[str, Any] = {
            "label": self.model.description.shape.label,
            "slot_minutes": self.model.description.clock.minutes,
            **counts,
            "left_empty": counts["spanned"] - counts["held"] - counts["filled"],
            "occupancy_before": counts["held"] / counts["spanned"],
            "occupancy_after": (counts["held"] + counts["filled"]) / counts["spanned"],
            "histogram": self.histogram.tolist(),
            "trial": None,
            "notes": list(self._notes()),
        }
        if self.trials and len(trials := pd.concat(self.trials).query("confidence >= @self.settings.min_probability")):
            rights = {name: column.to_numpy() for name, column in trials.items()}
            bands = trials.groupby(np.minimum(rights["confidence"] * BANDS // 1, BANDS - 1))
            calibration = bands.agg(stated=("confidence", "mean"), right=("model", "mean"), slots=("model", "size"))
            report["trial"] = score_filling(rights, pd.factorize(trials["person"])[0])
            report["calibration"] = calibration.to_dict("records")
        return report

    def _why_nothing(self) -> str:
        if not self.counts["located"]:
            return "None of these people's records lies in the model's zones. Choose a model of this area."
        if self.counts["unsure"]:
            return "The model is never that sure, so nothing would be filled. Lower the least probability."
        return (
            f"There is nothing to fill: no gap between known zones lasts {self.settings.longest_gap:g} hours or less."
        )

    def _notes(self) -> Iterator[str]:
        counts = self.counts
        yield from check_familiarity(self.model.description, counts["familiar"], counts["located"], counts["spanned"])
        if not self.settings.allow_sparse:
            require_dense(self.model.description, counts["located"], counts["spanned"], counts["dense"])
        if sum(map(len, self.trials)) >= MOST_TRIALS:
            yield f"The check takes people in the order of their ids, and ends once it has {MOST_TRIALS:,} slots."
        if counts["replaced"]:
            yield f"Records that had been filled in before were dropped and filled anew: {counts['replaced']:,}."
