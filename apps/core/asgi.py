"""The ASGI layer in front of Django: a limit on requests' size, a host check for sockets, and the handler."""

import json
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import urlsplit

from asgiref.sync import sync_to_async
from channels.security.websocket import WebsocketDenier
from django.conf import settings
from django.core.handlers.asgi import ASGIHandler
from django.http import HttpRequest, HttpResponseBase
from django.http.request import split_domain_port, validate_host

Application = Callable[[Any, Any, Any], Awaitable[None]]
MAX_REQUEST_BYTES = 32_000_000


def limit_request_size(application: Application) -> Application:
    """Refuses an oversized request from its headers, because Django stores a whole body before any view sees it."""

    async def limited(scope: Any, receive: Any, send: Any) -> None:
        headers = dict(scope["headers"])
        if b"transfer-encoding" in headers:
            status, message = 411, "A request must state its Content-Length."
        elif int(headers.get(b"content-length", 0)) > MAX_REQUEST_BYTES:
            status, message = 413, f"A request holds at most {MAX_REQUEST_BYTES // 1_000_000} MB. Send files in chunks."
        else:
            return await application(scope, receive, send)
        content_type = b"text/plain"
        if scope["path"].startswith("/api/"):
            content_type, message = b"application/json", json.dumps({"message": message, "errors": []})
        await send({"type": "http.response.start", "status": status, "headers": [(b"content-type", content_type)]})
        await send({"type": "http.response.body", "body": message.encode()})

    return limited


def check_socket_host(application: Application) -> Application:
    """Applies ALLOWED_HOSTS to sockets. Comparing Origin with Host alone would admit a DNS-rebinding site."""

    async def checked(scope: Any, receive: Any, send: Any) -> None:
        headers = dict(scope["headers"])
        host, _ = split_domain_port(headers.get(b"host", b"").decode("latin-1"))
        is_public = bool(settings.PUBLIC_URL) and headers.get(b"origin") == settings.PUBLIC_URL.encode()
        if not validate_host(host, settings.ALLOWED_HOSTS) or (settings.BEHIND_PROXY and not is_public):
            return await WebsocketDenier.as_asgi()(scope, receive, send)
        if is_public:  # a proxy may have dropped the port from Host, or put the address that it forwards to there
            headers[b"host"] = urlsplit(settings.PUBLIC_URL).netloc.encode()
            scope = scope | {"headers": list(headers.items())}
        await application(scope, receive, send)

    return checked


class SyncHandler(ASGIHandler):
    """For synchronous views: one thread switch for each request, where Django makes two for each middleware."""

    def load_middleware(self, is_async: bool = False) -> None:
        super().load_middleware(is_async=False)

    async def get_response_async(self, request: HttpRequest) -> HttpResponseBase:
        return await sync_to_async(self.get_response)(request)
