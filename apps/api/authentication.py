"""Bearer tokens."""

from django.http import HttpRequest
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
