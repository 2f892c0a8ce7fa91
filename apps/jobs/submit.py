"""The one way in: forms, the command line and the demo all start a job here."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import pydantic
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import transaction
from django.db.models.functions import Now

from apps.accounts.access import require_editor
from apps.accounts.models import Account, Project
from apps.catalog.models import NAME_LENGTH, Asset
from apps.jobs import guards, ledger, mappings, states
from apps.jobs.limits import Limits
from apps.jobs.models import Job, Link
from apps.jobs.registry import Kind, Output, Sequel
from apps.jobs.selection import select
from apps.jobs.validation import as_validation_error, check_compatibility
from ml.contract import Parameters

NAME_RULE = f"A name is one line of at most {NAME_LENGTH} characters."
ERASED_PERSON_MESSAGE = "learnt from a person who has been erased since, and would bring them back. Train it again."


def submit(
    account: Account,
    project: Project,
    kind: Kind,
    inputs: Mapping[str, Asset],
    parameters: Mapping[str, Any],
    name: str = "",
    *,
    limits: Mapping[str, Any] | None = None,
    save_mapping: str = "",
    replace_mapping: bool = False,
) -> Job:
    """Authorise, validate, store with every default, and send. A ValidationError is keyed by input or parameter."""
    require_editor(account, project)
    name, save_mapping = name.strip(), save_mapping.strip()
    with guards.lock_projects(project):
        inputs = with_fallbacks(kind, inputs)
        errors = _input_errors(project, kind, inputs) | _name_errors(project, kind, inputs, name)
        if len(save_mapping) > NAME_LENGTH or not save_mapping.isprintable():
            errors["save_mapping"] = NAME_RULE
        complete = validated(kind.schema, parameters, errors)
        own_limits = validated(Limits, limits or {}, errors)
        if (
            save_mapping
            and not (replace_mapping or errors)
            and mappings.is_taken(project, kind, save_mapping, complete)
        ):
            errors["save_mapping"] = mappings.name_taken(save_mapping)
        if errors:
            raise ValidationError(errors)
        with as_validation_error():
            check_compatibility(kind, inputs := select(kind, inputs, complete), complete)
            fields = {"parameters": complete, "name": name, "save_mapping": save_mapping, **own_limits}
            job = _enqueue(kind, inputs, project=project, account=account, **fields)
            if job.spends:
                ledger.admit(job)
        return job


def submit_sequel(job: Job, sequel: Sequel) -> Job:
    """Call it in the transaction that ends `job`, which until then keeps these inputs from being removed."""
    parameters = sequel.kind.schema.model_validate(sequel.parameters).model_dump(mode="json")
    shared = {"project": job.project, "account": job.account}
    return _enqueue(sequel.kind, sequel.inputs, parameters=parameters, follows=job, **shared)


def _enqueue(kind: Kind, inputs: Mapping[str, Asset], **fields: Any) -> Job:
    job = Job.objects.create(kind=kind.name, version=version("mobilityweb"), heartbeat=Now(), **fields)
    Link.objects.bulk_create(
        Link.to(inputs[spec.name], job=job, role=spec.name) for spec in kind.inputs if spec.name in inputs
    )
    transaction.on_commit(lambda: states.send(job))
    return job


def with_fallbacks(kind: Kind, inputs: Mapping[str, Asset]) -> dict[str, Asset]:
    found = {spec.name: spec.fallback(inputs) for spec in kind.inputs if spec.fallback and not inputs.get(spec.name)}
    return {name: asset for name, asset in {**inputs, **found}.items() if asset}


def validated(model: type[Parameters], values: Mapping[str, Any], errors: dict[str, str]) -> dict[str, Any]:
    """The values with every default. What is wrong with them is added to `errors`."""
    try:
        return model.model_validate(values).model_dump(mode="json")
    except pydantic.ValidationError as error:
        for problem in error.errors():
            message = problem["msg"].removeprefix("Value error, ").replace("Input should", "This should")
            errors[str(problem["loc"][0]) if problem["loc"] else NON_FIELD_ERRORS] = message.rstrip(".") + "."
        return {}


def output_name(kind: Kind, output: Output, name: str) -> str:
    """The requested name or, where a kind has several outputs, that name followed by the output's."""
    return name if len(kind.outputs) == 1 else f"{name} {output.name}"


def _input_errors(project: Project, kind: Kind, inputs: Mapping[str, Asset]) -> dict[str, str]:
    errors = {}
    for spec in kind.inputs:
        asset = inputs.get(spec.name)
        if asset is None and not spec.required:
            continue
        if asset is None or asset.project_id != project.pk or asset.type != spec.type.TYPE:
            errors[spec.name] = f"Choose a {spec.type._meta.verbose_name} of this project."
            continue
        try:
            guards.require_present(asset)
            guards.require_no_erasure([asset])
            if not spec.type.objects.filter(spec.only, pk=asset.pk).exists():
                raise ValidationError(f"“{asset}” {spec.unless}")
            if not spec.candidates(project).filter(pk=asset.pk).exists():
                raise ValidationError(f"“{asset}” {ERASED_PERSON_MESSAGE}")
        except ValidationError as error:
            errors[spec.name] = error.messages[0]
    return errors


def _name_errors(project: Project, kind: Kind, inputs: Mapping[str, Asset], name: str) -> dict[str, str]:
    if name and kind.growing_input and (grown := inputs.get(kind.growing_input.name)):
        return {} if name == grown.name else {"name": f"“{grown}” keeps its name. Leave this empty."}
    for output in kind.outputs if name else ():
        full_name = output_name(kind, output, name)
        if len(full_name) > NAME_LENGTH or not full_name.isprintable():
            return {"name": NAME_RULE}
        if output.type.objects.filter(project=project, name=full_name).exists():
            return {
                "name": f"There is already a {output.type._meta.verbose_name} named “{full_name}”. Choose another name."
            }
        if Job.objects.filter(project=project, kind=kind.name, name=name, state__in=Job.ACTIVE).exists():
            return {"name": f"A job that has not ended yet will make “{full_name}”. Choose another name."}
    return {}
