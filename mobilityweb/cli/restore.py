"""`mobilityweb restore`: a backup into an empty installation."""

import argparse
from pathlib import Path

from django.conf import settings

from mobilityweb.cli.services import bring_up_to_date, services
from mobilityweb.home import StartError


def main(argv: list[str]) -> int:
    description = "Fill an installation that has no assets or jobs from a backup."
    parser = argparse.ArgumentParser("mobilityweb restore", description=description)
    parser.add_argument("path", type=Path, metavar="PATH", help="a file that `mobilityweb backup` wrote")
    path = parser.parse_args(argv).path
    if not path.is_file():
        raise StartError(f"There is no file {path}.")
    with services(migrate=False):
        from apps.home.demo import DONE_MARKER
        from mobilityweb import backups

        try:
            manifest = backups.restore(path, settings.HOME)
        except OSError as error:
            raise StartError(f"Could not restore {path}: {error}") from error
        bring_up_to_date()
        (settings.HOME / DONE_MARKER).touch()
    print(f"Restored the backup of {manifest['made'][:16].replace('T', ' ')} UTC.")
    return 0
