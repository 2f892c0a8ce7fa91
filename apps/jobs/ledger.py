"""The privacy budget. Each person has one, whatever file, data set or project their records are in."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from django.conf import settings
from django.db import connection
from django.db.models import Q, QuerySet
from django.db.models.expressions import RawSQL

from apps.accounts.models import Project
from apps.catalog.models import Asset, Dataset, Upload, Version
from apps.catalog.owners import OWNERS
from apps.jobs import guards
from apps.jobs.lineage import Lineage, reachable
from apps.jobs.models import Charge, Job, Link, ReleasedPerson
from apps.jobs.registry import all_kinds
from ml.contract import NOISY_FILE, InputError
from ml.traces.notices import describe_epsilon

SIMULATION = "job "  # starts the root of simulated people
# Case and leading zeros are left out, since a spreadsheet or a vendor's new export can change them.
NORMAL_ID = """ltrim(lower(id COLLATE "C"), '0')"""
DIGEST = f"('x' || encode(sha256(convert_to({NORMAL_ID}, 'UTF8')), 'hex'))::bit(64)::bigint"
GIVEN_ID = "(SELECT %s::text AS id) AS given"
HAS_PERSON = f"SELECT 1 FROM {{table}} WHERE {NORMAL_ID} = (SELECT {NORMAL_ID} FROM {GIVEN_ID}) LIMIT 1"
INSERT_PEOPLE = f"""
    INSERT INTO jobs_releasedperson (digest, job_id) SELECT {DIGEST}, %s FROM {{table}} ON CONFLICT DO NOTHING
"""
HISTORIES = f"""
    SELECT DISTINCT array_agg(job_id ORDER BY job_id) FROM jobs_releasedperson
    WHERE digest IN (SELECT {DIGEST} FROM {{table}}) GROUP BY digest
"""


@dataclass(frozen=True)
class Ledger:
    """What has been spent on a data set's people. They are known by their ids, and by the file that they came in."""

    dataset: Dataset

    @cached_property
    def roots(self) -> list[str]:
        """The digests of the files and data sets that it comes from, and the simulation that made it."""
        lineage, types_with_people = Lineage(self.dataset.project), (Dataset.TYPE, Upload.TYPE)
        datasets = list(self.dataset.project.assets.filter(type=Dataset.TYPE).defer("files"))
        digests: dict[int, set[str]] = defaultdict(set)  # of every version, since all share one budget
        for pk, digest in Version.objects.filter(dataset__project=self.dataset.project).values_list(
            "dataset", "digest"
        ):
            digests[pk].add(digest)

        def digests_of(asset: Asset) -> set[str]:
            return digests[asset.pk] | {asset.digest}

        def relatives(asset: Asset) -> list[Asset]:
            own = digests_of(asset)
            identical = [other for other in datasets if own & digests_of(other)]  # as an export imported again is
            return identical + [source for source in lineage.sources(asset) if source.type in types_with_people]

        related = reachable([self.dataset], relatives)
        made = Link.objects.filter(asset__in=related, is_output=True).exclude(job__links__is_output=False)
        simulations = {f"{SIMULATION}{pk}" for pk in made.values_list("job", flat=True)}
        return sorted(simulations.union(*map(digests_of, related)))

    @property
    def tracks_ids(self) -> bool:
        """False for simulated people: every simulation numbers them from 1, so their ids identify nobody."""
        return self.dataset.names_people and not any(root.startswith(SIMULATION) for root in self.roots)

    @cached_property
    def histories(self) -> list[set[int]]:
        """For each person, the ids of the jobs that spent or reserved their budget. Equal sets appear once."""
        by_id = OWNERS.select(self.dataset, HISTORIES) if self.tracks_ids else []
        # A release that was moved counts where it was made and where it is.
        here = Charge.objects.filter(Q(project=self.dataset.project_id) | Q(job__project=self.dataset.project_id))
        by_file = set(here.filter(roots__overlap=self.roots).values_list("job", flat=True))
        waiting = _waiting().filter(project=self.dataset.project_id)
        by_file.update(job.pk for job in waiting if set(ledger_of(job).roots) & set(self.roots))
        return [by_file.union(jobs) for (jobs,) in by_id] or [by_file]

    @cached_property
    def charges(self) -> list[Charge]:
        if not Charge.objects.exists():  # every data set's page asks, and the roots take the whole project's lineage
            return []
        return list(
            Charge.objects.filter(job__in=set().union(*self.histories)).select_related("job__account", "dataset")
        )

    @property
    def own_charges(self) -> list[Charge]:
        return [charge for charge in self.charges if charge.job.project_id == self.dataset.project_id]

    @property
    def spent_elsewhere(self) -> float:
        """The total of other projects' releases, which is all that this project may know of them."""
        return self._max_total(_epsilon_by_job([charge for charge in self.charges if charge not in self.own_charges]))

    @property
    def spent(self) -> float:
        """The largest total epsilon of any one person."""
        return self._max_total(_epsilon_by_job(self.charges)) if self.charges else 0

    @property
    def meaning(self) -> str:
        return describe_epsilon(self.spent)

    @property
    def limit(self) -> int:
        return int(settings.MAX_EPSILON)

    def require_budget(self, epsilon: float, waiting: Mapping[int, float]) -> None:
        """`waiting` has the epsilon of each job that is not charged yet."""
        bound = self._max_total({**_epsilon_by_job(self.charges), **waiting})
        if round(bound + epsilon, 6) <= self.limit:
            return
        reserved = f", and jobs that wait will spend {bound - self.spent:g}" if bound > self.spent else ""
        raise InputError(
            f"Each person of “{self.dataset}” has a privacy budget of {self.limit}, over all files and projects that "
            f"hold their id. Releases have spent {self.spent:g} of it{reserved}, so epsilon {epsilon:g} is too much. "
            "A model that exists can generate for free. If other people have the same ids, give each source's ids a "
            "prefix. An administrator sets the budget with MOBILITYWEB_MAX_EPSILON."
        )

    def _max_total(self, epsilons: Mapping[int, float]) -> float:
        return round(max(sum(epsilons.get(job, 0) for job in jobs) for jobs in self.histories), 6)


def _waiting() -> QuerySet[Job]:
    spending = [name for name, kind in all_kinds().items() if kind.can_spend]
    return Job.objects.filter(state__in=Job.ACTIVE, kind__in=spending, charges=None)


def _epsilon_by_job(charges: list[Charge]) -> dict[int, float]:
    epsilons: dict[int, float] = defaultdict(float)
    for charge in charges:
        epsilons[charge.job_id] += charge.epsilon
    return epsilons


def admit(job: Job) -> None:
    """Reserve a new job's epsilon. Call it inside `guards.lock_projects`."""
    ledger = _locked_ledger(job)
    ledger.require_budget(job.spends, {other.pk: other.spends for other in _waiting().exclude(pk=job.pk)})
    _record_people(job, ledger)


def charge(job: Job, attempt: int, resumed: Path) -> None:
    """Charge an attempt before it draws noise. One that resumes with an earlier attempt's noise is free."""
    if (resumed / NOISY_FILE).exists():
        return
    with guards.lock_projects(job.project):
        ledger = _locked_ledger(job)
        ledger.require_budget(job.spends, {})
        _record_people(job, ledger)
        job.charges.create(
            project=job.project, attempt=attempt, dataset=ledger.dataset, roots=ledger.roots, epsilon=job.spends
        )


def has_released(person: str, project: Project) -> bool:
    return _rows_of(person).filter(job__project=project).exists()


def _rows_of(person: str) -> QuerySet[ReleasedPerson]:
    return ReleasedPerson.objects.filter(digest=RawSQL(f"SELECT {DIGEST} FROM {GIVEN_ID}", [person]))


def forget(person: str, project: Project) -> Iterator[str]:
    """Remove an erased person's digest, from which a short id could be recovered, unless a data set still has them.

    Yields the receipt's lines. There are none if only other projects have released the person.
    """
    rows = _rows_of(person)
    if not rows.exists():
        return
    is_own = has_released(person, project)
    if any(
        OWNERS.select_each(
            Dataset.objects.filter(Q(people__gt=0) | Q(version__gt=1)).defer("profile"), HAS_PERSON, [person]
        ).values()
    ):
        outcome = "The privacy ledger keeps a digest of the id, since a data set of some project still has it."
    else:
        rows.delete()
        outcome = "Took the digest of the id out of the privacy ledger."
    if is_own:
        yield outcome


def ledger_of(job: Job) -> Ledger:
    return Ledger(Dataset.objects.get(links__job=job, links__role="dataset", links__is_output=False))


def _locked_ledger(job: Job) -> Ledger:
    """Until the transaction ends, no other project spends or holds any budget."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(hashtextextended('ledger', 0))")
    return ledger_of(job)


def _record_people(job: Job, ledger: Ledger) -> None:
    """Record all the data set's people, since who has records within the area and the days is itself private."""
    if ledger.tracks_ids and not job.released_people.exists():
        with connection.cursor() as cursor:
            cursor.execute(INSERT_PEOPLE.format(table=OWNERS.of(ledger.dataset)), [job.pk])
