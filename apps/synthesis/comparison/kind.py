from collections.abc import Mapping

from django.db.models import Q

from apps.catalog.models import Asset, Dataset, ZoneSet
from apps.jobs.checking import metadata_of
from apps.jobs.lineage import Lineage
from apps.jobs.registry import Input, Kind, Measure, Scoring
from apps.synthesis.comparison.page import page_context, write_report
from apps.synthesis.comparison.words import MEASURES, finding
from apps.synthesis.history import is_linked, linked_dataset, source_link, training_link
from apps.synthesis.models import ComparedPerson
from ml.contract import InputError
from ml.evaluation.parameters import CompareParameters, require_size
from ml.traces.provenance import PROVENANCE_FILE

IS_GENERATED = Q(origin=Dataset.Origin.GENERATED)
IN_BITS = " A divergence in bits, so lower is closer."
SCORING = Scoring(
    tuple(
        Measure(
            name,
            wording.title,
            f"{wording.help}{IN_BITS * ('jsd_' in name)} The floor is what real data scores.",
            {f"floor_{name}": "Floor"},
            is_share=False,
            lower_is_better="jsd_" in name,
            unit="bits" if "jsd_" in name else "",
        )
        for name, wording in MEASURES.items()
    )
)


def _own_real_data(inputs: Mapping[str, Asset]) -> Asset | None:
    synthetic = inputs.get("synthetic")
    return synthetic and linked_dataset(source_link(synthetic), synthetic)


def _counterpart(inputs: Mapping[str, Asset]) -> Asset | None:
    """The newest data set generated from the real one, or else the newest other that is not generated."""
    if not (real := inputs.get("real")):
        return None
    copies = Dataset.objects.filter(pk__in=[each.pk for each in Lineage(real.project).generated_from([real])])
    own = next((each for each in copies.order_by("-pk") if is_linked(training_link(each), real)), None)
    return own or Dataset.objects.filter(~IS_GENERATED, project=real.project_id).exclude(pk=real.pk).first()


def _check(inputs: Mapping[str, Asset], parameters: CompareParameters) -> None:
    if "real" not in inputs:
        link = source_link(synthetic := inputs["synthetic"])
        cause = f"came from “{link.asset}”, which is gone" if link else "was not made from another data set here"
        raise InputError(f"“{synthetic}” {cause}. Choose the data set to compare it with as “Real” (--real).", "real")
    if PROVENANCE_FILE not in inputs["synthetic"].files:  # beside a generator's own data, a sample of people is read
        for role in ("real", "synthetic"):
            require_size(role, metadata_of(inputs[role]).records)


def _lineage(inputs: Mapping[str, Asset]) -> dict[str, bool]:
    return {"is_training_data": is_linked(training_link(inputs["synthetic"]), inputs["real"])}


# It has no `forget`: its counts by zone and hour, less the records that stay, would be the erased person's visits.
COMPARE = Kind(
    name="compare",
    title="Compare",
    help="Set two data sets side by side, generated beside real or this month beside last, and score how they differ.",
    icon="arrows-diff",
    parameters=CompareParameters,
    entry_point="ml.evaluation.compare.job:compare",
    queue="cpu",
    inputs=(
        Input(
            "real",
            Dataset,
            "The reference, such as last month's data. Automatic is the data that the other was made from.",
            required=False,
            as_folder=True,
            fallback=_own_real_data,
            preselect=_own_real_data,
            suggested=~IS_GENERATED,
            title="Real",
        ),
        Input(
            "synthetic",
            Dataset,
            "Generated data, or any other.",
            as_folder=True,
            preselect=_counterpart,
            suggested=IS_GENERATED,
            title="Synthetic",
        ),
        Input("zones", ZoneSet, "For the maps and moves. Without one, H3 cells.", required=False, suggested=Q(pk=None)),
    ),
    check=_check,
    arguments=_lineage,
    tables={"people": ComparedPerson},
    result_template="synthesis/comparison/page.html",
    result_context=page_context,
    finding=finding,
    write_document=write_report,
    scoring=SCORING,
)
