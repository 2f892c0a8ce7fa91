"""Link trajectories with a model, and write the table, the download and the report."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from ml.contract import Metrics
from ml.linking.model import Model
from ml.linking.parameters import GENERATIVE, METHOD_LABELS, LinkParameters, TrainLinkerParameters
from ml.linking.ranking import FEWEST_TO_CALIBRATE, Explaining, Ranking, rank
from ml.linking.scores import INTERVAL_METHOD, Scorer
from ml.linking.strangers import judge_answers, stranger_probabilities
from ml.linking.tables import trajectory_table, with_reasons, with_strangers, write_predictions
from ml.linking.trajectories import Trajectories
from ml.outputs import table_file, write_report
from ml.progress import Progress

PREDICTIONS_FILE = "predictions.csv"
FEWEST_FOR_INTERVALS = 20  # people


@dataclass(frozen=True)
class Background:
    """The parts of the report that only the job itself knows."""

    funnel: list[dict[str, Any]]
    transductive: bool = False
    parts: dict[str, int] | None = None
    shortlist: dict[str, float] | None = None
    training: dict[str, float] | None = None
    notes: list[str] = field(default_factory=list)


class Truth(NamedTuple):
    labels: np.ndarray  # the true person of each trajectory that is to be scored, and -1 for the others
    strangers: np.ndarray  # whether it is known to be of someone who is not a candidate

    @classmethod
    def of(cls, trajectories: Trajectories, people: pd.Index) -> Self:
        labels = trajectories.labels(people)
        return cls(labels, trajectories.table["person"].notna().to_numpy() & (labels < 0))


def write_results(
    out: Path,
    model: Model,
    trajectories: Trajectories,
    truth: Truth,
    background: Background,
    *,
    settings: TrainLinkerParameters | LinkParameters,
    progress: Progress,
) -> Metrics:
    people, labels, seed = len(model.people), truth.labels, settings.seed
    ours = rank(model.method, trajectories, labels, people, progress.part(0, 0.1, "Linking"))
    theirs = ours
    if model.settings.method != "counts":
        theirs = rank(model.counts, trajectories, labels, people, progress.part(0.1, 0.2, "Linking by counts"))

    progress.part(0.2, 0.9, "Mapping the latent space")
    latents = _latents(model, trajectories, seed)
    progress.part(0.9, 1, "Writing the results")
    table = trajectory_table(trajectories, model.people, ours, theirs, latents)
    if isinstance(linker := model.method.linker, Explaining):
        table = with_reasons(table, linker.reasons(trajectories, ours.candidates[:, 0]))
    answers = None
    if ours.strangeness is not None:
        strange = stranger_probabilities(ours.strangeness, settings.stranger_share)
        table = with_strangers(table, strange)
        answers = judge_answers(strange, theirs.probabilities[:, 0], labels >= 0, truth.strangers)
        answers["expected_share"] = settings.stranger_share
    pq.write_table(table, table_file(out, "trajectories"))
    write_predictions(out / PREDICTIONS_FILE, table)

    scored = labels[labels >= 0]
    scorer = Scorer(labels, people, seed) if len(scored) else None
    report = {
        "method": model.settings.method,
        "label": METHOD_LABELS[model.settings.method],
        "split": model.settings.split,
        "people": people,
        "trajectories": len(trajectories),
        "scored": len(scored),
        "scores": scorer.compare(ours, theirs) if scorer else None,
        "calibration_error": scorer.calibration_errors(ours, theirs) if scorer else None,
        "answers": answers,
        "interval_method": INTERVAL_METHOD,
        "by_length": scorer.by_length(ours, theirs, trajectories.table["length"].to_numpy()) if scorer else [],
        "unseen_venue_share": float((model.counts.linker.venues.find(trajectories) < 0).mean()),
        **vars(background),
        "notes": background.notes + _about_strangers(model, truth, ours) + _cautions(model, background, ours, labels),
    }
    write_report(out, report)
    progress.part(1, 1, "Done")
    return _metrics(report)


def _latents(model: Model, trajectories: Trajectories, seed: int) -> pd.DataFrame:
    columns = ["component", "x", "y"]
    if model.settings.method not in GENERATIVE:
        return pd.DataFrame(np.nan, range(len(trajectories)), columns)
    from ml.linking.latent_map import latent_map  # only this needs torch

    return latent_map(model.method.linker, trajectories, seed).reindex(columns=columns)


def _about_strangers(model: Model, truth: Truth, ranking: Ranking) -> list[str]:
    can_tell, notes = ranking.strangeness is not None, []
    if strangers := truth.strangers.sum():
        notes.append(
            f"{strangers:,} of the {len(truth.strangers):,} trajectories belong to people who are not candidates. "
            + (
                "They count only in “Nobody I know”."
                if can_tell
                else "They are linked to someone else, and are not scored."
            )
        )
    if model.settings.method == "best" and not can_tell:
        notes.append("There were too few people or trajectories to learn the answer “nobody I know”.")
    subject = "The scores and the candidates' probabilities" if can_tell else "Probabilities"
    return [*notes, f"{subject} assume that each trajectory belongs to one of the {len(model.people):,} candidates."]


def _cautions(model: Model, background: Background, ranking: Ranking, labels: np.ndarray) -> list[str]:
    notes = []
    if background.transductive:
        notes.append(
            "Transductive: training saw the test trajectories, but not whose they are. "
            "On new data, accuracy may be lower."
        )
    if (model.split["part"] == "validation").sum() < FEWEST_TO_CALIBRATE:
        notes.append("The validation part was too small to calibrate on, so read probabilities only as an order.")
    scored = labels[labels >= 0]
    if len(scored) >= FEWEST_TO_CALIBRATE:
        expected, right = ranking.probabilities[labels >= 0, 0].mean(), (ranking.ranks[labels >= 0] == 1).mean()
        if right < expected / 2:
            notes.append(
                f"The linker expected {expected:.0%} of its links to be right, and {right:.0%} are. "
                "Either people's habits have changed, or the ids do not mean the same people as in training."
            )
    if 0 < (people := len(np.unique(scored))) < FEWEST_FOR_INTERVALS:
        notes.append(f"The number of people scored is only {people}, so the intervals are rough and may be too narrow.")
    return notes


def _metrics(report: dict[str, Any]) -> Metrics:
    metrics = {"people": report["people"], "trajectories": report["trajectories"], "scored": report["scored"]}
    for name, score in (report["scores"] or {}).items():
        metrics |= {name: score["model"]["value"], f"counts_{name}": score["counts"]["value"]}
    if errors := report["calibration_error"]:
        metrics |= {"calibration_error": errors["model"], "counts_calibration_error": errors["counts"]}
    if "auc" in (answers := report["answers"] or {}):
        metrics |= {"stranger_auc": answers["auc"], "counts_stranger_auc": answers["counts_auc"]}
    if report["shortlist"]:
        metrics["shortlist_recall"] = report["shortlist"]["recall"]
    if report["training"]:
        metrics["epoch_seconds"] = report["training"]["epoch_seconds"]
    return metrics
