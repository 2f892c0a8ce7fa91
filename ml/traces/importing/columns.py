"""Which column plays which role."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ml.contract import InputError
from ml.traces.export_format import IMPUTED_COLUMN, MARKS, PROBABILITY_COLUMN, TIMEZONE_COLUMN
from ml.traces.importing.layouts import Layout, layout_of
from ml.traces.importing.names import ROLES, TIME_OF_STORING, USUAL_NAMES, named_clock, plain, usual_name
from ml.traces.importing.parameters import FILE, FOLDER, NO_COLUMN, ImportParameters, mention
from ml.traces.importing.table import listed

AXES = {"longitude", "latitude"}
HEMISPHERE = r"ew|hemisphere|(gps)?(lat|latitude|lon|lng|long|longitude)(ns|ew|dir|direction|ref|hem|hemisphere)"
# A remark in brackets that changes what the numbers mean, and what they must be.
CONTRARY_REMARKS = {
    "longitude": (r"\W*(deg\w*\W*)?(w|west|rad|radians)\W*", "degrees east, negative in the west"),
    "latitude": (r"\W*(deg\w*\W*)?(s|south|rad|radians)\W*", "degrees north, negative in the south"),
    "accuracy": (r"(?!\s*(in )?(m|meters?|metres?)\s*$).+", "metres"),
}


@dataclass(frozen=True)
class Columns:
    all_names: list[str] = field(default_factory=list)
    positions: dict[str, int] = field(default_factory=dict)  # by role
    chosen: set[str] = field(default_factory=set)  # the roles whose column a setting names
    doubts: list[str] = field(default_factory=list)  # each stops the import
    notes: list[str] = field(default_factory=list)

    @property
    def marks(self) -> dict[str, int]:
        """The positions of the columns that only an export has, by name."""
        filling = [IMPUTED_COLUMN, PROBABILITY_COLUMN]
        marks = MARKS + filling if {TIMEZONE_COLUMN, *filling} <= set(self.all_names) else MARKS
        return {name: self.all_names.index(name) for name in marks if name in self.all_names}

    @property
    def names(self) -> dict[str, str]:
        return {role: self.all_names[position] for role, position in self.positions.items()}

    @property
    def ignored(self) -> dict[int, str]:
        used = {*self.positions.values(), *self.marks.values()}
        return {position: name for position, name in enumerate(self.all_names) if position not in used}

    def swapped(self) -> "Columns":
        other = {"longitude": "latitude", "latitude": "longitude"}
        return replace(self, positions={role: self.positions[other.get(role, role)] for role in self.positions})


def map_columns(names: list[str], parameters: ImportParameters) -> Columns:
    """Goes on past a role that is in doubt, so that a preview can show the others."""
    positions: dict[str, int] = {}
    layout, doubts, notes = layout_of(names), [], []
    choices = {role: choice for role in ROLES if (choice := getattr(parameters, f"{role}_column"))}
    for role, choice in choices.items():
        try:
            if choice != NO_COLUMN:
                positions[role] = _find_chosen(names, role, choice)
        except InputError as doubt:
            doubts.append(str(doubt))
    if len(set(positions.values())) < len(positions):
        twice = [mention(f"{role}_column") for role in positions if [*positions.values()].count(positions[role]) > 1]
        doubts.append(f"The settings give one column two roles. Choose different columns for {' and '.join(twice)}.")
    chosen, closed = set(positions), set(choices)
    if "point" in chosen:
        if chosen & AXES:
            doubts.append(f"Set {mention('point_column')} or the longitude and latitude columns, but not both.")
        closed |= AXES

    for role in ROLES:
        try:
            if role not in closed and (candidates := _find_usual(names, role, layout, positions)):
                positions[role] = candidates[0]
                _check_remark(names[candidates[0]], role)
                if len(candidates) > 1 and role not in ("time", "point"):  # times are compared by their values
                    notes.append(
                        f"The {role} was taken from '{names[candidates[0]]}' rather than '{names[candidates[1]]}'. "
                        f"{mention(f'{role}_column')} changes that."
                    )
        except InputError as doubt:
            doubts.append(str(doubt))

    if "time" not in positions and "date" in positions:
        positions["time"] = positions.pop("date")
    if positions.keys() >= AXES:
        positions.pop("point", None)
    elif "point" in positions:
        positions = {role: position for role, position in positions.items() if role not in AXES}
    if parameters.axis_order and positions.keys() >= AXES:
        doubts.append(
            f"{mention('axis_order')} is for points in one column. Leave it empty, and say which axis is which with "
            f"{mention('longitude_column')} and {mention('latitude_column')}."
        )
    doubts += [*_missing_roles(names, set(positions)), *_rivals(names, positions, chosen)]
    positions = {role: positions[role] for role in ROLES if role in positions}
    return Columns(names, positions, chosen, doubts, notes)


def doubt_time(name: str, other: str) -> str:
    if usual_name(name) == TIME_OF_STORING:
        doubt = f"'{name}' may only say when a row was stored, and '{other}' when the person was there."
    else:
        doubt = f"Both '{name}' and '{other}' could be the time, and they differ."
    return f"{doubt} Choose one with {mention('time_column')}."


def _rivals(names: list[str], positions: dict[str, int], chosen: set[str]) -> Iterator[str]:
    """Other columns that put a guessed one in doubt."""
    if {"time", "date"} <= positions.keys() - chosen and usual_name(names[positions["time"]]) == TIME_OF_STORING:
        yield doubt_time(names[positions["time"]], names[positions["date"]])
    sides = [name for name in names if re.fullmatch(HEMISPHERE, plain(name))]
    if sides and positions.keys() >= AXES and not chosen >= AXES:
        yield (
            f"The column '{sides[0]}' gives a hemisphere, which is not read. Make the coordinates negative in the "
            f"west and the south or, if they are, name them in {mention('longitude_column')} and "
            f"{mention('latitude_column')}."
        )


def _check_remark(name: str, role: str) -> None:
    if role not in CONTRARY_REMARKS:
        return
    contrary, expected = CONTRARY_REMARKS[role]
    if any(re.fullmatch(contrary, remark) for remark in re.findall(r"[(\[](.*?)[)\]]", name.casefold())):
        raise InputError(
            f"The {role} must be in {expected}, and the name '{name[:60]}' says otherwise. "
            f"Convert the column or, if it is right as it is, name it in {mention(f'{role}_column')}."
        )


def _find_chosen(names: list[str], role: str, choice: str) -> int:
    exact = [position for position, name in enumerate(names) if name == choice]
    loose = [position for position, name in enumerate(names) if plain(name) == plain(choice)]
    numbered = [position for position in range(len(names)) if str(position + 1) == choice]
    found = exact or loose or numbered
    if len(found) != 1:
        raise InputError(
            f"{mention(f'{role}_column')} is '{choice}', but the file has {len(found) or 'no'} columns of that name. "
            f"Give the name or the number of one of these: {listed(names)}."
        )
    return found[0]


def _find_usual(names: list[str], role: str, layout: Layout, taken: dict[str, int]) -> list[int]:
    """The columns that could play the role, best first."""
    free = {position: usual_name(name) for position, name in enumerate(names) if position not in taken.values()}
    usual = layout.roles.get(role, USUAL_NAMES[role])
    ranks = [[position for position, name in free.items() if name in rank.split()] for rank in usual]
    if role == "date" and "time" in taken:  # that of the time's own clock
        ranks = [[at for at in ranks[0] if named_clock(names[at]) == named_clock(names[taken["time"]])] or ranks[0]]
    best = next(filter(None, ranks), [])
    if len(best) > 1 and role != "point":
        rivals = " and ".join(f"'{names[position]}' (column {position + 1})" for position in best[:2])
        raise InputError(f"Both {rivals} could be the {role}. Choose one with {mention(f'{role}_column')}.")
    return [position for rank in ranks for position in rank]


def _missing_roles(names: list[str], found: set[str]) -> list[str]:
    covered = found | ({"person"} if "trajectory" in found else set()) | (AXES if "point" in found else set())
    missing = [role for role in ("person", "time", "longitude", "latitude") if role not in covered]
    doubt = (
        f"No {' or '.join(missing)} column was recognised among: {listed(names)}. "
        f"Give its name or number with {', '.join(mention(f'{role}_column') for role in missing)}."
    )
    for source, holder in ((FILE, "file"), (FOLDER, "folder")):
        if "person" in missing and source in names:
            doubt += f" If each {holder} holds one person, choose its name as {mention('person_column', source)}."
    return [doubt] if missing else []
