"""What a file's other time columns say about the one that is read. The first rows tell, so a preview agrees."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, product

import numpy as np
import pandas as pd
import pyarrow as pa

from ml.contract import InputError
from ml.traces.importing.cells import as_text
from ml.traces.importing.columns import doubt_time
from ml.traces.importing.findings import Findings
from ml.traces.importing.layouts import layout_of
from ml.traces.importing.names import TIME_OF_STORING, named_clock, plain, usual_name, usual_role
from ml.traces.importing.parameters import ImportParameters, mention
from ml.traces.importing.places import AGREEING_SHARE, Places, sample_points
from ml.traces.importing.table import Reader, first_rows, listed
from ml.traces.importing.time_parsing import FIRST_YEAR, LARGEST_OFFSET, LAST_YEAR, in_kept_years, parse_times
from ml.traces.importing.times import Times
from ml.traces.importing.workspace import Workspace
from ml.traces.timezones import instants_of, one_zone

FIRST_ROWS = 1_000
MOST_COLUMNS = 20
LIKE_A_TIME = r".{6,}\d:\d\d.*|1\d{9}(\d{3}){0,3}([.,]\d+)?|\d{8}[T ]?\d{6}Z?"
SAME_SECONDS = 60  # one of the two may have lost its seconds
LAG_SECONDS = 300  # a server notes a record a little after the phone
LONG_LAG_SECONDS = 3000  # which may send late. Within an hour, a neighbouring zone would fit too.
TIME_OF_FIX = r"(gps|fix|device)time(stamp)?"  # never chosen unasked, since GPS counts its seconds from 1980


@dataclass(frozen=True)
class OtherTime:
    name: str
    states_clock: bool
    is_constant: bool  # for each person, as the date of signing up is
    gaps: dict[tuple[str, str], np.ndarray]  # its seconds after the time, by the clock taken for the time and for it

    def clocks_within(self, seconds: int) -> set[str]:
        """The readings of the time that put it this near."""
        return {ours for (ours, _), gaps in self.gaps.items() if np.mean(abs(gaps) <= seconds) >= AGREEING_SHARE}


def find_other_times(
    workspace: Workspace, read: Reader, found: Findings, places: Places, times: Times
) -> list[OtherTime]:
    settings, columns, unused = found.settings, found.columns, found.columns.ignored
    if "date" in columns.positions and not times.uses_date:
        unused[columns.positions["date"]] = columns.names["date"]
    if not (candidates := list(islice(_like_times(read, unused), MOST_COLUMNS))):
        return []
    also = f'"row", coalesce(person, trajectory) AS owner, {times.wall} AS shown, {times.stated_offset} AS stated'
    own = sample_points(workspace, places, also, f'"row" < {FIRST_ROWS} AND {in_kept_years(times.wall)}')
    own, others = own.set_index("row"), []
    for name, cells in candidates:
        both = own.join(_parse(workspace, cells, name, own["shown"], settings), how="inner")
        if len(both):
            zones = both["zone"].array
            home = one_zone(settings.timezone, len(both)) if settings.timezone else zones
            ours = _instants(both["shown"], both["stated"], home, None)
            theirs = _instants(both["its_shown"], both["its_stated"], zones, named_clock(name))
            gaps = {(a, b): (theirs[b] - ours[a]) / np.timedelta64(1, "s") for a, b in product(ours, theirs)}
            states_clock = bool(named_clock(name) or both["its_stated"].notna().all())
            most = both.groupby("owner")[["shown", "its_shown"]].nunique().max()
            others.append(OtherTime(name, states_clock, most["its_shown"] == 1 < most["shown"], gaps))
    return others


def find_proofs(others: list[OtherTime]) -> dict[str, str]:
    """The columns that state their own clock and agree with only one reading of the time, by that reading."""
    agreeing = {other.name: other.clocks_within(LAG_SECONDS) for other in others if other.states_clock}
    return {clocks.pop(): name for name, clocks in agreeing.items() if len(clocks) == 1}


def prove_clock(others: list[OtherTime], time_name: str) -> tuple[str, str] | None:
    """The one clock that is proven, and the column that proves it. Asks where a column only casts doubt."""
    proofs, doubted = find_proofs(others), []
    for other in others:
        clocks, gaps = other.clocks_within(LAG_SECONDS), next(iter(other.gaps.values()))
        shift = np.round(np.median(gaps) / 1800) * 1800
        is_shifted = abs(shift) <= 2 * LARGEST_OFFSET and np.mean(abs(gaps - shift) <= SAME_SECONDS) >= AGREEING_SHARE
        is_late = other.clocks_within(LONG_LAG_SECONDS) == {"utc"}
        if clocks == {"utc"} or (other.states_clock and not clocks and (is_shifted or is_late)):
            doubted.append(other.name)
    if len(proofs) > 1 or (doubted and not proofs):
        raise InputError(
            f"'{time_name}' and '{[*proofs.values(), *doubted][0]}' seem to show the same times on different clocks. "
            f"Set {mention('clock')} to local or utc for the first, or {mention('timezone')} to its zone, or choose "
            f"the second in {mention('time_column')}."
        )
    return next(iter(proofs.items()), None)


def check_other_times(others: list[OtherTime], found: Findings, clock: str) -> None:
    """Asks where a column that differs is as likely to be meant, and notes the rest."""
    columns, name = found.columns, found.columns.names["time"]
    differing = [other for other in others if clock not in other.clocks_within(SAME_SECONDS)]
    if "time" in columns.chosen or not differing:
        return
    for other in differing:
        if other.is_constant or plain(other.name).endswith(TIME_OF_STORING):
            continue
        if usual_name(name) == TIME_OF_STORING:  # a visit comes before it
            is_likely = any(np.mean(gaps < 0) > 0.5 for (ours, _), gaps in other.gaps.items() if ours == clock)
        else:
            is_likely = usual_role(other.name) == "time" or bool(re.fullmatch(TIME_OF_FIX, usual_name(other.name)))
        if is_likely and "time" not in layout_of(columns.all_names).roles:
            raise InputError(doubt_time(name, other.name))
    names, remedy = listed([other.name for other in differing]), f"{mention('time_column')} changes that."
    found.notes.append(f"The time was taken from '{name}', not from {names}, whose times differ. {remedy}")


def _like_times(read: Reader, unused: dict[int, str]) -> Iterator[tuple[str, pa.Array]]:
    """The first cells of the columns that look like times. One that cannot be read is no problem until it is mapped."""
    unused = {at: name for at, name in unused.items() if not re.search("id(str)?$|^(file|folder)name$", plain(name))}
    batches = []
    with suppress(InputError):
        batches = list(first_rows(read(list(unused)), FIRST_ROWS)) if unused else []
    for number, name in enumerate(unused.values() if batches else []):
        with suppress(InputError):
            cells = pa.concat_arrays([as_text(batch.cells[number], name) for batch in batches])
            some = cells.drop_null()[:20].to_pylist()
            like = LIKE_A_TIME + r"|\d\d?:\d\d.*" * (usual_role(name) == "time")  # under another name, a duration
            if sum(bool(re.fullmatch(like, cell[:60])) for cell in some) > len(some) / 2:
                yield name, cells


def _parse(
    workspace: Workspace, cells: pa.Array, name: str, near: pd.Series, settings: ImportParameters
) -> pd.DataFrame:
    """By row, what the clock showed and the offset that it states. An open date is the one that lies nearest."""
    stamps = {"time": cells, "date": pa.repeat("2000-01-01", len(cells))}  # for a time of day alone
    times = parse_times(workspace, stamps, name, settings.time_format).to_pandas().reindex(near.index)
    counts, day_first, month_first = times["since_1970"], times["wall_day_first"], times["wall_month_first"]
    counted = pd.to_datetime(counts / 1000 ** ((np.log10(counts.clip(1e9)) - 9) // 3), unit="s", errors="coerce")
    written = day_first.mask(abs(month_first - near) < abs(day_first - near)).fillna(month_first)
    shown = times["wall"].fillna(written).fillna(counted.astype("datetime64[us]"))
    shown = shown.mask(times["uses_date"].eq(True), shown + (near - shown).dt.round("D"))
    stated = times["stamp_offset"].mask(counts.notna() & (named_clock(name) != "local"), 0)
    is_time = shown.dt.year.between(FIRST_YEAR, LAST_YEAR) & (shown != shown.dt.normalize())  # midnights may be dates
    return pd.DataFrame({"its_shown": shown, "its_stated": stated})[is_time]


def _instants(shown: pd.Series, stated: pd.Series, zones: pd.Categorical, clock: str | None) -> dict[str, np.ndarray]:
    """By the clock that is taken for the times that state no offset."""
    walls = shown.to_numpy()
    known = walls - stated.to_numpy(float, na_value=np.nan).astype("timedelta64[s]")
    taken = {"local": instants_of(walls, zones)[0], "utc": walls}
    return {one: np.where(np.isnat(known), taken[one], known) for one in ([clock] if clock else taken)}
