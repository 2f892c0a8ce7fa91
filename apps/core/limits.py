"""Refuses an oversized request from its headers, because Django stores a whole body before any view sees it."""

from collections.abc import Awaitable, Callable
from typing import Any

from django.conf import settings

Application = Callable[[Any, Any, Any], Awaitable[None]]

FORM_OVERHEAD_BYTES = 100_000


def upload_limit_message() -> str:
    return (
        f"The file is larger than the limit of {settings.MAX_UPLOAD_BYTES // 1_000_000:,} MB. "
        "Compress it with gzip, or raise MOBILITYWEB_MAX_UPLOAD_MB."
    )


def limit_request_size(application: Application) -> Application:
    async def limited(scope: Any, receive: Any, send: Any) -> None:
        headers = dict(scope["headers"])
        if b"transfer-encoding" in headers:
            status, message = 411, "A request must state its Content-Length."
        elif int(headers.get(b"content-length", 0)) > settings.MAX_UPLOAD_BYTES + FORM_OVERHEAD_BYTES:
            status, message = 413, upload_limit_message()
        else:
            return await application(scope, receive, send)
        await send({"type": "http.response.start", "status": status, "headers": [(b"content-type", b"text/plain")]})
        await send({"type": "http.response.body", "body": message.encode()})

    return limited
