"""Where an account makes and revokes its tokens."""

from typing import cast

from django.contrib import messages
from django.db.models import Prefetch
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from apps.accounts.models import Account, Project, Token
from apps.accounts.tokens import create_token
from apps.api.forms import TokenForm
from apps.jobs.decorators import idempotent_post


@never_cache
@idempotent_post
def tokens(request: HttpRequest) -> HttpResponse:
    """A new secret is shown in the answer itself, since a redirect would have to store it."""
    account, secret = cast(Account, request.user), ""
    form = TokenForm(account, request.POST or None)
    if form.is_valid():
        secret, form = create_token(account, form.cleaned_data["name"]), TokenForm(account, None)
    listed = account.tokens.prefetch_related(Prefetch("closed_projects", Project.objects.visible_to(account)))
    response = render(request, "api/tokens.html", {"form": form, "secret": secret, "tokens": listed})
    if secret:
        response["Location"] = request.path
    return response


@require_POST
def revoke_token(request: HttpRequest, token_id: int) -> HttpResponse:
    token = get_object_or_404(Token, account=request.user, pk=token_id)
    token.delete()
    messages.success(request, f"The token “{token}” no longer works.")
    return redirect("tokens")
