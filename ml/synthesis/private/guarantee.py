"""What an epsilon promises, in words for whoever holds a release. The web process imports this, so it stays light."""

import math
import re

PRIOR = 0.01  # an attacker's belief, before the release, that one person is in the data
# The largest epsilon of each grade.
GRADES = {
    1: "a strong guarantee",
    3: "a moderate guarantee",
    6: "a weak guarantee",
    math.inf: "next to no guarantee",
}
WEAK_ABOVE = 3
NEARLY_ALL = 0.999
NOTICE_FILE = "NOTICE.txt"
SUPPRESSION_WARNING = (
    "Suppression guarantees nothing, and the privacy budget does not count it. The counts are exact, so two exports "
    "that differ by a day or a zone can give away one person's visits."
)
PRIVATE_CONTENTS = (
    "The records show roughly how busy the main zones are by weekday and hour, and the largest flows between them. "
    "Each lies at the centre of its zone, on a random date of the period. Small counts may be noise, a missing zone "
    "may have had visitors, and a generated person has no home or habits."
)
CLASSICAL_WARNING = (
    "This method guarantees nothing. It is a baseline for the networks: the model and all that it generates are "
    "still personal data."
)


def grade(epsilon: float) -> str:
    return next(words for most, words in GRADES.items() if epsilon <= most)


def describe_epsilon(epsilon: float) -> str:
    """Whole sentences, the grade first. Both bounds follow from Bayes' rule with a likelihood ratio of e^ε."""
    right, sure = (prior / (prior + (1 - prior) * math.exp(-epsilon)) for prior in (0.5, PRIOR))
    return (
        f"Epsilon {epsilon:g} for each person is {grade(epsilon)}. An attacker who must guess whether someone is in "
        f"the data, at even odds, can be right {_at_most(right)} of the time, where a coin is right 50%. "
        f"One who thought it {PRIOR:.0%} likely can become {_at_most(sure)} sure."
    ) + " Do not rely on it alone: guard what it covers as personal data." * (epsilon > WEAK_ABOVE)


def epsilon_in(label: str) -> float | None:
    """Data that a private model generated has its epsilon in the label of its provenance: "Private chain (ε = 3)"."""
    found = re.search(r"\(ε = ([\d.]+)\)", label)
    return float(found[1]) if found else None


def _at_most(share: float) -> str:
    if share > NEARLY_ALL:
        return f"more than {NEARLY_ALL:.1%}"
    return f"up to {math.ceil(share * 1000) / 10:g}%"  # a bound is rounded up
