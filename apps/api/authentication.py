"""Bearer tokens."""

from django.http import HttpRequest
from ninja.security import HttpBearer

from apps.accounts.access import get_visible, require_editor
from apps.accounts.models import Project, Token
from apps.accounts.tokens import use_token


class BearerToken(HttpBearer):
    """The API's only authentication. Sessions do not count, so no other site can make a browser call it."""

    def authenticate(self, request: HttpRequest, token: str) -> Token | None:
        if not (found := use_token(token.strip())):
            return None
        request.user, found.account.token = found.account, found
        # Checked before the body is validated, so that a forbidden request gets 403 and not 422.
        arguments = request.resolver_match.kwargs if request.resolver_match else {}
        if request.method == "POST" and "project_id" in arguments:
            require_editor(request.user, get_visible(request, Project, arguments["project_id"]))
        return found
