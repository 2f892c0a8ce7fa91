"""Links generated people to real ones, with a linker that learns members and control alike."""

import numpy as np
import pandas as pd

from ml.contract import Reporter
from ml.evaluation.audit.groups import Groups
from ml.evaluation.audit.statistics import HARMFUL_LEAD, Row, contrast, rate
from ml.evaluation.parameters import AuditParameters
from ml.linking.counts import CountLinker
from ml.linking.parameters import TrainLinkerParameters
from ml.linking.ranking import CalibratedLinker, calibrate, rank_candidates
from ml.linking.splits import TrainingSplits
from ml.progress import Progress
from ml.traces.trajectories import Trajectories

MOST_CANDIDATES = 200  # of each side
MOST_GENERATED = 1000
MOST_LEARNT, MOST_LINKED = 40, 20  # trajectories of one person
VALIDATING = 10  # one trajectory in this many
SURE = 0.5  # the mean probability over a generated person's trajectories
# Of the candidates, named however unsure the linker is: jitter lowers its probabilities, not its ranks.
NAMED_SHARE = 0.1


def link_generated(groups: Groups, settings: AuditParameters, random: np.random.Generator, progress: Progress) -> Row:
    is_member = groups.is_member.sample(frac=1, random_state=random).groupby(groups.is_member).head(MOST_CANDIDATES)
    is_member = is_member.sort_index()
    people, generated = groups.people[is_member.index], groups.generated_trajectories
    # A generated person who stands for a real one goes by that one's id here, which the linker never sees.
    stands_for = groups.provenance.is_paired
    asked = people if stands_for else random.permutation(generated.table["person"].unique())[:MOST_GENERATED]
    tested = _some(generated, asked, MOST_LINKED, random)
    if not len(tested):
        return contrast(pd.Series([], dtype=float), is_member)

    linker = _fit(_some(groups.real_trajectories, people, MOST_LEARNT, random), people, settings, random, progress)
    ranking = rank_candidates(linker, tested, np.full(len(tested), -1), len(people))
    owners = tested.table["person"]
    votes = ranking.probs / owners.groupby(owners).transform("size").to_numpy()[:, None]
    pairs = [owners.to_numpy().repeat(votes.shape[1]), ranking.candidates.ravel()]
    pooled = pd.Series(votes.ravel()).groupby(pairs).sum().sort_values(kind="stable")
    best = pooled.rename_axis(["person", "candidate"]).reset_index(name="probability").groupby("person").last()
    sureness = best.groupby("candidate")["probability"].max()
    named = sureness.index[(sureness > SURE) | (sureness.rank(ascending=False) <= NAMED_SHARE * len(people))]
    row = contrast(pd.Series(np.isin(np.arange(len(people)), named), is_member.index), is_member)
    if stands_for:
        row |= {"right": rate(np.asarray(people[best["candidate"]] == best.index, float)), "chance": 1 / len(people)}
        if row["right"]["low"] > row["chance"] + HARMFUL_LEAD:
            row["grade"] = "failed"
    return row


def _some(part: Trajectories, people: pd.Index | np.ndarray, most: int, random: np.random.Generator) -> Trajectories:
    theirs = part.table[part.table["person"].isin(people)].sample(frac=1, random_state=random)
    return part.take(np.sort(theirs.groupby("person").head(most).index)).thin(TrainLinkerParameters().max_length)


def _fit(
    lessons: Trajectories, people: pd.Index, settings: AuditParameters, random: np.random.Generator, progress: Progress
) -> CalibratedLinker:
    validates = (random.permutation(len(lessons)) % VALIDATING == 0) & lessons.table["person"].duplicated()
    train, validation = lessons.take(~validates), lessons.take(validates)
    if settings.linker == "counts" or not len(validation):
        trial = calibrate(CountLinker.fit(train, people), validation, validation.labels(people), len(people))
        return CalibratedLinker(CountLinker.fit(lessons, people), trial.temperature)
    from ml.linking.best.linker import fit_best  # only this needs torch

    parts = TrainingSplits(train, validation, lessons.anonymous().take(slice(0)), people)
    training = TrainLinkerParameters(method="best", seed=settings.seed)
    return fit_best(parts, training, Reporter(), progress, 0.0, by_time=False)[0]
