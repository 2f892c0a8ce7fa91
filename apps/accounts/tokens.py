"""Makes the API's tokens, and finds one from its secret."""

import secrets
from datetime import timedelta

from django.utils import timezone

from apps.accounts.models import Account, Token, digest_of

PREFIX = "mw_"  # so that a scanner can find one that was left in a notebook
LAST_USED_INTERVAL = timedelta(minutes=1)  # a script that polls should not write at each request


def create_token(account: Account, name: str) -> str:
    """Returns the new token's secret. Only its digest is stored."""
    secret = PREFIX + secrets.token_urlsafe(32)
    account.tokens.create(name=name, digest=digest_of(secret))
    return secret


def use_token(secret: str) -> Token | None:
    row, now = Token.objects.filter(digest=digest_of(secret)), timezone.now()
    token = row.filter(account__is_active=True).select_related("account").first()
    if token and (token.last_used is None or token.last_used < now - LAST_USED_INTERVAL):
        row.update(last_used=now)
    return token
