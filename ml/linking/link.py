"""The entry point that applies a saved linker to another data set."""

from pathlib import Path

import numpy as np
import pandas as pd

from ml.contract import InputError, Metrics, Reporter
from ml.linking.funnel import Funnel
from ml.linking.model import Model
from ml.linking.parameters import LinkParameters
from ml.linking.results import Background, Truth, write_results
from ml.linking.shortlist import REACH_METRES
from ml.linking.splitting import LEARNED
from ml.linking.trajectories import Trajectories
from ml.progress import Progress
from ml.traces.records import Traces

SLACK = pd.Timedelta(hours=1)  # times are often rounded to the hour


def link(parameters: LinkParameters, out: Path, reporter: Reporter, *, model: Path, dataset: Traces) -> Metrics:
    progress = Progress(reporter)
    progress.part(0, 0.2, "Cutting trajectories")
    saved = Model.load(model)
    reporter.device(_device(saved))

    funnel = Funnel(dataset, saved.settings, include_filled=parameters.include_filled)
    lengths = funnel.left.table["length"]
    if lengths.max() < parameters.min_records:
        raise InputError(
            f"No trajectory has {parameters.min_records} records; the longest has {lengths.max()}. "
            "Lower 'Shortest trajectory'."
        )
    funnel.keep(lengths >= parameters.min_records, f"Trajectories of at least {parameters.min_records} records")
    as_cut = funnel.finish()
    venues = saved.venues
    trajectories = venues.adopt(as_cut)
    reporter.log(f"Linking {len(trajectories):,} trajectories to {len(saved.people):,} people.")

    notes = _cautions(saved, trajectories, dataset.timezone)
    if not venues.share_numbering_with(as_cut) and (as_cut.records["venue"] != "").any():
        notes.append("This data set does not use the model's venue ids, so venues were matched by position.")
    labels, strangers = Truth.of(trajectories, saved.people)
    if not parameters.same_ids:
        labels, strangers = np.full_like(labels, -1), np.zeros_like(strangers)
    if (learned := _was_learned(saved, trajectories, parameters.same_ids)).any():
        labels = np.where(learned, -1, labels)
        notes.append(
            f"{learned.sum():,} of these trajectories are, or lie within an hour of, ones that the model was trained "
            "on with their people. Linking them proves nothing, and they are not scored."
        )
    if (labels >= 0).any():
        notes.append(
            "The scores assume that an id means the same person here as in training. If this data set has pseudonyms "
            "of its own, they are far too low: run again with 'People have the same ids' off (--no-same-ids)."
        )
    seen = _was_tested(saved, trajectories) & (labels >= 0)
    background = Background(funnel.steps, saved.settings.is_transductive and bool(seen.any()), notes=notes)
    linking = progress.part(0.2, 1, "Linking")
    truth = Truth(labels, strangers)
    return write_results(out, saved, trajectories, truth, background, settings=parameters, progress=linking)


def _device(model: Model) -> str:
    if model.settings.method == "counts":
        return "CPU"
    from ml.devices import best_device, device_name  # only this needs torch

    return device_name(best_device())


def _was_learned(model: Model, trajectories: Trajectories, same_ids: bool) -> np.ndarray:
    """Exact copies of what was trained on, and copies that an export has rounded or cut anew."""
    learned = model.split[model.split["part"].isin(LEARNED)].sort_values("started")
    exact = trajectories.table["fingerprint"].isin(learned["fingerprint"]).to_numpy()
    if not same_ids:
        return exact
    table = trajectories.table[["person", "started", "ended"]].reset_index(names="row").dropna()
    asked = table.assign(at=(table["ended"] + SLACK).dt.as_unit("us")).sort_values("at")
    spans = learned.assign(at=learned["started"].dt.as_unit("us"), until=learned.groupby("person")["ended"].cummax())
    matched = pd.merge_asof(asked, spans[["person", "at", "until"]], on="at", by="person")
    overlaps = np.isin(np.arange(len(exact)), matched.loc[matched["until"] + SLACK >= matched["started"], "row"])
    # Published benchmarks fold all weeks into one, so their test trajectories overlap the others.
    return exact | (overlaps & ~_was_tested(model, trajectories))


def _was_tested(model: Model, trajectories: Trajectories) -> np.ndarray:
    tested = model.split.loc[model.split["part"] == "test", "fingerprint"]
    return trajectories.table["fingerprint"].isin(tested).to_numpy()


def _cautions(model: Model, trajectories: Trajectories, timezone: str) -> list[str]:
    notes = []
    if timezone != model.timezone:
        notes.append(
            f"The model learned hours in {model.timezone}, and this data set is in {timezone}. "
            "If both cover the same place, import this one again with the model's time zone."
        )
    longest = max((model.split["ended"] - model.split["started"]).max(), pd.Timedelta(days=1))
    if lasting := int((trajectories.table["ended"] - trajectories.table["started"] > 2 * longest).sum()):
        notes.append(
            f"{lasting:,} of the {len(trajectories):,} trajectories last far longer than any in training. If the "
            "file's trajectory ids start again for each person, these mix several people, and their links mean nothing."
        )
    metres, _ = model.counts.linker.venues.nearest(trajectories)
    if far := int((np.minimum.reduceat(metres, trajectories.starts) > REACH_METRES).sum()):
        notes.append(
            f"{far:,} of the {len(trajectories):,} trajectories lie over {REACH_METRES // 1000} km from anywhere that "
            "a candidate is known to have been, so their candidates are guesses."
        )
    return notes
