"""The rows are the truth: a run's says that its time has fired, and a started step's that its job was submitted."""

from datetime import datetime, timedelta
from typing import Self

from django.core.exceptions import ValidationError
from django.db import models
from django.urls import reverse

from apps.accounts.models import Account, MembersOnly, Project
from apps.catalog.models import Asset
from apps.jobs.models import Job
from apps.schedules import crontab, locations
from apps.schedules.steps import Step


class Schedules(MembersOnly["Schedule"]):
    def failures(self) -> "models.QuerySet[Run]":
        """The latest failed run of each, unless one has succeeded since. A skipped run proves nothing."""
        decided = Run.objects.filter(schedule=models.OuterRef("pk"), state__in=[Run.State.SUCCEEDED, Run.State.FAILED])
        latest = self.annotate(latest=models.Subquery(decided.values("pk")[:1])).values("latest")
        return Run.objects.filter(pk__in=latest, state=Run.State.FAILED).select_related("schedule")


class Schedule(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="schedules")
    owner = models.ForeignKey(Account, models.SET_NULL, null=True, related_name="schedules")
    name = models.CharField(max_length=100)
    cron = models.CharField(max_length=200)
    timezone = models.CharField(max_length=64)
    steps = models.JSONField()
    next_due = models.DateTimeField(null=True, db_index=True, help_text="Empty while it is paused")

    objects = Schedules.as_manager()

    class Meta:
        ordering = ["name", "pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("schedule", args=[self.pk])

    @property
    def chain(self) -> list[Step]:
        return [Step(**step) for step in self.steps]

    @property
    def in_words(self) -> str:
        return crontab.describe(self.cron)

    @property
    def next_due_local(self) -> str:
        return crontab.format_local(self.next_due, self.timezone) if self.next_due else ""

    @property
    def has_owner(self) -> bool:
        """Whether it has an owner who may still start jobs in the project."""
        return self.owner is not None and self.project.is_editable_by(self.owner)

    @property
    def failure(self) -> "Run | None":
        return Schedule.objects.filter(pk=self.pk).failures().first()

    @property
    def unfinished(self) -> "list[Run]":
        """Its latest failure, and its last ended run if that was cancelled."""
        last = self.runs.exclude(state__in=[Run.State.RUNNING, Run.State.SKIPPED]).first()
        cancelled = last if last and last.state == Run.State.CANCELLED else None
        return [run for run in (self.failure, cancelled) if run]

    def due_after(self, instant: datetime) -> datetime | None:
        return next(crontab.due_times(self.cron, self.timezone, instant), None)


class Runs(models.QuerySet["Run"]):
    def retriable(self) -> Self:
        """Failed or cancelled runs that were not retried. A retry that was skipped does not count."""
        retries = Run.objects.filter(retry_of=models.OuterRef("pk")).exclude(state=Run.State.SKIPPED)
        return self.filter(~models.Exists(retries), state__in=[Run.State.FAILED, Run.State.CANCELLED])


class Run(models.Model):
    """One pass through a schedule's steps. Once it has ended, only its mail changes."""

    class State(models.TextChoices):
        RUNNING = "running"
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        CANCELLED = "cancelled"
        SKIPPED = "skipped"

    class Mail(models.TextChoices):
        WAITING = "waiting", "The e-mail has not been sent yet."
        SENT = "sent", "An e-mail was sent."
        UNSURE = "unsure", "The mail server has not confirmed the e-mail."
        TOLD = "told", "No e-mail was sent: one about this schedule went out within the last day."
        NOT_SET_UP = "not-set-up", "No e-mail was sent: mail is not set up."
        NO_ADDRESS = "no-address", "No e-mail was sent: there was no address to send it to."
        REFUSED = "refused", "No e-mail was sent: the mail server did not take it."

    schedule = models.ForeignKey(Schedule, models.CASCADE, related_name="runs")
    due = models.DateTimeField(null=True, help_text="Empty if it was started by hand")
    account = models.ForeignKey(Account, models.SET_NULL, null=True, related_name="scheduled_runs")
    steps = models.JSONField(help_text="The schedule's when it began, so that an edit cannot reach it")
    retry_of = models.ForeignKey("self", models.CASCADE, null=True, related_name="retries")

    state = models.CharField(max_length=20, choices=State, default=State.RUNNING)
    created = models.DateTimeField()
    ended = models.DateTimeField(null=True)
    # Neither text names a file or an asset, since an erasure does not look here.
    reason = models.TextField(blank=True, help_text="Why it did not succeed")
    note = models.TextField(blank=True)
    has_warnings = models.BooleanField(default=False, help_text="In its jobs' reports")
    mail = models.CharField(max_length=20, choices=Mail, blank=True)
    mail_error = models.TextField(blank=True, help_text="Why the last try to send it failed")

    # An errand is the task that the run waits for: reading the inbox or, after a failure, sending the mail.
    errand_due = models.DateTimeField(null=True, db_index=True, help_text="When to tell a worker of it, or tell again")
    errand_tries = models.PositiveSmallIntegerField(default=0)

    objects = Runs.as_manager()

    class Meta:
        ordering = ["-pk"]
        constraints = [
            models.UniqueConstraint(fields=["schedule", "due"], name="one_run_a_due_time"),
            models.UniqueConstraint(fields=["schedule"], condition=models.Q(state="running"), name="one_run_at_a_time"),
        ]

    def __str__(self) -> str:
        return crontab.format_local(self.created, self.schedule.timezone)

    @property
    def chain(self) -> list[Step]:
        return [Step(**step) for step in self.steps]

    @property
    def elapsed(self) -> timedelta | None:
        return self.ended - self.created if self.ended else None

    @property
    def mail_in_words(self) -> str:
        if self.mail_error and self.mail == self.Mail.WAITING:
            return f"{self.mail_error} It will be tried again."
        if self.mail_error and self.mail == self.Mail.REFUSED:
            return f"{self.mail_error} It was given up after {self.errand_tries} tries."
        return self.get_mail_display()

    def add_note(self, sentence: str) -> None:
        self.note = f"{self.note} {sentence}".strip()


class StartedStep(models.Model):
    run = models.ForeignKey(Run, models.CASCADE, related_name="started")
    position = models.PositiveSmallIntegerField(help_text="In the run's steps, from 0")
    job = models.ForeignKey(Job, models.CASCADE, related_name="scheduled_steps")
    is_kept = models.BooleanField(default=False, help_text="Its job is that of the run which this one tries again")

    class Meta:
        ordering = ["position"]
        constraints = [models.UniqueConstraint(fields=["run", "position"], name="one_job_a_step")]

    def __str__(self) -> str:
        return f"Step {self.position + 1}, {self.job.declaration.title}"

    @property
    def jobs(self) -> list[Job]:
        """Its job, and the sequels that followed. A sequel is there as soon as its job has succeeded."""
        jobs = [self.job]
        for job in jobs:
            jobs += job.sequels.all()
        return jobs


class Inbox(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="inboxes")
    name = models.CharField(max_length=100, help_text="What the project's analysts see")
    location = models.CharField(
        max_length=1000,
        help_text="A folder's full path, or s3://bucket/prefix. The project's analysts can import every file under it.",
    )

    class Meta:
        ordering = ["name"]
        verbose_name_plural = "inboxes"
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="inbox_names_are_unique")]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if not (self.location and self.project_id):
            return
        try:
            self.location = locations.canonical(self.location)
            if isinstance(location := self.open_location(), locations.Folder):
                location.require_readable(make=self.is_own)
        except ValidationError as error:
            raise ValidationError({"location": error}) from error

    @property
    def is_own(self) -> bool:
        return self.location == locations.own_inbox(self.project_id)

    def open_location(self) -> locations.Location:
        """Checks the location at each use, since every worker has its own home folder."""
        if not self.is_own and any(locations.overlap(self.location, own) for own in locations.own_locations()):
            raise ValidationError("An inbox cannot hold, or lie in, the place where mobilityweb keeps its own data.")
        others = Inbox.objects.exclude(pk=self.pk).exclude(project=self.project_id)
        if any(locations.overlap(self.location, other.location) for other in others):
            raise ValidationError("An inbox cannot hold, or lie in, another project's inbox.")
        return locations.open_location(self.location)


class TakenFile(models.Model):
    """A file of an inbox that went into an upload. Only digests are kept, since its name may hold a person's id."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="taken_files")
    upload = models.ForeignKey(Asset, models.CASCADE, related_name="taken_files")
    listing = models.CharField(max_length=64, help_text="Of its name, size and time, which spares reading it again")
    content = models.CharField(max_length=64, help_text="Of its name and its bytes")

    def __str__(self) -> str:
        return self.content
