"""An audit's page, and its report."""

from pathlib import Path
from typing import Any

from django.http import QueryDict

from apps.jobs.models import Job, Link
from apps.synthesis.audit import charts, words
from apps.synthesis.history import making_of
from apps.synthesis.standalone import write_standalone

MOST_RIVALS = 30
COLUMNS = {"failed": "Gives people away", "inconclusive": "Cannot tell", "passed": "Withstood"}


def page_context(job: Job, query: QueryDict | None = None) -> dict[str, Any]:
    report, inputs = job.report, _inputs(job)
    membership, rivals = report["membership"], _rivals(job)
    return {
        "report": report,
        "inputs": {role: link.asset for role, link in inputs.items()},
        "verdict": words.verdict(report),
        "advice": words.advice(report),
        "columns": [(grade, title, words.named(report, grade)) for grade, title in COLUMNS.items()],
        "untested": words.named(report, "untested"),
        "attacks": [
            membership["attacks"][name] | {"name": name, "title": title, "help": help}
            for name, (title, help) in words.ATTACKS.items()
            if name in membership["attacks"]
        ],
        "auc": words.headline_auc(report),
        "personal": words.personal_data(report),
        "guarantee": words.guarantee(report),
        "tests": [
            report["tests"][name] | {"name": name, "title": title, "help": help}
            for name, (title, help) in words.TESTS.items()
        ],
        "curve": charts.hits_by_false_alarms(membership["curve"]),
        "rivals": rivals,
        "trade_off": charts.use_against_risk(rivals),
    }


def write_report(job: Job, out: Path) -> None:
    """It leaves out the most exposed people, so it names nobody."""
    jobs = [job, *making_of(_inputs(job)["synthetic"].asset)]
    history = [(each, each.declaration.used(each.parameters)) for each in jobs]
    write_standalone("synthesis/audit/report.html", job, page_context(job) | {"history": history}, out)


def _inputs(job: Job) -> dict[str, Link]:
    return {link.role: link for link in job.inputs}


def _rivals(job: Job) -> list[dict[str, Any]]:
    """This audit, and the latest of every other generated data set that has the same real one."""
    others = Job.objects.filter(
        kind=job.kind,
        state=Job.State.SUCCEEDED,
        cleared="",
        links__role="real",
        links__asset=_inputs(job)["real"].asset,
    )
    latest = {
        _inputs(each)["synthetic"].asset: each for each in [*others.prefetch_related("links__asset").reverse(), job]
    }
    shown = sorted(latest.items(), key=lambda pair: (pair[1] != job, -pair[1].pk))[:MOST_RIVALS]
    return [
        {
            "number": number,
            "job": each,
            "name": synthetic.name,
            "label": each.report["label"],
            "verdict": words.verdict(each.report),
            "use": each.report["usefulness"],
            "risk": words.headline_auc(each.report),
        }
        for number, (synthetic, each) in enumerate(sorted(shown, key=lambda pair: pair[0].pk), 1)
    ]
