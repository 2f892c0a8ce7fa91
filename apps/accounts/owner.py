"""The first account, which the command line acts as."""

from django.db import transaction
from django.urls import reverse
from sesame.utils import get_query_string

from apps.accounts.models import Account, Project


@transaction.atomic
def ensure_owner() -> Account:
    """The oldest active superuser. Where there is none, one is made, with a project and no password."""
    owner = Account.objects.filter(is_superuser=True, is_active=True).order_by("pk").first()
    if owner is None:
        taken = Account.objects.filter(username__startswith="owner").count()
        owner = Account.objects.create_superuser(f"owner-{taken + 1}" if taken else "owner")
        Project.objects.create_for(owner, "My project")
    return owner


def sign_in_path(account: Account) -> str:
    return reverse("sign-in-link") + str(get_query_string(account))
