"""The job `impute`: fills the gaps of a data set, and scores itself on masked slots that were not trained on."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ml.contract import InputError, Metrics, Reporter
from ml.forecasting.evaluate import imputation_hits, score_imputation
from ml.forecasting.model import MobilityModel
from ml.forecasting.model_card import check_coverage, count_dense, model_metadata, require_dense
from ml.forecasting.parameters import ImputeParameters
from ml.outputs import DATASET_FOLDER, write_report
from ml.pmt.predict import predict
from ml.progress import Progress
from ml.traces.records import Source, Traces, count_records, read_chunks, read_origin, read_timezone, write_chunks
from ml.traces.slots import MISSING, SlotObservations, SlotSequences
from ml.training.devices import best_device, device_name

CHUNK_RECORDS = 50_000
MAX_TEST_SLOTS = 200_000
TEST_SHIFT_DAYS = 3
PROBABILITY_BINS = 10


def impute(parameters: ImputeParameters, out: Path, reporter: Reporter, *, model: Path, dataset: Source) -> Metrics:
    parameters.check({"model": model_metadata(model)})
    device = best_device()
    reporter.device(device_name(device))
    imputer = GapImputer(MobilityModel.load(model, device), parameters)
    origin, total = read_origin(dataset), count_records(dataset)

    def chunks() -> Iterator[Traces]:
        progress, done = Progress(reporter, "Filling gaps"), 0
        for chunk in read_chunks(dataset, CHUNK_RECORDS):
            yield imputer.fill(chunk, progress.part(done / total, (done := done + len(chunk.records)) / total))

    # Simulated people must not come to look like real ones with a few gaps filled.
    write_chunks(out / DATASET_FOLDER, chunks(), read_timezone(dataset), "imputed" if origin == "observed" else origin)
    report = imputer.report()
    write_report(out, report)
    metrics = {name: report[name] for name in ("observed", "filled", "occupancy_before", "occupancy_after")}
    if scores := report["trial"]:
        metrics |= {"accuracy": scores["model"]["value"], "nearest_accuracy": scores["nearest"]["value"]}
    return metrics


@dataclass
class GapImputer:
    """Fills a data set chunk by chunk, and collects the figures for its report."""

    model: MobilityModel
    parameters: ImputeParameters
    counts: Counter[str] = field(default_factory=Counter)  # its keys are those of the report
    histogram: np.ndarray = field(default_factory=lambda: np.zeros(PROBABILITY_BINS, int))
    test_hits: list[pd.DataFrame] = field(default_factory=list)

    @property
    def max_gap(self) -> int:
        """In slots."""
        return self.model.card.clock.slots_in(self.parameters.longest_gap)

    @property
    def is_test_full(self) -> bool:
        return sum(map(len, self.test_hits)) >= MAX_TEST_SLOTS

    def fill(self, chunk: Traces, progress: Progress) -> Traces:
        card, is_observed = self.model.card, chunk.records["probability"].isna()
        observed = Traces(chunk.records[is_observed], chunk.timezone)
        observations = SlotObservations.read([observed], card.zones, card.clock)
        # No window reaches across a gap that is longer than the context, so such a gap need not take up memory.
        sequences = observations.sequences(max(card.config.context_length, self.max_gap + 1)).encode(card.zone_ids)
        gaps = self._gap_mask(sequences)
        stage = progress.part(0, 1 if self.is_test_full else 0.65)
        predictions = predict(self.model.imputer, sequences, gaps, progress=stage)
        confident = predictions.probs >= self.parameters.min_probability
        filled = self._to_records(observed, sequences, np.flatnonzero(gaps)[confident], predictions.codes[confident])
        filled = filled.assign(probability=predictions.probs[confident].astype(np.float32)).dropna(subset="instant")

        last_trained = card.last_trained_slot(observations.people, observations.fingerprints())
        slots, located = (each.table.groupby("person")["slot"] for each in (observations, observations.located()))
        self.counts.update(
            observed=len(observed.records),
            replaced=int((~is_observed).sum()),
            filled=len(filled),
            unsure=int((~confident).sum()),
            held=len(observations.table),  # slots with a record
            located=int(sequences.known.sum()),  # slots in a zone
            familiar=int((sequences.known & (sequences.codes < card.config.vocab_size)).sum()),  # in the vocabulary
            spanned=int((slots.max() - slots.min() + 1).sum()),  # slots from each person's first to their last
            people=len(observations.people),
            dense=count_dense(card, located.size(), located.max() - located.min() + 1),
            trained_on=int((last_trained > -np.inf).sum()),
        )
        self.histogram += np.histogram(filled["probability"], PROBABILITY_BINS, (0, 1))[0]
        if not self.is_test_full:
            self._test(sequences, gaps, last_trained[sequences.people].to_numpy(), progress.part(0.65, 1))
        return Traces(pd.concat([observed.records, Traces(filled).records]))

    def _gap_mask(self, sequences: SlotSequences) -> np.ndarray:
        """The missing slots between two known zones. Next to a record outside every zone, the person may be away."""
        is_missing = sequences.codes == MISSING
        before, after = sequences.last_before(~is_missing), sequences.first_after(~is_missing)
        is_enclosed = (sequences.codes_at(before) >= 0) & (sequences.codes_at(after) >= 0)
        return is_missing & is_enclosed & (after - before - 1 <= self.max_gap)

    def _to_records(
        self, observed: Traces, sequences: SlotSequences, indices: np.ndarray, codes: np.ndarray
    ) -> pd.DataFrame:
        """At the centre of the zone and the middle of the slot. An hour that the clocks skipped has no instant."""
        clock, (zones, inverse) = sequences.clock, np.unique(codes, return_inverse=True)
        centres = self.model.card.zones.centres(sequences.zones[zones]).iloc[inverse].reset_index(drop=True)
        middles = clock.start_of(sequences.slots[indices]) + np.timedelta64(30 * clock.minutes, "s")
        filled = centres.assign(person=sequences.people[sequences.rows[indices]], local=middles)

        # A filled record takes the UTC offset, the trajectory and the split of the person's record before it.
        known = observed.records.assign(local=observed.local_times().dt.as_unit("us")).astype({"person": str})
        known, filled = known.sort_values("local"), filled.reset_index().sort_values("local")
        for direction, columns in [("backward", ["utc_offset", "trajectory", "split"]), ("forward", ["instant"])]:
            neighbours = known[["person", "local", *columns]]
            filled = pd.merge_asof(filled, neighbours, on="local", by="person", direction=direction)
        filled = filled.set_index("index").sort_index()
        local = filled.pop("local")
        by_offset = (local - pd.to_timedelta(filled["utc_offset"], unit="s")).dt.tz_localize("UTC")
        by_timezone = local.dt.tz_localize(observed.timezone, ambiguous=np.zeros(len(local), bool), nonexistent="NaT")
        instants = by_offset.fillna(by_timezone.dt.tz_convert("UTC")).dt.as_unit("us")
        return filled.assign(instant=instants.where(instants < filled["instant"]))

    def _test(self, sequences: SlotSequences, gaps: np.ndarray, trained_until: np.ndarray, progress: Progress) -> None:
        """Masks known slots with the real gaps, shifted by some days. Slots masked one by one would be too easy."""
        day, lengths = sequences.clock.slots_per_day, sequences.lengths[sequences.rows]
        shift = np.minimum(lengths // day // 2, TEST_SHIFT_DAYS) * day
        masked = sequences.known & gaps[sequences.offsets[sequences.rows] + (sequences.positions - shift) % lengths]
        scored = masked & (sequences.slots > trained_until[sequences.rows])
        self.counts.update(hidden_learnt=int((masked & ~scored).sum()))
        if scored.any():
            hits = imputation_hits(self.model, sequences, masked, scored, progress)
            self.test_hits.append(pd.DataFrame(hits).assign(person=sequences.people[sequences.rows[scored]]))

    def report(self) -> dict[str, Any]:
        counts = self.counts
        if not counts["filled"]:
            raise InputError(self._why_nothing_was_filled())
        report: dict[str, Any] = {
            "label": self.model.card.config.label,
            "slot_minutes": self.model.card.clock.minutes,
            **counts,
            "left_empty": counts["spanned"] - counts["held"] - counts["filled"],
            "occupancy_before": counts["held"] / counts["spanned"],
            "occupancy_after": (counts["held"] + counts["filled"]) / counts["spanned"],
            "histogram": self.histogram.tolist(),
            "trial": None,
            "notes": list(self._notes()),
        }
        if self.test_hits and len(
            table := pd.concat(self.test_hits).query("confidence >= @self.parameters.min_probability")
        ):
            hits = {name: column.to_numpy() for name, column in table.items()}
            bins = table.groupby(np.minimum(hits["confidence"] * PROBABILITY_BINS // 1, PROBABILITY_BINS - 1))
            calibration = bins.agg(stated=("confidence", "mean"), right=("model", "mean"), slots=("model", "size"))
            report["trial"] = score_imputation(hits, pd.factorize(table["person"])[0])
            report["calibration"] = calibration.to_dict("records")
        return report

    def _why_nothing_was_filled(self) -> str:
        if not self.counts["located"]:
            return "None of these people's records lies in the model's zones. Choose a model of this area."
        if self.counts["unsure"]:
            return "The model is never that sure, so nothing would be filled. Lower the least probability."
        hours = self.parameters.longest_gap
        return f"There is nothing to fill: no gap between known zones lasts {hours:g} hours or less."

    def _notes(self) -> Iterator[str]:
        counts = self.counts
        yield from check_coverage(self.model.card, counts["familiar"], counts["located"], counts["spanned"])
        if not self.parameters.allow_sparse:
            require_dense(self.model.card, counts["located"], counts["spanned"], counts["dense"])
        if self.is_test_full:
            yield f"The check takes people in the order of their ids, and ends once it has {MAX_TEST_SLOTS:,} slots."
        if counts["replaced"]:
            yield f"Records that had been filled in before were dropped and filled anew: {counts['replaced']:,}."
