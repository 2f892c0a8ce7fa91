"""`mobilityweb backup`: the database and the files, in one archive."""

import argparse
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from django.template.defaultfilters import filesizeformat

from mobilityweb.cli.services import require_current, services
from mobilityweb.home import StartError


def main(argv: list[str]) -> int:
    description = "Write the database and the files to one archive. The dashboard may go on running."
    parser = argparse.ArgumentParser("mobilityweb backup", description=description)
    parser.add_argument("path", type=Path, metavar="PATH", help="the file to write, such as monday.tar")
    path = parser.parse_args(argv).path
    if path.exists():
        raise StartError(f"{path} exists already. Give the name of a new file.")
    with services(migrate=False):
        from apps.catalog.models import Asset
        from apps.core.formatting import counted
        from mobilityweb import backups

        require_current()
        assets = Asset.objects.filter(deleted=None).count()
        try:
            # It gets its name only when it is whole.
            with TemporaryDirectory(dir=path.parent, prefix=path.name, suffix=".partial") as folder:
                (partial := Path(folder) / "archive").touch(0o600)
                with partial.open("wb") as file:
                    manifest = backups.write(file, partial.parent)
                    file.flush()
                    os.fsync(file.fileno())
                partial.rename(path)
        except OSError as error:
            raise StartError(f"Could not write {path}: {error.strerror or error}.") from error
    print(f"Wrote {path}: {counted(assets, 'asset')}, {filesizeformat(path.stat().st_size)}.")
    for name in manifest["missing"]:
        print(f"It lacks {name}, which was missing from storage.", file=sys.stderr)
    return 1 if manifest["missing"] else 0
