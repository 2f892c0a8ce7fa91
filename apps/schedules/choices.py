"""The sources that a step's input can have, with their labels."""

from collections.abc import Sequence

from apps.accounts.models import Project
from apps.catalog.models import Upload
from apps.jobs.registry import Input, Kind
from apps.schedules.series import all_series, series_name
from apps.schedules.steps import ASSET, INBOX, PREVIOUS, SERIES, STEP, EditorStep
from apps.schedules.validation import may_suit

Choices = list[tuple[str, str]]
EarlierSteps = Sequence[EditorStep]  # the steps before this one

MISSING_LABELS = {
    ASSET: "one that was deleted or moved, or no longer suits",
    SERIES: "a series that is empty, or whose newest does not suit",
    STEP: "the output of a step that no longer comes before this one",
    INBOX: "an inbox that is no longer allowed",
}


def choices(project: Project, kind: Kind, spec: Input, earlier: EarlierSteps) -> dict[str, Choices]:
    """The sources, by group. An upload is deleted once it is imported, so a file can only come from an inbox."""
    if spec.type is Upload:
        return {"An inbox": [(f"{INBOX}:{inbox.pk}", f"what is new in “{inbox}”") for inbox in project.inboxes.all()]}
    suitable = dict(spec.candidates(project).values_list("pk", "name"))
    series = [
        (
            f"{SERIES}:{key}",
            f"the newest “{series_name(newest.name) or '(a date)'}” (of {len(older) + 1}; now “{newest}”)",
        )
        for key, (newest, *older) in all_series(project, spec.type).items()
        if newest.pk in suitable
    ]
    return {
        "From an earlier step": outputs(spec, earlier),
        "From the run before": _own_outputs(kind, spec),
        "The newest of a series": series,
        "Always the same": [(f"{ASSET}:{pk}", f"“{name}”") for pk, name in suitable.items()],
    }


def outputs(spec: Input, earlier: EarlierSteps) -> Choices:
    noun = spec.type._meta.verbose_name
    return [
        (
            f"{STEP}:{key}:{output.name}",
            f"the {noun}{f' “{output.name}”' * (len(kind.outputs) > 1)} from step {number}, {kind.title}",
        )
        for number, (key, kind, _) in enumerate(earlier, 1)
        for output in kind.outputs
        if output.type is spec.type
    ]


def _own_outputs(kind: Kind, spec: Input) -> Choices:
    """The first run has none, so the input must be optional."""
    label = f"the {spec.type._meta.verbose_name} that this step made last time (at first, none)"
    is_optional = not (spec.required or spec.fallback)
    return [(f"{PREVIOUS}:{output.name}", label) for output in kind.outputs if is_optional and output.type is spec.type]


def label_of(groups: dict[str, Choices], source: str) -> str | None:
    return next((label for group in groups.values() for value, label in group if value == source), None)


def missing_label(source: str) -> str:
    return MISSING_LABELS.get(source.partition(":")[0], "something unknown")


def default_sources(project: Project, kind: Kind, earlier: EarlierSteps) -> dict[str, str]:
    """A new step's inputs. Those of one type take the latest outputs in order, so real comes before synthetic."""
    sources: dict[str, str] = {}
    needed = [spec for spec in kind.inputs if spec.required]
    for type in {spec.type for spec in needed}:
        specs = [spec for spec in needed if spec.type is type]
        offered = (
            choices(project, kind, specs[0], earlier)["An inbox"][:1] if type is Upload else outputs(specs[0], earlier)
        )
        suitable = [source for source, _ in offered if may_suit(specs[-1], source, earlier)]
        sources |= {spec.name: source for spec, source in zip(specs[::-1], suitable[::-1], strict=False)}
    return sources
