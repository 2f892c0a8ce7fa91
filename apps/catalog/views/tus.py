"""The server's side of tus 1.0 (https://tus.io), with its creation extension.

A client sends all its files as one stream, and then posts their names and sizes, which makes the upload. A partial
upload's file name holds its owner and length, and its size on disk is the offset, so there is no other state.
"""

import fcntl
import json
import shutil
from itertools import accumulate
from pathlib import Path
from uuid import UUID, uuid4

from django.conf import settings
from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST
from pydantic import NonNegativeInt, TypeAdapter

from apps.accounts.access import get_visible, require_editor
from apps.accounts.models import Project
from apps.catalog.uploads import FileSlice, incoming_folder, save_upload, size_limit_message

MANIFEST = TypeAdapter(list[tuple[str, NonNegativeInt]])


class MovableFile(FileSlice):
    def temporary_file_path(self) -> str:
        """Tells Django's storage to move the file rather than copy it."""
        return str(self.path)


@require_POST
def start(request: HttpRequest, project_id: int, route: str = "upload-draft") -> HttpResponse:
    require_editor(request.user, get_visible(request, Project, project_id))
    header = request.headers.get("Upload-Length", "")
    if not header.isdecimal() or len(header) > 20:
        return _response(400, "State the size in Upload-Length.")
    length, key = int(header), uuid4()
    if length > settings.MAX_UPLOAD_BYTES:
        return _response(413, size_limit_message())
    if length > (free := shutil.disk_usage(incoming_folder()).free):
        return _response(413, f"The server has only {free // 1_000_000:,} MB of disk left. Delete what is not needed.")
    _partial_path(request, project_id, length, key).touch(0o600)
    return _response(201, Location=reverse(route, args=[project_id, length, key]))


@require_http_methods(["HEAD", "PATCH", "POST"])
def partial_upload(request: HttpRequest, project_id: int, length: int, key: UUID) -> HttpResponse:
    project = get_visible(request, Project, project_id)
    require_editor(request.user, project)
    path = _partial_path(request, project_id, length, key)
    if length > settings.MAX_UPLOAD_BYTES or not path.exists():
        raise Http404
    with path.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # two tabs may resume the same upload
        if not path.exists():
            raise Http404
        offset = file.seek(0, 2)
        if request.method == "POST":
            return _finish(request, project, path, length) if offset == length else _response(409, "Bytes are missing.")
        if request.method == "PATCH":
            if request.headers.get("Upload-Offset") != str(offset):
                return _response(409, "The chunk does not start where the last one ended.")
            if offset + int(request.headers.get("Content-Length") or 0) > length:
                return _response(413, "The chunk runs past the stated length.")
            shutil.copyfileobj(request, file)
        return _response(204, Upload_Offset=file.tell(), Upload_Length=length)


def _finish(request: HttpRequest, project: Project, path: Path, length: int) -> HttpResponse:
    try:
        manifest = MANIFEST.validate_python(json.load(request))
    except ValueError:
        return _response(400, "Post a JSON list with the name and the size of each file.")
    *starts, end = accumulate((size for _, size in manifest), initial=0)
    if end != length:
        return _response(400, "The files' sizes do not add up to the stated length.")
    file_class = MovableFile if len(manifest) == 1 else FileSlice
    try:
        upload = save_upload(
            project,
            *(file_class(name, path, size, start) for (name, size), start in zip(manifest, starts, strict=True)),
        )
    except ValidationError as error:
        return _response(400, error.messages[0])
    path.unlink(missing_ok=True)
    return JsonResponse({"id": upload.pk, "type": upload.type, "name": upload.name}, status=201)


def _partial_path(request: HttpRequest, project_id: int, length: int, key: UUID) -> Path:
    return incoming_folder() / f"{project_id}-{request.user.pk}-{length}-{key}"


def _response(status: int, text: str = "", **headers: object) -> HttpResponse:
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    fixed = {"Tus-Resumable": "1.0.0", "Cache-Control": "no-store"}
    return HttpResponse(text, "text/plain; charset=utf-8", status=status, headers=fixed | named)
