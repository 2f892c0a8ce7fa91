"""The flags of `mobilityweb run`, derived from the kinds' declarations."""

import argparse
import re
from pathlib import Path
from typing import Any, NoReturn

from apps.catalog.models import Upload
from apps.jobs.limits import LIMIT_SETTINGS
from apps.jobs.registry import Kind, Setting, all_kinds
from ml.contract import flag


class UsageError(Exception):
    pass


class Parser(argparse.ArgumentParser):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # or -122.5,37.7 would pass for a flag

    def error(self, message: str) -> NoReturn:
        """Raise rather than exit, so that `--json` can still print its object."""
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def run_parser() -> argparse.ArgumentParser:
    parser = Parser("mobilityweb run", description="Run one job and wait for its end.")
    kinds = parser.add_subparsers(dest="kind", required=True, metavar="KIND")
    for kind in all_kinds().values():
        # Abbreviations would break as soon as a kind gains a flag.
        _add_flags(
            kinds.add_parser(kind.name, help=kind.title.lower(), description=kind.help, allow_abbrev=False), kind
        )
    return parser


def _placeholder(setting: Setting) -> str:
    if setting.widget == "datetime":
        return "YYYY-MM-DDTHH:MM"
    return "|".join(setting.choices) or setting.type.upper().replace("STRING", "TEXT")


def _add_flags(parser: argparse.ArgumentParser, kind: Kind) -> None:
    for spec in kind.inputs:
        paths: dict[str, Any] = {"metavar": "PATH", "type": Path, "nargs": "+", "action": "extend"}
        takes = paths if spec.type is Upload else {"metavar": "NAME"}
        parser.add_argument(flag(spec.name), required=spec.required, help=spec.help.replace("%", "%%"), **takes)
    if kind.saves_mappings:
        parser.add_argument("--mapping", metavar="NAME", help="start from this saved mapping; other flags override it")
        parser.add_argument("--save-mapping", metavar="NAME", default="", help="save the settings under this name")
        parser.add_argument("--replace-mapping", action="store_true", help="even if another mapping has that name")
    if kind.makes_assets:
        parser.add_argument("--name", default="", help="the name of what the job makes, by which other jobs take it")
    if kind.can_spend:
        parser.add_argument("--preview", action="store_true", help="say what epsilon would buy, and spend nothing")
    parser.add_argument("--project", metavar="NAME", help="the project to work in (default: the owner's first)")
    parser.add_argument("--out", type=Path, metavar="DIR", help="copy the job's result files here")
    parser.add_argument(
        "--json", action="store_true", help="print one JSON object, and nothing else, on standard output"
    )
    parser.set_defaults(name="", mapping=None, save_mapping="", replace_mapping=False, preview=False)

    advanced = parser.add_argument_group("advanced")
    for setting in (*kind.settings, *LIMIT_SETTINGS):
        default = "" if setting.default is None else f" (default: {setting.default} {setting.unit}".rstrip() + ")"
        (advanced if setting.advanced else parser).add_argument(
            flag(setting.name),
            default=argparse.SUPPRESS,
            help=(setting.help + default).replace("%", "%%"),
            **(
                {"action": argparse.BooleanOptionalAction}
                if setting.type == "boolean"
                else {"metavar": _placeholder(setting)}
            ),
        )
