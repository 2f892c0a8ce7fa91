"""The steps that the editor opens with, and what its buttons do to them."""

from typing import Any

from django.core.exceptions import BadRequest
from django.http import QueryDict

from apps.accounts.models import Project
from apps.catalog.models import Upload
from apps.jobs.models import Job
from apps.jobs.registry import all_kinds
from apps.schedules import choices
from apps.schedules.models import Inbox, StartedStep
from apps.schedules.steps import ASSET, INBOX, STEP, EditorStep

MAX_STEPS = 12


def from_job(project: Project, job: Job) -> EditorStep:
    kind, taken = job.declaration, {link.role: link.asset for link in job.inputs}
    sources = choices.default_sources(project, kind, [])
    for slot in kind.inputs:
        # What was found automatically stays automatic, so that it follows the other inputs if they are changed.
        automatic = slot.fallback and slot.fallback(taken)
        if slot.type is not Upload and (asset := taken.get(slot.name)) and not (automatic and automatic.pk == asset.pk):
            sources[slot.name] = f"{ASSET}:{asset.pk}"
    if started := StartedStep.objects.filter(job=job).first():
        step = started.run.chain[started.position]
        for slot, sort, which in step.sources():
            if sort == INBOX:
                sources |= {slot.name: f"{INBOX}:{which}", f"{slot.name}_pattern": step.patterns.get(slot.name, "")}
    return EditorStep(1, kind, {**job.parameters, **job.limits, **sources})


def from_post(data: QueryDict) -> list[EditorStep]:
    """Each `step` is a key, a colon and a kind. A field's name starts with its step's prefix."""
    pairs = [step.partition(":")[::2] for step in data.getlist("step")]
    drafts = {
        int(key): EditorStep(int(key), all_kinds()[kind], _with_prefix(f"step{int(key)}-", data))
        for key, kind in pairs
        if key.isdecimal() and len(key) < 9 and kind in all_kinds()
    }
    if len(drafts) != len(pairs) or len(drafts) > MAX_STEPS:
        raise BadRequest("These are not the editor's steps.")
    return list(drafts.values())


def apply_change(project: Project, drafts: list[EditorStep], data: QueryDict) -> list[EditorStep]:
    """With a step added, removed or moved up."""
    change = data["change"]
    if change == "add" and (kind := all_kinds().get(data.get("kind", ""))) and len(drafts) < MAX_STEPS:
        # The key of a removed step that another still names is not used again, or that one would take the new output.
        named = [value.split(":")[1] for value in map(str, data.values()) if value.startswith(f"{STEP}:")]
        keys = [draft.key for draft in drafts] + [int(key) for key in named if key.isdecimal() and len(key) < 8]
        return [*drafts, EditorStep(max(keys, default=0) + 1, kind, choices.default_sources(project, kind, drafts))]
    for position, draft in enumerate(drafts):
        if change == f"remove {draft.key}":
            return drafts[:position] + drafts[position + 1 :]
        if change == f"raise {draft.key}" and position:
            return [*drafts[: position - 1], draft, drafts[position - 1], *drafts[position + 1 :]]
    return drafts


def with_inbox(inbox: Inbox, drafts: list[EditorStep]) -> list[EditorStep]:
    """With every file taken from this inbox."""
    source = f"{INBOX}:{inbox.pk}"
    return [
        EditorStep(key, kind, values | {slot.name: source for slot in kind.inputs if slot.type is Upload})
        for key, kind, values in drafts
    ]


def _with_prefix(prefix: str, data: QueryDict) -> dict[str, Any]:
    return {name.removeprefix(prefix): value for name, value in data.items() if name.startswith(prefix)}
