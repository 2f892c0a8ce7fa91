"""The entry point that compares two data sets."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from ml.contract import Metrics, Reporter
from ml.evaluation.compare.areas import far_shares
from ml.evaluation.compare.copying import score_copying
from ml.evaluation.compare.layers import write_layers
from ml.evaluation.compare.people import write_people
from ml.evaluation.compare.places import locate
from ml.evaluation.compare.references import Pairs, make_pairs
from ml.evaluation.compare.scores import FEWEST_PEOPLE, SERIES, regrade, score_measures, score_people
from ml.evaluation.compare.sides import Sides, read_sides
from ml.evaluation.compare.volume import score_volume
from ml.evaluation.parameters import FAR_SHARE, CompareParameters
from ml.metadata import blank_metadata
from ml.outputs import write_report
from ml.progress import Progress
from ml.traces.notices import NO_GUARANTEE, STILL_PERSONAL, read_caution
from ml.traces.provenance import PROVENANCE_FILE
from ml.traces.records import Source, read_metadata
from ml.traces.trajectories import Trajectories
from ml.traces.zones import Cells

WORTH_A_NOTE = 0.95


def compare(
    parameters: CompareParameters,
    out: Path,
    reporter: Reporter,
    *,
    real: Source,
    synthetic: Source,
    zones: Path | None = None,
    is_training_data: bool = False,
) -> Metrics:
    """Pass a generated data set as its folder, which says what its model held out.

    A private model's cannot say what it was trained on. Its control is held out only if ``real`` ``is_training_data``.
    """
    progress = Progress(reporter)
    progress.part(0, 0.05, "Reading both data sets")
    parameters.check({"real": read_metadata(real), "synthetic": read_metadata(synthetic)} | blank_metadata(zones=zones))
    sides = read_sides(real, synthetic, parameters, is_training_data=is_training_data)
    sides, places = locate(sides, parameters, zones)
    tests_linking = bool(sides.trained and sides.are_same_people)
    scored = 0.95 if not tests_linking else 0.3 if parameters.linker == "counts" else 0.07
    scoring = progress.part(0.05, scored, "Scoring")
    pairs, provenance = make_pairs(sides, len(places.zone_ids), parameters.seed), sides.provenance
    trained, levelled = pairs.levelled
    rows = list(
        score_measures(
            pairs, names_people=sides.names_people, has_real_floor=trained is not None, progress=scoring.part(0.2, 0.6)
        )
    )
    person_rows, by_person = score_people(pairs) if sides.names_people else ([], pd.DataFrame())
    scoring(0.7)
    write_people(sides.real, levelled, by_person, places, out)
    scoring(0.85)
    far = far_shares(sides.real, sides.synthetic)
    regrade(rows + person_rows, is_flattered=sides.is_flattered, is_elsewhere=max(far.values()) > FAR_SHARE)
    report = {
        "label": provenance and provenance.label,
        "is_personal": bool(provenance and provenance.aliases is not None),
        "is_private": bool(provenance and provenance.domain),
        "caution": _caution(real, synthetic),
        "is_flattered": sides.is_flattered,
        "is_imputation": sides.is_imputation,
        "volume": score_volume(sides),
        "far": far,
        "slot_minutes": provenance and provenance.slot_minutes,
        "sizes": {"real": _size(sides.real), "synthetic": _size(levelled), "trained": trained and _size(trained)},
        "are_venues": places.are_venues,
        "h3": places.zones.resolution if isinstance(places.zones, Cells) else None,
        "scores": rows[:2] + person_rows + rows[2:],
        "copying": score_copying(sides),
        "map": write_layers(sides, places, out),
        "divergences": provenance.divergences if provenance else [],
        "usefulness": None,
        "notes": sides.notes + list(_notes(sides, pairs)),
    }
    if trained and tests_linking:
        from ml.evaluation.compare.usefulness import score_usefulness  # only this needs scikit-learn

        linking = progress.part(scored, 1, "Linking with generated trajectories")
        report["usefulness"] = score_usefulness(sides, (trained, levelled), parameters, linking)
    write_report(out, report)
    return _metrics(report)


def _caution(*sources: Source) -> str:
    """The graver one, if both are generated."""
    found = [read_caution(each) for each in sources if isinstance(each, Path) and (each / PROVENANCE_FILE).exists()]
    return next((each for each in (STILL_PERSONAL, NO_GUARANTEE, *found[::-1]) if each in found), "")


def _size(part: Trajectories) -> dict[str, int]:
    return {"people": part.table["person"].nunique(), "trajectories": len(part), "records": len(part.records)}


def _notes(sides: Sides, pairs: Pairs) -> Iterator[str]:
    kept, whole = len(pairs.levelled[1].records), len(sides.synthetic.records)
    if kept < WORTH_A_NOTE * whole:
        yield (
            f"The scores rest on {kept:,} of the {whole:,} generated records, as many as the training part can match "
            "for the floor. The maps show them all."
        )
    if any(sample["person"].nunique() < FEWEST_PEOPLE for sample in pairs.scored):
        yield f"With fewer than {FEWEST_PEOPLE} people on a side, the scores have no margin."
    if not sides.names_people:
        yield "Some records name no person, so the scores that follow people are left out."


def _metrics(report: dict[str, Any]) -> Metrics:
    metrics = {f"{side}_records": report["sizes"][side]["records"] for side in ("real", "synthetic")}
    metrics |= {f"{row['name']}_change": row["change"] for row in report["volume"]["rows"]}
    for row in report["scores"]:
        names = {series: row["name"] if series == "scored" else f"{series}_{row['name']}" for series in SERIES}
        metrics |= {name: row[series] for series, name in names.items() if row.get(series) is not None}
    if copying := report["copying"]:
        same_places = copying["rows"][0]
        metrics |= {"copied": same_places["synthetic"]["value"], "real_copied": same_places["real"]["value"]}
        metrics["copying_flagged"] = int(copying["is_flagged"])
    if usefulness := report["usefulness"]:
        metrics |= {f"{name}_acc_at_1": row["acc_at_1"]["value"] for name, row in usefulness["rows"].items()}
    return metrics
