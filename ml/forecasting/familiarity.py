"""Whether a data set is like the one that a model learnt from."""

from collections.abc import Iterator

from ml.contract import InputError
from ml.forecasting.description import Description
from ml.traces.slots import Sightings

LEAST_FAMILIAR = 0.05
WORTH_A_NOTE = 0.9


def check_familiarity(description: Description, familiar: int, known: int, spanned: int) -> Iterator[str]:
    """From counts of slots: in the vocabulary, in any zone, and in all. H3 cells cover every city, not only its own."""
    share = familiar / known
    if share < LEAST_FAMILIAR:
        raise InputError(
            f"Only {share:.1%} of these people's slots lie in zones that the model has learnt, so it would move them "
            "to another area. Choose a model of this area, or fine-tune this one on the data."
        )
    if share < WORTH_A_NOTE:
        yield f"{1 - share:.0%} of these people's slots lie in zones that the model has not learnt."
    if sparseness := _sparseness(description, known, spanned):
        yield f"{sparseness}, so its probabilities may not hold here."


def count_dense(description: Description, sightings: Sightings) -> int:
    """The people who are seen in enough slots, over a day at least, to be like those that the model learnt from."""
    slots = sightings.located().table.groupby("person")["slot"]
    spanned = (slots.max() - slots.min() + 1).clip(lower=description.clock.day)
    return int((slots.size() / spanned > description.settings["min_occupancy"]).sum())


def require_dense(description: Description, known: int, spanned: int, dense: int) -> None:
    """Sparse people among dense ones pass, since the data that a model learnt from usually holds both."""
    if not dense and (sparseness := _sparseness(description, known, spanned)):
        raise InputError(
            f"{sparseness}, and nobody here is seen that often. Fine-tune it on this data with a lower “Least "
            "occupancy”, or choose “Allow sparse data” and check the score against the baselines."
        )


def _sparseness(description: Description, known: int, spanned: int) -> str:
    if (occupancy := known / spanned) >= (least := description.settings["min_occupancy"]) / 2:
        return ""
    return (
        f"These people's zone is known in only {occupancy:.0%} of their slots. The model learnt from people "
        f"above {least:.0%}"
    )
