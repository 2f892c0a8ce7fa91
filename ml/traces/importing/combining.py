"""An upload's files as one table. Columns are matched by name, and every file is read, passed over, or refused."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from ml.contract import InputError
from ml.traces.importing.headers import is_nameless
from ml.traces.importing.limits import MEGABYTE
from ml.traces.importing.members import Member, blaming
from ml.traces.importing.names import Roles
from ml.traces.importing.table import Batch, Empty, NotData, Table, first_rows, listed

MOST_FILES_SAMPLED = 24
MOST_BYTES_SAMPLED = 80 * MEGABYTE
SAMPLE_ROWS = 48_000  # from all the files together
MOST_NOTES = 20
ESSENTIAL_ROLES = ("person", "time", "date", "longitude", "latitude", "point")
# A file with such a name that holds something else is damaged, as when a download saved an error page.
DATA_SUFFIX = re.compile(r"\.(csv|tsv|plt|(geo)?parquet|xlsx|jsonl|(nd|geo)json|gpkg|shp|gpx|zip)")
DOCUMENTATION = re.compile(
    r"(?i)(read[-_ ]?me|licen[cs]e|notice|citation|changelog)([-_ .].*)?|.*\.(md|rst|py|r|ipynb|sql|qml|qgs)"
)
MOST_WORDS_A_NAME = 12  # a longer one is part of a sentence

Key = tuple[str, int]  # a column's name without case and separators, and how many before it have that name


class Combination:
    """The columns come from a spread of the files. The others are opened only when their turn comes."""

    def __init__(
        self,
        members: list[Member],
        junk: dict[str, str],
        open_member: Callable[[Member, Path], list[Table]],
        roles: Roles,
        scratch: Path,
    ) -> None:
        self._members, self._open_member, self._roles, self._scratch = members, open_member, roles, scratch
        self._junk, self._passed_over = junk, dict(junk)
        self._empty: list[str] = []
        self._noted: dict[str, dict[str, None]] = defaultdict(dict)  # each note's files
        self._sampled = self._sample()
        parts = [(member, part) for member in members for part in self._sampled.get(member.name, [])]
        if not parts:
            name, reason = self._passed_over.popitem()
            raise InputError(
                f"No file holds a table. {name}: {reason}. Give a table as CSV, xlsx, Parquet, GeoJSON or GPX."
            )
        self._model = self._choose_model(parts)
        self._model_keys = _keys(self._model)
        self._columns = dict(self._model_keys)
        self._parts = [part for _, part in parts if self._belongs(part)]
        for part in self._parts:
            self._columns |= {key: name for key, name in _keys(part).items() if key not in self._columns}
            self._note(part, *part.notes)

    def table(self) -> Table:
        suffixes = {member.suffix for member in self._members if self._sampled_parts(member)}
        unopened = [one.name for one in self._members if one.name not in self._sampled and one.suffix in suffixes]
        files = sorted([part.files[0] for part in self._parts] + unopened)
        table = Table(list(self._columns.values()), self._read, [], self._model.crs, files, self._passed_over)
        read_sample = None if len(files) == 1 else self._read_sample
        self._table = replace(table, empty_files=self._empty, read_sample=read_sample)
        self._written_notes: list[str] = []
        self._write_notes(len(self._parts))
        return self._table

    def _sampled_parts(self, member: Member) -> list[Table]:
        return [part for part in self._sampled.get(member.name, []) if part.files[0] not in self._passed_over]

    def _sample(self) -> dict[str, list[Table]]:
        sampled: dict[str, list[Table]] = {}
        has_table = False
        for member in _spread(self._members):
            if has_table and (len(sampled) >= MOST_FILES_SAMPLED or member.allowance.read > MOST_BYTES_SAMPLED):
                break
            sampled[member.name] = self._open(member, self._scratch)
            has_table = has_table or any(len(part.column_names) > 1 for part in sampled[member.name])
        return sampled

    def _open(self, member: Member, scratch: Path) -> list[Table]:
        with blaming(member.name, len(self._members) > 1):
            try:
                is_documentation = DOCUMENTATION.fullmatch(member.plain_name.name)
                if is_documentation and not DATA_SUFFIX.fullmatch(member.suffix) and len(self._members) > 1:
                    raise NotData("The file is documentation or code")
                return self._open_member(member, scratch)
            except NotData as error:
                is_damaged = DATA_SUFFIX.fullmatch(member.suffix) and not isinstance(error, Empty)
                if is_damaged or len(self._members) == 1:
                    raise
                self._passed_over[member.name] = str(error).partition(". ")[0]
                if isinstance(error, Empty):
                    self._empty.append(member.name)
                return []

    def _choose_model(self, parts: list[tuple[Member, Table]]) -> Table:
        """The file whose columns the others are held against: one of records if any is, and of the commonest kind."""
        sizes: Counter[frozenset[Key]] = Counter()
        for member, part in parts:
            sizes[frozenset(_keys(part))] += member.size

        def merit(part: Table) -> tuple[bool, bool, int]:
            names = part.column_names
            return self._roles.suggest_records(names), len(names) > 1, sizes[frozenset(_keys(part))]

        return max((part for _, part in parts), key=merit)

    def _belongs(self, part: Table) -> bool:
        """False for a table of something else. A table of records that cannot be lined up is refused."""
        model, keys, (name,) = self._model, _keys(part), part.files
        lacking = [column for key, column in self._model_keys.items() if key not in keys]
        extra = [column for key, column in keys.items() if key not in self._model_keys]
        if lacking or extra:
            if DATA_SUFFIX.search(name.lower()) and not _has_rows(part):  # an empty layer has no attributes either
                self._passed_over[name] = "It has no rows"
                self._empty.append(name)
                return False
            shared, is_records = len(keys) - len(extra), self._roles.suggest_records(model.column_names)
            is_alike = shared >= 2 and (len(lacking) <= 1 or (not is_records and shared > len(lacking)))
            is_prose = any(column.count(" ") >= MOST_WORDS_A_NAME for column in extra)
            # As wide as the records, and with none of their names: it may be the same table in another language.
            is_translated = is_records and not shared and len(extra) == len(lacking)
            has_records = (
                is_translated or is_nameless(part.column_names) or self._roles.suggest_records(part.column_names)
            )
            if not (is_alike or (has_records and not is_prose)):
                self._passed_over[name] = f"It does not have the columns of {model.files[0]}"
                return False
            is_renamed = self._roles.among(lacking) & self._roles.among(extra)
            if is_renamed or not shared or is_nameless(part.column_names) or is_nameless(model.column_names):
                raise InputError(
                    f"{name} has the columns {listed(part.column_names)}, but {model.files[0]} has "
                    f"{listed(model.column_names)}. Give the files the same header, or import them apart."
                )
        if part.crs != model.crs:
            raise InputError(
                f"{name} and {model.files[0]} do not declare the same projection. "
                "Export them again in one, or import them apart."
            )
        return True

    def _read(self, positions: list[int]) -> Iterator[Batch]:
        total, done = sum(member.size for member in self._members) or 1, 0
        files = []
        for member in self._members:
            for part in self._parts_of(member):
                files.append(part.files[0])
                for batch in self._lined_up(part, positions):
                    yield replace(batch, share_read=(done + batch.share_read * member.size) / total)
                self._note(part, *part.notes)
            done += member.size
        self._table.files[:] = files
        self._write_notes(len(files))

    def _parts_of(self, member: Member) -> Iterator[Table]:
        if member.name in self._sampled:
            yield from self._sampled_parts(member)
            return
        with TemporaryDirectory(dir=self._scratch) as folder:
            yield from filter(self._belongs, self._open(member, Path(folder)))

    def _read_sample(self, positions: list[int]) -> Iterator[Batch]:
        rows = SAMPLE_ROWS // len(self._parts) + 1
        for number, part in enumerate(self._parts, 1):
            for batch in first_rows(self._lined_up(part, positions), rows):
                yield replace(batch, share_read=number / len(self._parts))

    def _lined_up(self, part: Table, positions: list[int]) -> Iterator[Batch]:
        keys, all_keys = _keys(part), list(self._columns)
        own = {key: position for position, key in enumerate(keys)}
        wanted = [all_keys[position] for position in positions]
        present = [key for key in wanted if key in own]
        with blaming(part.files[0], len(self._members) > 1 or len(self._parts) > 1):
            for name in (self._columns[key] for key in wanted if key not in own):
                if self._roles.of(name) in ESSENTIAL_ROLES:
                    raise InputError(f"The column '{name}' of the other files is missing. Add it, or drop this file.")
                self._note(part, f"There is no column '{name}', so it was left empty.")
            rows = 0
            for batch in part.read([own[key] for key in present]):
                rows += len(batch.lines)
                cells = dict(zip(present, batch.cells, strict=True))
                blank = pa.nulls(len(batch.lines), pa.string())
                yield replace(batch, cells=[cells.get(key, blank) for key in wanted])
        if not rows and part.files[0] not in self._empty:
            self._empty.append(part.files[0])
        if unread := [name for key, name in keys.items() if key not in self._columns and self._roles.of(name)]:
            self._note(part, f"{listed(unread)} was not read, since most files lack it.")

    def _note(self, part: Table, *notes: str) -> None:
        for note in notes:
            self._noted[note][part.files[0]] = None

    def _write_notes(self, opened: int) -> None:
        """A note that holds for every file opened so far needs no names."""
        notes = [note if len(files) >= opened else f"In {listed(files)}: {note}" for note, files in self._noted.items()]
        if len(self._table.files) > 1:
            notes.insert(0, f"{len(self._table.files):,} files were read as one table.")
        if passed_over := [name for name in self._passed_over if name not in self._junk and name not in self._empty]:
            notes.insert(0, f"Passed over, as holding no records that can be read: {listed(passed_over)}.")
        others = [note for note in self._table.notes if note not in self._written_notes]
        self._written_notes = notes[:MOST_NOTES]
        self._table.notes[:] = self._written_notes + others


def _has_rows(part: Table) -> bool:
    return any(len(batch.lines) for batch in part.read([0] if part.column_names else []))


def _keys(part: Table) -> dict[Key, str]:
    keys, seen = {}, Counter[str]()
    for name in part.column_names:
        spelling = "".join(name.casefold().replace("_", " ").split())
        keys[spelling, seen[spelling]] = name
        seen[spelling] += 1
    return keys


def _spread(members: list[Member]) -> Iterator[Member]:
    """All of them, ordered so that any first few cover each suffix: its largest file, then ever finer steps."""
    by_suffix = defaultdict(list)
    for member in members:
        by_suffix[member.suffix].append(member)
    groups = []
    for group in sorted(by_suffix.values(), key=lambda group: -sum(member.size for member in group)):
        largest = max(group, key=lambda member: member.size)
        order = sorted(range(len(group)), key=lambda index: f"{index:020b}"[::-1])
        groups.append([largest, *(group[index] for index in order if group[index] is not largest)])
    return filter(None, chain.from_iterable(zip_longest(*groups)))
