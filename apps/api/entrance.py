"""What a request passes before its operation: the token, the project's guard, and the reading of query and body."""

import json
from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import parse_qsl, urlencode

from django.http import HttpRequest, QueryDict
from ninja.parser import Parser
from ninja.security import HttpBearer

from apps.accounts.access import get_visible, require_editor
from apps.accounts.models import Project, Token
from apps.accounts.tokens import use_token


class BearerToken(HttpBearer):
    """The only way in. A session does not count, so no other site can make a browser call the API."""

    def authenticate(self, request: HttpRequest, token: str) -> Token | None:
        if not (found := use_token(token.strip())):
            return None
        request.user, found.account.token = found.account, found
        # Before the body is read, so that nobody mends a request that they may not make.
        arguments = request.resolver_match.kwargs if request.resolver_match else {}
        if request.method == "POST" and "project_id" in arguments:
            require_editor(request.user, get_visible(request, Project, arguments["project_id"]))
        return found


def ignoring_empty_parameters(view: Callable[..., Any]) -> Callable[..., Any]:
    """`?state=&kind=` asks for nothing, as a form with empty fields does."""

    @wraps(view)
    def wrapped(request: HttpRequest, **arguments: Any) -> Any:
        given = parse_qsl(request.GET.urlencode(), keep_blank_values=False)
        request.GET = QueryDict(urlencode(given))
        return view(request, **arguments)

    return wrapped


class StorableJson(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        return json.loads(request.body, object_hook=_storable)


def _storable(fields: dict[str, Any]) -> dict[str, Any]:
    for name, value in fields.items():
        if any(letter == "\0" or "\ud800" <= letter <= "\udfff" for letter in f"{name}{value}"):
            raise ValueError(f"{name!a} holds a NUL or half a surrogate pair, which cannot be stored")
    return fields
