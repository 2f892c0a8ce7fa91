"""Saved mappings. A job saves its own once it has succeeded, since only then is it known what its file showed."""

from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import Any

from pydantic import ValidationError

from apps.accounts.models import Project
from apps.jobs.models import Job
from apps.jobs.registry import Kind
from ml.contract import mention

FALLBACKS = "fallbacks"  # the setting, and the key of a report, with what a later file may not show
REPLACE = "Replace the mapping"


def is_taken(project: Project, kind: Kind, name: str, parameters: dict[str, Any]) -> bool:
    """Whether other settings have this name already, or will once a running job has saved them."""
    saving = project.jobs.filter(kind=kind.name, save_mapping=name, state__in=Job.ACTIVE)
    others = [*(kind.changed(job.parameters) for job in saving), *_saved(project, kind, name)]
    return not all(_is_same(other, kind.changed(parameters)) for other in others)


def name_taken(name: str) -> str:
    return (
        f"There is already a mapping named “{name}”, with other settings. "
        f"Choose another name, or set {mention(REPLACE, 'replace_mapping')}."
    )


def save_mapping(job: Job) -> None:
    kind, fallbacks = job.declaration, job.report.get(FALLBACKS)
    for saved in _saved(job.project, kind, job.save_mapping):
        if _is_same(saved, kind.changed(job.parameters)):
            fallbacks = _agreed(kind, saved.get(FALLBACKS), fallbacks)
    parameters = kind.changed(job.parameters | {FALLBACKS: fallbacks})
    job.project.mappings.update_or_create(kind=job.kind, name=job.save_mapping, defaults={"parameters": parameters})


def _saved(project: Project, kind: Kind, name: str) -> list[dict[str, Any]]:
    return list(project.mappings.filter(kind=kind.name, name=name).values_list("parameters", flat=True))


def _is_same(saved: Mapping[str, Any], changed: Mapping[str, Any]) -> bool:
    """Whether it was saved from these settings, to which its file added its fallbacks."""
    return {FALLBACKS: None, **saved} == {FALLBACKS: saved.get(FALLBACKS), **changed}


def _agreed(kind: Kind, *fallbacks: str | None) -> str | None:
    """The union of both files' fallbacks, without those that contradict each other."""
    words = {word for text in fallbacks if text for word in text.replace(",", " ").split()}
    opposites = {word for pair in combinations(words, 2) if not _go_together(kind, pair) for word in pair}
    return ", ".join(sorted(words - opposites)) or None


def _go_together(kind: Kind, words: Iterable[str]) -> bool:
    try:
        kind.parameters.model_validate({FALLBACKS: ", ".join(words)})
    except ValidationError:
        return False
    return True
