"""The steps that the editor opens with, and what its buttons do to them."""

from typing import Any

from django.core.exceptions import BadRequest
from django.http import QueryDict

from apps.accounts.models import Project
from apps.catalog.models import Dataset, Upload, ZoneSet
from apps.catalog.zones import zones_around
from apps.jobs.models import Job
from apps.jobs.registry import all_kinds
from apps.schedules import choices
from apps.schedules.chain import ASSET, INBOX, STEP, Draft
from apps.schedules.models import Inbox, StartedStep

MOST_STEPS = 12


def weekly(project: Project) -> list[Draft]:
    """Every method, on what is new in the inbox. Entropy and PMT come last, as check-ins are too sparse for them."""
    imported = {"dataset": f"{STEP}:1:dataset"}
    like = Dataset.originals(project).first()
    zone_set = zones_around(like) if like else ZoneSet.objects.filter(project=project).order_by("pk").last()
    zoned = imported | ({"zones": f"{ASSET}:{zone_set.pk}"} if zone_set else {})
    steps: list[tuple[str, dict[str, Any]]] = [
        ("import-traces", choices.likeliest(project, all_kinds()["import-traces"], [])),
        ("train-linker", imported),
        ("train-generator", zoned),
        ("generate", {"model": f"{STEP}:3:model"}),
        ("audit", {"synthetic": f"{STEP}:4:dataset"}),
        ("entropy", zoned),
        ("train-pmt", zoned),
    ]
    return [Draft(key, all_kinds()[kind], values) for key, (kind, values) in enumerate(steps, 1)]


def repeating(project: Project, job: Job) -> Draft:
    kind, taken = job.declaration, {link.role: link.asset for link in job.inputs}
    sources = choices.likeliest(project, kind, [])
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
    return Draft(1, kind, {**job.parameters, **job.limits, **sources})


def posted(data: QueryDict) -> list[Draft]:
    """Each `step` is a key, a colon and a kind. A field's name starts with its step's prefix."""
    pairs = [step.partition(":")[::2] for step in data.getlist("step")]
    drafts = {
        int(key): Draft(int(key), all_kinds()[kind], _under(f"step{int(key)}-", data))
        for key, kind in pairs
        if key.isdecimal() and len(key) < 9 and kind in all_kinds()
    }
    if len(drafts) != len(pairs) or len(drafts) > MOST_STEPS:
        raise BadRequest("These are not the editor's steps.")
    return list(drafts.values())


def changed(project: Project, drafts: list[Draft], data: QueryDict) -> list[Draft]:
    """With a step added, removed or moved up."""
    change = data["change"]
    if change == "add" and (kind := all_kinds().get(data.get("kind", ""))) and len(drafts) < MOST_STEPS:
        # The key of a removed step that another still names is not used again, or that one would take the new output.
        named = [value.split(":")[1] for value in map(str, data.values()) if value.startswith(f"{STEP}:")]
        keys = [draft.key for draft in drafts] + [int(key) for key in named if key.isdecimal() and len(key) < 8]
        return [*drafts, Draft(max(keys, default=0) + 1, kind, choices.likeliest(project, kind, drafts))]
    for position, draft in enumerate(drafts):
        if change == f"remove {draft.key}":
            return drafts[:position] + drafts[position + 1 :]
        if change == f"raise {draft.key}" and position:
            return [*drafts[: position - 1], draft, drafts[position - 1], *drafts[position + 1 :]]
    return drafts


def reading(inbox: Inbox, drafts: list[Draft]) -> list[Draft]:
    """With every file taken from this inbox."""
    source = f"{INBOX}:{inbox.pk}"
    return [
        Draft(key, kind, values | {slot.name: source for slot in kind.inputs if slot.type is Upload})
        for key, kind, values in drafts
    ]


def _under(prefix: str, data: QueryDict) -> dict[str, Any]:
    return {name.removeprefix(prefix): value for name, value in data.items() if name.startswith(prefix)}
