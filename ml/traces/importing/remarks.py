"""What only the converted rows show: things that were kept, but that the analyst should know of."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.traces.importing.findings import Findings
from ml.traces.importing.parameters import mention
from ml.traces.importing.plan import Plan
from ml.traces.importing.times import quote_time
from ml.traces.importing.workspace import Workspace
from ml.traces.importing.writing import Written
from ml.traces.profile import OUTLIER_GAP_DAYS

KEPT = 'judged ANTI JOIN duplicates USING ("row") WHERE reason IS NULL'


def remark_on_days(workspace: Workspace, found: Findings) -> None:
    """A note on the days covered, and warnings about records that a wrong clock may have put far from them."""
    days, counts, first_rows = (
        workspace.connection.execute(f'SELECT instant::DATE, count(*), min("row") FROM {KEPT} GROUP BY 1 ORDER BY 1')
        .fetchnumpy()
        .values()
    )
    days = days.astype("datetime64[D]")
    period = np.cumsum(np.diff(days, prepend=days[0]) > np.timedelta64(OUTLIER_GAP_DAYS, "D"))
    in_bulk = period == np.bincount(period, counts).argmax()
    bulk = days[in_bulk]
    suspects = {
        f"more than a year from the rest, which run from {bulk[0]} to {bulk[-1]}": ~in_bulk,
        "in the future": days > np.datetime64(date.today() + timedelta(days=1)),
    }
    found.warnings += [
        f"Records dated {words}: {counts[is_suspect].sum():,}, such as "
        f"{quote_time(workspace, first_rows[is_suspect].min())}. They were kept. If a clock was wrong, "
        "prepare the data set with a date range."
        for words, is_suspect in suspects.items()
        if is_suspect.any()
    ]
    found.notes.append(f"The records run from {days[0]} to {days[-1]} (UTC).")


def remark_on_records(workspace: Workspace, found: Findings, plan: Plan, written: Written) -> None:
    """Also counts the people."""
    all_owners, single, elsewhere, nowhere = workspace.one(f"""
        SELECT count(*), count_if(records = 1), sum(elsewhere), sum(nowhere) FROM (
            SELECT count(*) AS records, count(utc_offset) FILTER (by_place) AS elsewhere,
                count(*) FILTER (split IS NOT NULL AND is_placeholder(longitude, latitude)) AS nowhere
            FROM {KEPT} GROUP BY {plan.owner}
        )
    """)
    found.people = all_owners if plan.owner == "person" else 0
    (no_accuracy,) = workspace.one("SELECT count(*) FROM parsed WHERE has_accuracy AND accuracy IS NULL")
    owner, owners = plan.owner, "People" if plan.owner == "person" else "Trajectories"
    counts = {
        f"Records where the clock differs from {plan.timezone}: {{:,}}. They keep the local hours of their own place"
        f"{', and their times were read on its clock' if plan.times.has_local_times else ''}. "
        f"{mention('timezone')} puts all records on one clock.": elsewhere,
        f"{owners} with one record only: {{:,}} of {all_owners:,}. They were kept.": single,
        f"Records that put a {owner} in a second place at one instant: {{:,}}. They were kept.": written.second_places,
        "Rows whose accuracy is negative or not a number, and was left empty: {:,}.": no_accuracy,
        "Check-ins at (0, 0) that were kept, because a given split is used whole: {:,}.": nowhere,
        "Duplicates that were kept, because a given split is used whole: {:,}.": written.duplicates_kept,
        "Person ids that differ from another only in case, letter form or a final stop: {:,}. "
        "They were kept as different people. If they are not, correct the file.": _count_alike_people(workspace),
    }
    found.notes += [words.format(count) for words, count in counts.items() if count]
    found.notes += [note for role in ("person", "venue", "trajectory") for note in _decimal_ids(workspace, role)]


def _count_alike_people(workspace: Workspace) -> int:
    def folded(ids: pa.RecordBatch) -> pa.Table:
        return pa.table({"id": pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(ids[0], "NFKC")), ".,; ")})

    ids = workspace.batches("SELECT DISTINCT person FROM parsed WHERE person > ''")
    people = workspace.store("folded", ids, folded)
    return people and people - workspace.one("SELECT count(DISTINCT id) FROM folded")[0]


def _decimal_ids(workspace: Workspace, role: str) -> list[str]:
    """No id is quoted, since a note would outlive the erasure of its person."""
    if not workspace.one(f"SELECT bool_or(ends_with({role}, '.0')) FROM parsed")[0]:
        return []
    every, twins = workspace.one(f"""
        WITH ids AS (SELECT DISTINCT {role} AS id FROM parsed)
        SELECT bool_and(ends_with(id, '.0')), count(*) FILTER (id || '.0' IN (FROM ids)) FROM ids
    """)
    if twins:
        return [
            f"{role.capitalize()} ids that occur with and without '.0' at their end: {twins:,}. "
            "Both '7' and '7.0' would be kept, as two, because ids are text."
        ]
    return [f"Every {role} id ends in '.0'. Ids are text, so '7.0' will not match '7' in other data sets."] * every
