from apps.catalog.models import Dataset, ZoneSet
from apps.core.tags import counted
from apps.jobs.models import Job
from apps.jobs.registry import Kind, Output, register
from apps.synthesis.audit.kind import AUDIT
from apps.synthesis.comparison.kind import COMPARE
from apps.synthesis.generating import GENERATE, TRAIN_GENERATOR
from apps.synthesis.releasing import EXPORT_COUNTS
from ml.simulation.parameters import CityParameters


def _city_finding(job: Job) -> str:
    metrics = job.metrics
    return (
        f"{metrics['people']:,} simulated people left {counted(metrics['checkins'], 'check-in')} and "
        f"{counted(metrics['fixes'], 'phone fix,phone fixes')} in {counted(metrics['zones'], 'neighbourhood')}."
    )


register(
    Kind(
        name="simulate-city",
        title="Simulate a city",
        help="Invent people with homes, jobs, habits and gaps in coverage, to try methods where the truth is known.",
        icon="building-community",
        parameters=CityParameters,
        entry_point="ml.simulation.city:simulate_city",
        queue="cpu",
        saving_share=0.6,
        outputs=(
            Output("checkins", Dataset, "Simulated check-ins", Dataset.Origin.SIMULATED),
            Output("phones", Dataset, "Simulated phone traces", Dataset.Origin.SIMULATED),
            Output("anonymous", Dataset, "Simulated anonymous week", Dataset.Origin.SIMULATED),
            Output("neighbourhoods", ZoneSet, "Simulated neighbourhoods"),
        ),
        result_template="synthesis/city_result.html",
        finding=_city_finding,
    )
)

for kind in (TRAIN_GENERATOR, GENERATE, COMPARE, AUDIT, EXPORT_COUNTS):
    register(kind)
