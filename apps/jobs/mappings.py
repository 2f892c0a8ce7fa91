"""Saved mappings. A job saves its own once it has succeeded, since only then is it known what its file showed."""

from collections.abc import Mapping
from typing import Any

from apps.accounts.models import Project
from apps.jobs.models import Job
from apps.jobs.registry import Kind
from ml.contract import mention

FALLBACKS = "fallbacks"  # the setting, and the key of a report, with what a later file may not show
REPLACE = "Replace the mapping"


def saved_as(project: Project, kind: Kind, name: str) -> dict[str, Any] | None:
    """The settings of the mapping of this name, also where the job that saves it has not ended yet."""
    if job := project.jobs.filter(kind=kind.name, save_mapping=name, state__in=Job.ACTIVE).first():
        return kind.changed(job.parameters)
    return project.mappings.filter(kind=kind.name, name=name).values_list("parameters", flat=True).first()


def is_same(saved: Mapping[str, Any], changed: Mapping[str, Any]) -> bool:
    """Whether it was saved from these settings, to which its file added its fallbacks."""
    return {FALLBACKS: None, **saved} == {FALLBACKS: saved.get(FALLBACKS), **changed}


def name_taken(name: str) -> str:
    return (
        f"There is already a mapping named “{name}”, with other settings. "
        f"Choose another name, or set {mention(REPLACE, 'replace_mapping')}."
    )


def save_mapping(job: Job) -> None:
    parameters = job.declaration.changed(job.parameters | {FALLBACKS: job.report.get(FALLBACKS)})
    job.project.mappings.update_or_create(kind=job.kind, name=job.save_mapping, defaults={"parameters": parameters})
