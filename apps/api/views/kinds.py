"""One typed operation for each kind of job, derived from its declaration."""

from typing import Any, cast

from django.core.exceptions import ValidationError
from django.http import HttpRequest
from ninja import Router, Status
from pydantic import BaseModel, ConfigDict, Field, StrictInt, create_model

from apps.accounts.access import get_visible, require_editor
from apps.accounts.models import Account, Project
from apps.api.errors import with_errors
from apps.api.views.jobs import Job
from apps.catalog.models import Asset
from apps.jobs.limits import Limits
from apps.jobs.previews import preview_release
from apps.jobs.registry import Input, Kind, all_kinds
from apps.jobs.submit import submit

router = Router(tags=["Starting jobs"])


def _input_field(spec: Input) -> tuple[Any, Any]:
    described = f"The id of a {spec.type._meta.verbose_name}. {spec.help}"
    if spec.required and not spec.fallback:
        return StrictInt, Field(description=described)
    return StrictInt | None, Field(None, description=described)


def _body(kind: Kind) -> type[BaseModel]:
    """The request's schema. Its parts are named after the kind, because OpenAPI has a single name space."""
    title, forbid_extra = kind.name.title().replace("-", ""), ConfigDict(extra="forbid")
    input_fields: dict[str, Any] = {spec.name: _input_field(spec) for spec in kind.inputs}
    inputs = create_model(f"{title}Inputs", __config__=forbid_extra, **input_fields)
    parameters = create_model(f"{title}Parameters", __base__=kind.schema)
    needed = {name: 1 for name, field in inputs.model_fields.items() if field.is_required()}
    fields: dict[str, Any] = {
        "inputs": (inputs, ... if needed else Field(default_factory=inputs)),
        "parameters": (parameters, Field(default_factory=dict, validate_default=True)),
        "limits": (Limits, Field(default_factory=Limits)),
    }
    if kind.makes_assets:
        fields["name"] = (str, Field("", description="What to call the result. Empty picks a name."))
    main_defaults = {
        setting.name: setting.default
        for setting in kind.settings
        if not setting.advanced and setting.default not in (None, "")
    }
    example: Any = {"examples": [{"inputs": needed, "parameters": main_defaults}]}
    return create_model(f"{title}Job", __config__=forbid_extra | ConfigDict(json_schema_extra=example), **fields)


def _inputs(project: Project, kind: Kind, body: Any) -> dict[str, Asset]:
    inputs, errors = {}, {}
    for spec in kind.inputs:
        if (id := getattr(body.inputs, spec.name)) is None:
            continue
        if asset := spec.type.objects.filter(project=project, pk=id).first():
            inputs[spec.name] = asset
        else:
            errors[f"inputs.{spec.name}"] = f"This project has no {spec.type._meta.verbose_name} with the id {id}."
    if errors:
        raise ValidationError(errors)
    return inputs


def _add_operation(kind: Kind) -> None:
    def start(request: HttpRequest, project_id: int, body: Any) -> Status:
        project = get_visible(request, Project, project_id)
        inputs = _inputs(project, kind, body)
        given = body.model_dump(mode="json", exclude_unset=True)
        account, parameters = cast(Account, request.user), given.get("parameters", {})
        try:
            job = submit(account, project, kind, inputs, parameters, given.get("name", ""), limits=given.get("limits"))
        except ValidationError as error:
            named = error.message_dict.items()
            raise ValidationError({_field_path(body, name): texts for name, texts in named}) from error
        job.refresh_from_db()
        return Status(201, job)

    start.__name__, start.__annotations__["body"] = f"start_{kind.name.replace('-', '_')}", _body(kind)
    made = ", ".join(f"`{output.name}`" for output in kind.outputs)
    router.post(
        f"/projects/{{int:project_id}}/jobs/{kind.name}",
        response=with_errors(Job, 201),
        summary=kind.title,
        description=f"{kind.help} Its outputs: {made}." if made else kind.help,
    )(start)
    if kind.can_spend:
        _add_preview(kind, start.__annotations__["body"])


def _add_preview(kind: Kind, body_type: type[BaseModel]) -> None:
    def preview(request: HttpRequest, project_id: int, body: Any) -> dict[str, Any]:
        project = get_visible(request, Project, project_id)
        require_editor(request.user, project)
        return preview_release(kind, _inputs(project, kind, body), body.parameters.model_dump(mode="json"))

    preview.__name__, preview.__annotations__["body"] = f"preview_{kind.name.replace('-', '_')}", body_type
    router.post(
        f"/projects/{{int:project_id}}/jobs/{kind.name}/preview",
        response=with_errors(dict[str, Any]),
        summary=f"{kind.title}: what its epsilon would buy",
        description="It follows from the settings alone, starts no job and spends nothing.",
    )(preview)


def _field_path(body: Any, name: str) -> str:
    """The path in the request's body of a field that `submit` names."""
    parts = (part for part in ("inputs", "parameters", "limits") if name in type(getattr(body, part)).model_fields)
    return next((f"{part}.{name}" for part in parts), name)


for _name in sorted(all_kinds()):
    _add_operation(all_kinds()[_name])
