"""Uploads: in one request, or in chunks by the protocol that the browser uses."""

from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from ninja import File, Router, Status, UploadedFile

from apps.accounts.access import get_visible
from apps.accounts.models import Project
from apps.api.errors import with_errors
from apps.api.views.assets import Asset, AssetName
from apps.catalog.uploads import save_upload
from apps.catalog.views import tus

PARTIAL_UPLOAD = "/projects/{int:project_id}/resumable-uploads/{int:length}/{uuid:key}"

router = Router(tags=["Uploads"])


def _openapi_request(header: str = "", meaning: str = "", body: dict[str, Any] | None = None) -> dict[str, Any]:
    """Describes the request in OpenAPI, since the tus view reads it directly."""
    described = {"in": "header", "name": header, "description": meaning, "required": True}
    extra: dict[str, Any] = {"parameters": [described | {"schema": {"type": "integer"}}] if header else []}
    return extra | ({"requestBody": {"required": True, "content": body}} if body else {})


@router.post("/projects/{int:project_id}/uploads", response=with_errors(Asset, 201), summary="Upload small files")
def upload(request: HttpRequest, project_id: int, files: File[list[UploadedFile]]) -> Status:
    """Up to 100 files and 32 MB in all become one upload, whose id a job such as `import-traces` takes.

    An upload goes once it is imported, or after a day.
    """
    try:
        return Status(201, save_upload(get_visible(request, Project, project_id), *files))
    except ValidationError as error:
        raise ValidationError({"files": error.messages}) from error


@router.post(
    "/projects/{int:project_id}/resumable-uploads",
    response=with_errors(None, 201),
    summary="Start an upload of any size",
    openapi_extra=_openapi_request("Upload-Length", "The size of all its files together, in bytes"),
)
def start_upload(request: HttpRequest, project_id: int) -> HttpResponse:
    """This is tus 1.0, with one more step at the end. Send the chunks to the answer's `Location`."""
    return tus.start(request, project_id, "api:send_chunk")


@router.patch(
    PARTIAL_UPLOAD,
    response=with_errors(None, 204),
    summary="Send a chunk",
    openapi_extra=_openapi_request(
        "Upload-Offset", "Where it starts", {"application/offset+octet-stream": {"schema": {"format": "binary"}}}
    ),
)
def send_chunk(request: HttpRequest, project_id: int, length: int, key: UUID) -> HttpResponse:
    """At most 32 MB, which start where the last chunk ended. Several files are sent one after another."""
    return tus.partial_upload(request, project_id, length, key)


@router.api_operation(["HEAD"], PARTIAL_UPLOAD, response=with_errors(None, 204), summary="Ask how much has arrived")
def get_offset(request: HttpRequest, project_id: int, length: int, key: UUID) -> HttpResponse:
    """After an interruption, go on from the answer's `Upload-Offset`."""
    return tus.partial_upload(request, project_id, length, key)


@router.post(
    PARTIAL_UPLOAD,
    response=with_errors(AssetName, 201),
    summary="Finish the upload",
    openapi_extra=_openapi_request(
        body={"application/json": {"schema": tus.MANIFEST.json_schema(), "example": [["traces.csv", 1234]]}}
    ),
)
def finish_upload(request: HttpRequest, project_id: int, length: int, key: UUID) -> HttpResponse:
    """The body lists the name and the size of each file, in the order in which they were sent."""
    return tus.partial_upload(request, project_id, length, key)
