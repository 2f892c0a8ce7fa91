"""What makes generated data personal whatever the attacks score. These are counts, so no sample is too small."""

from ml.evaluation.audit.groups import Groups
from ml.evaluation.audit.statistics import Row
from ml.evaluation.parameters import RARE_PLACE_MAX_VISITORS


def personal_data(groups: Groups) -> dict[str, Row]:
    return {"stand_ins": _stand_ins(groups), "real_rare_places": _real_rare_places(groups)}


def _stand_ins(groups: Groups) -> Row:
    """Generated people who took their days and lengths, or their start, from one real person."""
    people = groups.generated["person"].nunique()
    return _counted(people if groups.provenance.aliases is not None else 0, people)


def _real_rare_places(groups: Groups) -> Row:
    """Places that the model can only know from the few people who went there.

    A private model has none: its zones were fixed before it read a record, and noise alone fills some.
    """
    visitors = groups.visitors[groups.generated["place"].unique()]
    rare = visitors[visitors.between(1, RARE_PLACE_MAX_VISITORS) & (groups.provenance.domain is None)]
    return _counted(len(rare), len(visitors)) | {"of_one": int((rare == 1).sum())}


def _counted(count: int, total: int) -> Row:
    return {"count": int(count), "total": int(total), "grade": "failed" if count else "passed"}
