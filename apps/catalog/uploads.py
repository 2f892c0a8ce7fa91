"""Takes in a file, from the browser or the command line."""

import hashlib
from uuid import uuid4

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.files import File
from django.core.files.storage import default_storage
from django.db import transaction

from apps.accounts.models import Project
from apps.catalog.models import Upload
from apps.core.limits import upload_limit_message

NAME_BYTES = 240  # file systems stop at 255


def save_upload(project: Project, file: File) -> Upload:
    if file.size > settings.MAX_UPLOAD_BYTES:
        raise ValidationError({"file": upload_limit_message()})
    digest = hashlib.sha256()
    for chunk in file.chunks():
        digest.update(chunk)
    name = "".join(character if character.isprintable() and character != "\\" else "_" for character in str(file.name))
    name = name.encode()[:NAME_BYTES].decode(errors="ignore")
    folder = f"uploads/{uuid4().hex}"
    default_storage.save(f"{folder}/{name}", file)
    with transaction.atomic():
        return Upload.create_named(
            project, name, digest=digest.hexdigest(), folder=folder, files=[name], stored_bytes=file.size
        )
