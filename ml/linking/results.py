"""Link trajectories with a model, and write the table, the download and the report."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from ml.contract import Metrics
from ml.linking.counts import CountLinker
from ml.linking.model import Model
from ml.linking.parameters import GENERATIVE_METHODS, METHOD_LABELS, LinkParameters, TrainLinkerParameters
from ml.linking.people import describe_naming, people_table, write_people
from ml.linking.pooling import Pools, rank_and_pool
from ml.linking.ranking import FEWEST_TO_CALIBRATE, Explaining, Ranking
from ml.linking.scores import INTERVAL_METHOD, Scorer
from ml.linking.strangers import judge_answers, stranger_probabilities
from ml.linking.tables import trajectory_table, with_reasons, with_strangers, write_predictions
from ml.outputs import table_file, write_report
from ml.progress import Progress
from ml.traces.trajectories import Trajectories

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
    pseudonyms: pd.Series  # the id under which it is pooled with others, if any
    roster: pd.DataFrame  # as a funnel leaves it

    @classmethod
    def of(cls, trajectories: Trajectories, people: pd.Index, roster: pd.DataFrame) -> Self:
        labels, ids = trajectories.labels(people), trajectories.table["person"]
        return cls(labels, ids.notna().to_numpy() & (labels < 0), ids, roster)

    def under_pseudonyms(self) -> Self:
        """The ids still say which trajectories belong together, but not whose they are."""
        roster = self.roster.fillna({"why_not_assessed": "A pseudonym, so there is no known person to check against"})
        return self._replace(
            labels=np.full_like(self.labels, -1), strangers=np.zeros_like(self.strangers), roster=roster
        )

    def without(self, which: np.ndarray) -> Self:
        """These trajectories are neither scored nor pooled."""
        return self._replace(labels=np.where(which, -1, self.labels), pseudonyms=self.pseudonyms.mask(which))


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
    counts = model.counts.linker
    assert isinstance(counts, CountLinker)
    pools = Pools.of(truth.pseudonyms, trajectories.lengths, seed)
    linked = 0.1 if model.settings.method in GENERATIVE_METHODS else 0.8  # the share of the time; a t-SNE takes long
    linking = progress.part(0, linked, "Linking")
    ours, pooled = theirs, counts_pooled = rank_and_pool(
        model.method, trajectories, labels, pools, model.prior, linking
    )
    if model.settings.method != "counts":
        linking = progress.part(linked, linked + 0.05, "Linking by counts")
        theirs, counts_pooled = rank_and_pool(model.counts, trajectories, labels, pools, model.prior, linking)

    progress.part(linked + 0.05, 0.9, "Mapping the latent space")
    latents = _latents(model, trajectories, seed)
    progress.part(0.9, 1, "Writing the results")
    table = trajectory_table(trajectories, model.people, ours, theirs, latents)
    explaining = model.method.linker if isinstance(model.method.linker, Explaining) else counts
    table = with_reasons(table, explaining.reasons(trajectories, ours.candidates[:, 0]))
    answers = None
    if ours.strangeness is not None:
        strange = stranger_probabilities(ours.strangeness, settings.stranger_share)
        table = with_strangers(table, strange)
        answers = judge_answers(strange, theirs.probs[:, 0], labels >= 0, truth.strangers)
        answers["expected_share"] = settings.stranger_share
    pq.write_table(table, table_file(out, "trajectories"))
    write_predictions(out / PREDICTIONS_FILE, table)
    everyone = people_table(truth.roster, model.people, pools, pooled, counts_pooled)
    write_people(out, everyone)

    scored = labels[labels >= 0]
    scorer = Scorer(labels, people, seed) if len(scored) else None
    report = {
        "method": model.settings.method,
        "label": METHOD_LABELS[model.settings.method],
        "split": model.settings.split,
        "people": people,
        "trajectories": len(trajectories),
        "scored": len(scored),
        "naming": describe_naming(everyone, pools, pooled, counts_pooled) | {"chance": 1 / people},
        "scores": scorer.compare(ours, theirs) if scorer else None,
        "calibration_error": scorer.calibration_errors(ours, theirs) if scorer else None,
        "answers": answers,
        "interval_method": INTERVAL_METHOD,
        "by_length": scorer.by_length(ours, theirs, trajectories.table["length"].to_numpy()) if scorer else [],
        "unseen_venue_share": float((counts.venues.encode(trajectories) < 0).mean()),
        **vars(background),
        "notes": background.notes + _about_strangers(model, truth, ours) + _cautions(model, background, ours, labels),
    }
    write_report(out, report)
    progress.part(1, 1, "Done")
    return _metrics(report)


def _latents(model: Model, trajectories: Trajectories, seed: int) -> pd.DataFrame:
    columns = ["component", "x", "y"]
    if model.settings.method not in GENERATIVE_METHODS:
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
        expected, right = ranking.probs[labels >= 0, 0].mean(), (ranking.ranks[labels >= 0] == 1).mean()
        if right < expected / 2:
            notes.append(
                f"The linker expected {expected:.0%} of its links to be right, and {right:.0%} are. "
                "Either people's habits have changed, or some ids do not mean the same people as in training."
            )
    if 0 < (people := len(np.unique(scored))) < FEWEST_FOR_INTERVALS:
        notes.append(f"The number of people scored is only {people}, so the intervals are rough and may be too narrow.")
    return notes


def _metrics(report: dict[str, Any]) -> Metrics:
    metrics = {"people": report["people"], "trajectories": report["trajectories"], "scored": report["scored"]}
    naming = report["naming"]
    metrics |= {"people_assessed": naming["assessed"], "people_not_assessed": naming["people"] - naming["assessed"]}
    for pooled in naming["curve"][-1:]:
        metrics |= {"people_named": pooled["model"]["value"], "counts_people_named": pooled["counts"]["value"]}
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
