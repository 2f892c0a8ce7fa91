"""What several jobs were given that is not the same for all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from apps.experiments.formatting import format_setting
from apps.jobs.models import Job

SHORT_DIGEST = 12
ABSENT = "n/a"  # a setting of another kind, or of a later version


@dataclass(frozen=True)
class Row:
    title: str
    help: str
    texts: list[str]  # one a job
    digests: list[str] | None = None

    @property
    def cells(self) -> list[tuple[str, str, bool]]:
        """Each job's text and digest, and whether they differ from the first job's."""
        cells = list(zip(self.texts, self.digests or [""] * len(self.texts), strict=True))
        return [(text, digest[:SHORT_DIGEST], (text, digest) != cells[0]) for text, digest in cells]


def differing_settings(jobs: Sequence[Job]) -> dict[str, Row]:
    settings = {setting.name: setting for job in jobs for setting in job.declaration.settings}
    rows = {
        name: Row(
            setting.title,
            setting.help,
            [format_setting(job.parameters[name]) if name in job.parameters else ABSENT for job in jobs],
        )
        for name, setting in settings.items()
    }
    return {name: row for name, row in rows.items() if len(set(row.texts)) > 1}


def differences(jobs: Sequence[Job]) -> list[Row]:
    facts = [
        Row("Kind", "", [job.declaration.title for job in jobs]),
        Row("Version", "Of mobilityweb.", [job.version for job in jobs]),
    ]
    rows = [*_inputs(jobs), *differing_settings(jobs).values(), *(row for row in facts if len(set(row.texts)) > 1)]
    if len({job.device for job in jobs} - {""}) > 1:  # one that still waits has none yet
        rows.append(Row("Device", "", [job.device or "not known" for job in jobs]))
    return rows


def _inputs(jobs: Sequence[Job]) -> Iterator[Row]:
    """The inputs that differ by digest. So a second import of one file is the same, and an erasure makes it differ."""
    taken = [{link.role: link for link in job.inputs} for job in jobs]
    for role, spec in {spec.name: spec for job in jobs for spec in job.declaration.inputs}.items():
        links = [by_role.get(role) for by_role in taken]
        if len({link and link.digest for link in links}) > 1:
            yield Row(
                spec.title or str(spec.type._meta.verbose_name).capitalize(),
                "With the digest of its content at the time.",
                [str(link.asset) if link else "none" for link in links],
                [link.digest if link else "" for link in links],
            )
