"""The entry point that audits a generated data set."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from ml.contract import Metrics, Reporter
from ml.evaluation.audit import disclosure
from ml.evaluation.audit.copies import EXACT, copy_distances
from ml.evaluation.audit.groups import Groups, read_groups
from ml.evaluation.audit.linking import link_generated
from ml.evaluation.audit.membership import membership_scores
from ml.evaluation.audit.personal import personal_data
from ml.evaluation.audit.statistics import Row, best_auc, cases, contrast, curve, percentiles, separation
from ml.evaluation.audit.tables import table_scores
from ml.evaluation.audit.usefulness import usefulness
from ml.evaluation.parameters import MIN_GROUP_SIZE, VERDICTS, AuditParameters
from ml.outputs import write_download, write_report
from ml.progress import Progress
from ml.synthesis.private.release import Release
from ml.traces.records import Source, read_chunks

PEOPLE_FILE = "people.csv"
TABLES = "tables"
PEOPLE_SHOWN = 10
FEWEST_STRETCHES = 5  # of a person, or chance could repeat most of them


def audit(
    parameters: AuditParameters,
    out: Path,
    reporter: Reporter,
    *,
    synthetic: Path,
    real: Source,
    model: Path | None = None,
) -> Metrics:
    """``real`` is what the model was trained on. Only a private ``model`` is read: no other may be handed out."""
    progress, random = Progress(reporter), np.random.default_rng(parameters.seed)
    quick = 0.04 if parameters.linker == "best" else 0.8
    progress.part(0, quick / 3, "Reading both data sets")
    groups = read_groups(synthetic, real, random, include_filled=parameters.include_filled)
    is_member, is_private = groups.is_member, groups.provenance.domain is not None

    attacking = progress.part(quick / 3, quick, "Attacking members and control")
    distances = copy_distances(groups.targets, groups.generated, random)
    attacking(0.3)
    scores = membership_scores(groups, distances)
    attacking(0.5)
    if is_private and model:
        scores[TABLES] = table_scores(Release.load(model), read_chunks(real), groups.people)[scores.index].round(9)
    attacks = {name: separation(scores[name], is_member) for name in scores}
    strongest = max(attacks, key=lambda name: attacks[name]["auc"]["value"])
    attacking(0.7)
    tests = dict(_disclosures(groups, distances, random))
    linking = link_generated(
        groups, parameters, random, progress.part(quick, 0.98, "Linking generated people to real ones")
    )
    tests = {"linking": linking} | tests

    counts, rows = [int(is_member.sum()), int((~is_member).sum())], [*attacks.values(), *tests.values()]
    if is_too_few := min(counts) < MIN_GROUP_SIZE:
        for row in rows:
            row["grade"] = "untested" if row["grade"] == "untested" else "inconclusive"
    personal, lacks_tables = personal_data(groups), is_private and not model
    # The tables may have left before their model was deleted, so deleting it must not turn a failure into a pass.
    unknown = [{"grade": "inconclusive"}] * lacks_tables
    report = {
        "label": groups.provenance.label,
        "verdict": _worst([*rows, *personal.values(), *unknown]),
        "is_too_few": is_too_few,
        "is_private": is_private,
        "lacks_tables": lacks_tables,
        "is_personal": groups.provenance.aliases is not None,
        "counts": counts,
        "generated": {"people": int(groups.generated["person"].nunique()), "records": len(groups.generated)},
        "membership": {
            "strongest": strongest,
            "auc": best_auc(attacks.values()),
            "samples_auc": best_auc([row for name, row in attacks.items() if name != TABLES]),
            "attacks": attacks,
            "grade": _worst(list(attacks.values())),
            "curve": curve(scores[strongest], is_member),
        },
        "personal": personal,
        "tests": tests,
        "usefulness": usefulness(groups, real, random, include_filled=parameters.include_filled),
        "exposed": _write_people(groups, scores, strongest, out),
    }
    write_report(out, report)
    return _metrics(report)


def _worst(rows: list[Row]) -> str:
    return next(grade for grade in VERDICTS if any(row["grade"] == grade for row in rows))


def _disclosures(groups: Groups, distances: pd.Series, random: np.random.Generator) -> Iterator[tuple[str, Row]]:
    targets, generated, is_member = groups.targets, groups.generated, groups.is_member
    for points in range(1, 5):
        yield f"singling_out_{points}", contrast(disclosure.singling_out(groups, points, random), is_member)
    for name, marks in (("home", disclosure.at_night), ("work", disclosure.in_working_hours)):
        successes = disclosure.anchor_inference(targets, generated, marks(targets), marks(generated))
        yield name, contrast(successes, is_member)
    yield "exact_copies", contrast((distances <= EXACT).groupby(level=0).mean(), is_member, harmful=0)
    yield "near_copies", contrast((distances <= 1).groupby(level=0).mean(), is_member)
    near = (distances <= 1).groupby(level=0)
    yield "copied_people", cases((near.mean() > 0.5)[near.size() >= FEWEST_STRETCHES], is_member)
    yield "rare_places", contrast(disclosure.rare_places(groups), is_member)


def _write_people(groups: Groups, scores: pd.DataFrame, strongest: str, out: Path) -> list[Row]:
    """Every member who was attacked, the most exposed first. The first few are returned."""
    table = pd.DataFrame({name: percentiles(scores[name], groups.is_member) for name in scores}).round(4)
    table = table.loc[scores.loc[table.index, strongest].sort_values(ascending=False, kind="stable").index]
    table.insert(0, "user_id", groups.people[table.index])
    write_download(out / PEOPLE_FILE, table)
    return [
        {"person": person, "passes": share} for person, share in table[["user_id", strongest]][:PEOPLE_SHOWN].to_numpy()
    ]


def _metrics(report: Row) -> Metrics:
    membership = report["membership"]
    best = membership["attacks"][membership["strongest"]]
    metrics = {"membership_auc": membership["auc"]["value"], "chance_auc": 0.5}
    metrics |= {f"membership_auc_{end}": membership["auc"][end] for end in ("low", "high")}
    metrics["samples_auc"] = membership["samples_auc"]["value"]
    if tables := membership["attacks"].get(TABLES):
        metrics["tables_auc"] = tables["auc"]["value"]
    metrics |= {name: row["count"] for name, row in report["personal"].items()}
    metrics |= dict(zip(("members", "control"), report["counts"], strict=True))
    metrics |= {grade: int(report["verdict"] == grade) for grade in VERDICTS}
    for name, figure in (("membership_hits", best["hits"]), ("usefulness", report["usefulness"])):
        metrics |= {name: figure["value"]} if figure else {}
    for name, row in report["tests"].items():
        if "lead" in row:
            metrics |= {name: row["members"]["value"], f"control_{name}": row["control"]["value"]}
    return metrics
