"""Plans a sweep's runs, and starts all of them or none."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import transaction

from apps.accounts.models import Account
from apps.catalog.models import NAME_LENGTH
from apps.experiments.formatting import format_assignment, format_setting
from apps.experiments.models import Sweep
from apps.jobs.models import Job
from apps.jobs.submit import submit, validated

MAX_RUNS = 60
SEED = "seed"


def plan(like: Job, values: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """The parameters of each combination. A ValidationError is keyed by setting, where one of these is at fault."""
    if (runs := prod(map(len, values.values()))) > MAX_RUNS:
        sizes = " \N{MULTIPLICATION SIGN} ".join(str(len(options)) for options in values.values())
        message = f"A sweep has at most {MAX_RUNS} runs, and this one has {runs:,} ({sizes}). Give fewer values."
        raise ValidationError({NON_FIELD_ERRORS: message})
    kind = like.declaration
    kept = {setting.name: like.parameters.get(setting.name, setting.default) for setting in kind.settings}
    if "method" in values:  # or else each method would hold out other items
        kept |= getattr(kind.parameters.model_construct(**kept), "method_defaults", {})
    # One seed after another, so that the whole picture is there early and then steadies.
    names = sorted(values, key=lambda name: name != SEED)
    planned, problems = [], {}
    for combination in product(*(values[name] for name in names)):
        changes = dict(zip(names, combination, strict=True))
        errors: dict[str, str] = {}
        planned.append(validated(kind.schema, kept | changes, errors))
        for name, message in errors.items():
            if name in changes:
                problems[name] = f"“{format_setting(changes[name])}” will not do. {message}"
            else:
                problems[NON_FIELD_ERRORS] = f"With {_described(like, changes)}: {message}"
    if problems:
        raise ValidationError(problems)
    unused = set.intersection(*map(kind.unused, planned))
    for name in names:
        if name in unused:
            raise ValidationError({name: "With this job's method and switches, this setting has no effect."})
        if len({parameters[name] for parameters in planned}) < len(values[name]):
            raise ValidationError({name: "A value is given twice."})
    return planned


@transaction.atomic
def start_sweep(account: Account, like: Job, values: Mapping[str, Sequence[Any]]) -> Sweep:
    """Workers hear of a job only at the commit, so one run that is refused keeps all from starting."""
    kind, planned = like.declaration, plan(like, values)
    sweep = Sweep.objects.create(settings=[name for name in values if name != SEED])
    inputs = {link.role: link.asset for link in like.inputs}
    for number, parameters in enumerate(planned, 1):
        changes = {name: parameters[name] for name in values}
        # Half the length leaves room for the word that a kind with several outputs adds.
        name = f"{sweep}.{number}: {_described(like, changes)}"[: NAME_LENGTH // 2] if kind.outputs else ""
        try:
            sweep.jobs.add(submit(account, like.project, kind, inputs, parameters, name, limits=like.limits))
        except ValidationError as error:
            reason = f"Nothing was started. With {_described(like, changes)}: {' '.join(error.messages)}"
            raise ValidationError({NON_FIELD_ERRORS: reason}) from error
    return sweep


def _described(like: Job, changes: Mapping[str, Any]) -> str:
    return ", ".join(
        format_assignment(setting.title, changes[setting.name])
        for setting in like.declaration.settings
        if setting.name in changes
    )
