"""How well the answer "nobody I know" tells strangers from candidates, beside the count linker's own doubt."""

from typing import Any

import numpy as np
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from ml.linking.parameters import STRANGER_THRESHOLD


def stranger_probabilities(evidence: np.ndarray, expected_share: float) -> np.ndarray:
    """Bayes' rule, from the log of how much likelier each trajectory is for a stranger than for a candidate."""
    return expit(evidence + logit(expected_share))


def judge_answers(
    probabilities: np.ndarray, counts_confidence: np.ndarray, known: np.ndarray, strangers: np.ndarray
) -> dict[str, Any]:
    """``known`` and ``strangers`` mark the trajectories that are sure to be one or the other.

    The count linker gets to refuse its least sure links, up to as many of the candidates' as the model refuses.
    """
    nobody = probabilities > STRANGER_THRESHOLD
    answers: dict[str, Any] = {
        "nobody": int(nobody.sum()),
        "known": int(known.sum()),
        "strangers": int(strangers.sum()),
    }
    if known.any():
        answers["false_alarms"] = float(nobody[known].mean())
    if strangers.any():
        answers["caught"] = float(nobody[strangers].mean())
    if known.any() and strangers.any():
        refused = counts_confidence < np.append(np.sort(counts_confidence[known]), np.inf)[nobody[known].sum()]
        judged = known | strangers
        answers |= {
            "counts_false_alarms": float(refused[known].mean()),
            "counts_caught": float(refused[strangers].mean()),
            "auc": float(roc_auc_score(strangers[judged], probabilities[judged])),
            "counts_auc": float(roc_auc_score(strangers[judged], -counts_confidence[judged])),
        }
    return answers
