"""What the names of a file's columns suggest that it holds. `columns.py` makes the final choice."""

from collections.abc import Iterable

from ml.traces.reading.columns import ROLES, USUAL_NAMES, _plain
from ml.traces.reading.file_settings import FileSettings

USUAL_ROLE = {name: role for role, ranks in USUAL_NAMES.items() for rank in ranks for name in rank.split()}
MEASURES = (
    "altitude alt elevation ele z speed velocity heading bearing course hdop vdop pdop satellites sat battery occupied"
)


def usual_role(name: str) -> str | None:
    return USUAL_ROLE.get(_plain(name))


def is_measure(name: str) -> bool:
    return _plain(name) in MEASURES.split()


class Roles:
    """The roles of names: those that an import's settings give, then the usual ones."""

    def __init__(self, settings: FileSettings) -> None:
        choices = {role: getattr(settings, f"{role}_column", None) or "" for role in ROLES}
        chosen = {_plain(name): role for role, name in choices.items() if name != "none" and not name.isdecimal()}
        self._known = USUAL_ROLE | {name: role for name, role in chosen.items() if name}

    def of(self, name: str) -> str | None:
        return self._known.get(_plain(name))

    def among(self, names: Iterable[str]) -> set[str]:
        return {role for name in names if (role := self.of(name))}

    def count_known(self, names: Iterable[str]) -> int:
        return len(set(map(_plain, names)) & self._known.keys())

    def suggest_records(self, names: Iterable[str]) -> bool:
        roles = self.among(names)
        return bool(roles & {"time", "date"} and roles & {"longitude", "latitude", "point"})
