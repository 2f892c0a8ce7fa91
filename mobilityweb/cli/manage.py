"""`mobilityweb manage`: Django's own commands, with the servers running."""

from django.core.management import execute_from_command_line

from mobilityweb.cli.services import services


def main(argv: list[str]) -> int:
    with services(migrate=False):
        execute_from_command_line(["mobilityweb manage", *argv])
    return 0
