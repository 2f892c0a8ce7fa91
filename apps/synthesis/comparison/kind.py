from django.db.models import Q

from apps.catalog.models import Dataset, ZoneSet
from apps.jobs.registry import Input, Kind, Measure, Scoring
from apps.synthesis.comparison.page import page_context, write_report
from apps.synthesis.comparison.words import MEASURES, finding
from apps.synthesis.models import ComparedPerson
from ml.comparing.parameters import CompareParameters

IS_GENERATED = Q(origin=Dataset.Origin.GENERATED)
SCORING = Scoring(
    tuple(
        Measure(
            name,
            wording.title,
            f"{wording.help} A divergence in bits, so lower is closer. The floor is what real data scores.",
            {f"floor_{name}": "Floor"},
            is_share=False,
            lower_is_better=True,
            unit="bits" if name.startswith("jsd_") else "",
        )
        for name, wording in MEASURES.items()
    )
)

# It has no `forget`: its counts by zone and hour, less the records that stay, would be the erased person's visits.
COMPARE = Kind(
    name="compare",
    title="Compare",
    help="Set two data sets side by side, generated beside real or this month beside last, and score how they differ.",
    icon="arrows-diff",
    parameters=CompareParameters,
    entry_point="ml.comparing.compare:compare",
    queue="cpu",
    inputs=(
        Input(
            "real",
            Dataset,
            "The reference: real data, or last month's.",
            as_folder=True,
            suggested=~IS_GENERATED,
            title="Real",
        ),
        Input(
            "synthetic",
            Dataset,
            "Generated data, or any other.",
            as_folder=True,
            suggested=IS_GENERATED,
            title="Synthetic",
        ),
        Input("zones", ZoneSet, "For the maps and flows. Without one, H3 cells.", required=False, suggested=Q(pk=None)),
    ),
    tables={"people": ComparedPerson},
    result_template="synthesis/comparison/page.html",
    result_context=page_context,
    finding=finding,
    write_document=write_report,
    scoring=SCORING,
)
