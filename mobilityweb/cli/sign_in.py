"""`mobilityweb sign-in`: a new one-time link."""

import argparse

from apps.core.http import absolute_url
from mobilityweb.cli.services import services
from mobilityweb.home import StartError


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "mobilityweb sign-in", description="Print a link that signs in once, within a day."
    )
    parser.add_argument("--account", help="whose link to print (default: the owner's)")
    name = parser.parse_args(argv).account
    with services():
        from apps.accounts.models import Account
        from apps.accounts.owner import ensure_owner, sign_in_path

        account = Account.objects.filter(username=name, is_active=True).first() if name else ensure_owner()
        if account is None:
            raise StartError(f"There is no active account named “{name}”.")
        print(absolute_url(sign_in_path(account)))
    return 0
