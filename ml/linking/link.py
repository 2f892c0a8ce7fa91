"""The job ``link``, which applies a saved linker to another data set."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from ml.contract import InputError, Metrics, Reporter
from ml.linking.model import Model
from ml.linking.parameters import MAX_RECORDS, LinkParameters
from ml.linking.pooling import Pools, rank_and_pool
from ml.linking.results import GroundTruth, JobDetails, link_and_report
from ml.linking.splits import LABELLED_PARTS, read_funnel
from ml.progress import Progress
from ml.traces.records import Source, read_metadata, read_timezone
from ml.traces.sampling import OwnerSample
from ml.traces.trajectories import Trajectories

TIME_TOLERANCE = pd.Timedelta(hours=1)  # times are often rounded to the hour
FAR_METRES = 50_000
SAME_IDS_LEVEL = 0.001  # the significance level at which matching ids count as the same people's
NO_SHARED_ID = (
    "No id is a candidate's, so the ids are taken for pseudonyms. If these people really are strangers, run again with "
    "“Check the ids” off (--no-check-ids)."
)


def link(parameters: LinkParameters, out: Path, reporter: Reporter, *, model: Path, dataset: Source) -> Metrics:
    progress = Progress(reporter)
    progress.part(0, 0.2, "Cutting trajectories")
    parameters.check({"dataset": read_metadata(dataset)})
    saved = Model.load(model)
    reporter.device(_device_name(saved))

    # No training has a negative seed. With the training's, the sample would be its candidates, and hold no stranger.
    sample = OwnerSample.draw(dataset, MAX_RECORDS, -1 - parameters.seed)
    funnel = read_funnel(dataset, sample, saved.settings, include_filled=parameters.include_filled)
    lengths = funnel.trajectories.table["length"]
    if lengths.max() < parameters.min_records:
        raise InputError(
            f"No trajectory has {parameters.min_records} records; the longest has {lengths.max()}. "
            "Lower 'Shortest trajectory'."
        )
    condition = f"of at least {parameters.min_records} records"
    funnel.keep(lengths >= parameters.min_records, f"Trajectories {condition}", f"No trajectory {condition}")
    unaligned = funnel.finish()
    venues = saved.venues
    trajectories = venues.align(unaligned)
    reporter.log(f"Linking {len(trajectories):,} trajectories to {len(saved.people):,} people.")

    notes = _mismatch_notes(saved, trajectories, read_timezone(dataset))
    if sample:
        notes.append(f"Only {sample} was linked, since the data set has over {MAX_RECORDS:,} records.")
    if not venues.has_same_ids(unaligned) and (unaligned.records["venue"] != "").any():
        notes.append("This data set does not use the model's venue ids, so venues were matched by position.")
    truth, same_ids = GroundTruth.from_ids(trajectories, saved.people, funnel.person_table), parameters.same_ids
    if same_ids and parameters.check_ids and (id_note := _check_ids(saved, trajectories, parameters.seed)):
        notes.append(id_note)
        same_ids = False
    if not same_ids:
        truth = truth.as_pseudonyms()
    if (was_trained_on := _was_trained_on(saved, trajectories, same_ids)).any():
        truth = truth.exclude(was_trained_on) if same_ids else truth
        notes.append(
            f"{was_trained_on.sum():,} of these trajectories are, or lie within an hour of, ones that the model was "
            "trained on with their people. Linking them proves nothing, and they are not scored."
        )
    is_scored_test = _was_tested(saved, trajectories) & (truth.labels >= 0)
    details = JobDetails(funnel.steps, saved.settings.is_transductive and bool(is_scored_test.any()), notes=notes)
    linking = progress.part(0.2, 1, "Linking")
    return link_and_report(
        out, saved, trajectories, truth, details, settings=parameters, progress=linking, is_sampled=bool(sample)
    )


def _device_name(model: Model) -> str:
    if model.settings.method == "counts":
        return "CPU"
    from ml.training.devices import best_device, device_name  # imports torch

    return device_name(best_device())


def _check_ids(model: Model, trajectories: Trajectories, seed: int) -> str | None:
    """A note if the ids seem to be pseudonyms, and None if they seem to be the candidates' own.

    Two files that both number their people from 1 share ids. Scores against those would wrongly call the data safe.
    """
    matching = trajectories.take(trajectories.labels(model.people) >= 0)
    if not len(matching):
        return NO_SHARED_ID if trajectories.table["person"].notna().any() else None
    pools = Pools.from_pseudonyms(matching.table["person"], matching.lengths, seed)
    _, pooled = rank_and_pool(model.counts, matching, matching.labels(model.people), pools, model.prior)
    named, ids = int((pooled.ranks[:, -1] == 1).sum()), len(pools.pseudonyms)
    p_value = binomtest(named, ids, 1 / len(model.people), alternative="greater").pvalue
    if named > ids / 2 or p_value < SAME_IDS_LEVEL:  # a few people alone could never reach the level
        return None
    return (
        f"The ids are taken for pseudonyms, and nothing is scored: of the {ids:,} that are also a candidate's, the "
        f"count linker links {named:,} to that candidate, which chance could explain. If they do mean the same people, "
        "run again with “Check the ids” off (--no-check-ids)."
    )


def _was_trained_on(model: Model, trajectories: Trajectories, same_ids: bool) -> np.ndarray:
    """Exact copies of what was trained on, and copies that an export has rounded or cut anew."""
    labelled = model.split[model.split["part"].isin(LABELLED_PARTS)].sort_values("started")
    is_copy = trajectories.table["fingerprint"].isin(labelled["fingerprint"]).to_numpy()
    if not same_ids:
        return is_copy
    table = trajectories.table[["person", "started", "ended"]].reset_index(names="row").dropna()
    queries = table.assign(at=(table["ended"] + TIME_TOLERANCE).dt.as_unit("us")).sort_values("at")
    spans = labelled.assign(at=labelled["started"].dt.as_unit("us"), until=labelled.groupby("person")["ended"].cummax())
    matched = pd.merge_asof(queries, spans[["person", "at", "until"]], on="at", by="person")
    overlaps = np.isin(
        np.arange(len(is_copy)), matched.loc[matched["until"] + TIME_TOLERANCE >= matched["started"], "row"]
    )
    # Published benchmarks fold all weeks into one, so their test trajectories overlap the others.
    return is_copy | (overlaps & ~_was_tested(model, trajectories))


def _was_tested(model: Model, trajectories: Trajectories) -> np.ndarray:
    tested = model.split.loc[model.split["part"] == "test", "fingerprint"]
    return trajectories.table["fingerprint"].isin(tested).to_numpy()


def _mismatch_notes(model: Model, trajectories: Trajectories, timezone: str) -> list[str]:
    notes = []
    if timezone != model.timezone:
        notes.append(
            f"The model learned hours in {model.timezone}, and this data set is in {timezone}. "
            "If both cover the same place, import this one again with the model's time zone."
        )
    longest = max((model.split["ended"] - model.split["started"]).max(), pd.Timedelta(days=1))
    if too_long := int((trajectories.table["ended"] - trajectories.table["started"] > 2 * longest).sum()):
        notes.append(
            f"{too_long:,} of the {len(trajectories):,} trajectories last far longer than any in training. If the "
            "file's trajectory ids start again for each person, these mix several people, and their links mean nothing."
        )
    metres, _ = model.counts.linker.venues.nearest(trajectories)
    if far := int((np.minimum.reduceat(metres, trajectories.starts) > FAR_METRES).sum()):
        notes.append(
            f"{far:,} of the {len(trajectories):,} trajectories lie over {FAR_METRES // 1000} km from anywhere that "
            "a candidate is known to have been, so their candidates are guesses."
        )
    return notes
