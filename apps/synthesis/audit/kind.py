from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django.db.models import Q, QuerySet

from apps.catalog import storage
from apps.catalog.models import Asset, Dataset, SavedModel
from apps.core.scratch import scratch_folder
from apps.jobs.checking import metadata_of
from apps.jobs.models import Job, Link
from apps.jobs.registry import Input, Kind, Measure, Scoring
from apps.synthesis.audit.page import page_context, write_report
from apps.synthesis.audit.words import TESTS, finding, headline_auc
from apps.synthesis.history import is_linked, linked_dataset, model_link, training_link
from ml.contract import InputError
from ml.evaluation.parameters import AuditParameters, member_and_control_parts, require_size
from ml.traces.provenance import ALIASES_FILE, Provenance

IS_PRIVATE = Q(method="private")


def _made_by(jobs: QuerySet[Job]) -> QuerySet[Any]:
    return Link.objects.filter(job__in=jobs, is_output=True).values("asset")


def _has_no_control() -> Q:
    """As far as rows tell: a copy of a model whose control share was 0, and an import, which has no provenance."""
    models = _made_by(Job.objects.filter(parameters__control_share=0))
    return Q(pk__in=_made_by(Job.objects.filter(kind="generate", links__asset__in=models))) | Q(files=[])


def _training_data(inputs: Mapping[str, Asset]) -> Asset | None:
    synthetic = inputs.get("synthetic")
    return synthetic and linked_dataset(training_link(synthetic), synthetic)


def _private_model(inputs: Mapping[str, Asset]) -> Asset | None:
    if (synthetic := inputs.get("synthetic")) and (link := model_link(synthetic)):
        return SavedModel.objects.filter(IS_PRIVATE, pk=link.asset_id, project=synthetic.project_id).first()
    return None


def _check(inputs: Mapping[str, Asset], parameters: AuditParameters) -> None:
    """On other data the members would be no members, and any generator would pass."""
    synthetic, real = inputs["synthetic"], inputs.get("real")
    with suppress(OSError), scratch_folder("provenance") as folder:  # if the storage is away, the job checks this
        storage.fetch(synthetic.folder, set(synthetic.files) - {ALIASES_FILE}, folder)
        member_and_control_parts(Provenance.read(folder))
    require_size("synthetic", metadata_of(synthetic).records)
    link = training_link(synthetic)
    if not real:
        cause = f"The model learnt from “{link.asset}”, which" if link else "The data that the model learnt from"
        raise InputError(f"{cause} is gone. Import it again, and choose it as “Real”.", "real")
    if link and not is_linked(link, real):
        raise InputError(
            f"The model learnt from “{link.asset}”, and “{real}” holds other records. Choose the former.", "real"
        )
    if (model := inputs.get("model")) and not is_linked(model_link(synthetic), model):
        raise InputError(f"“{model}” did not generate “{synthetic}”. Leave the model to be found by itself.", "model")


def _intervals(report: dict[str, Any]) -> dict[str, Any]:
    intervals = {"membership_auc": headline_auc(report), "usefulness": report["usefulness"]}
    intervals |= {name: row.get("members") for name, row in report["tests"].items()}
    return {name: interval for name, interval in intervals.items() if interval}


SCORING = Scoring(
    (
        Measure(
            "membership_auc",
            "Membership AUC",
            "How well the strongest attack tells members from the control.",
            {"chance_auc": "A coin"},
            is_share=False,
            lower_is_better=True,
        ),
        Measure("usefulness", "Usefulness", "Of what real data shares with the control, by district and hour."),
        *(
            Measure(name, title, help, {f"control_{name}": "Control"}, lower_is_better=True)
            for name, (title, help) in TESTS.items()
        ),
    ),
    intervals=_intervals,
)

# It has no `forget`: the attacks on the others used the erased person's records.
AUDIT = Kind(
    name="audit",
    title="Audit",
    help="Attack a generated data set, to learn what it gives away about the people whom its model learnt from.",
    icon="shield-search",
    parameters=AuditParameters,
    entry_point="ml.evaluation.audit.job:audit",
    queue="gpu",
    inputs=(
        Input(
            "synthetic",
            Dataset,
            "From a model that was trained with a control share.",
            only=Q(origin=Dataset.Origin.GENERATED),
            unless="was not generated here.",
            hidden=_has_no_control(),
            as_folder=True,
            title="Generated",
        ),
        Input(
            "real",
            Dataset,
            "Automatic is what the model was trained on.",
            required=False,
            as_folder=True,
            fallback=_training_data,
            suggested=Q(pk=None),
            title="Real",
        ),
        Input(
            "model",
            SavedModel,
            "A private model's tables may be handed out, so they are attacked too. Automatic is the data's own model.",
            only=IS_PRIVATE,
            unless="is not private. Its files name people, so there is nothing to attack: never hand them out.",
            required=False,
            takes_marked=True,
            fallback=_private_model,
            suggested=Q(pk=None),
        ),
    ),
    check=_check,
    result_template="synthesis/audit/page.html",
    result_context=page_context,
    finding=finding,
    alarm=lambda job: "The generated data gives people away." if job.metrics.get("failed") else "",
    write_document=write_report,
    scoring=SCORING,
)
