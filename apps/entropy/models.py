from django.contrib.postgres.fields import ArrayField
from django.db import models

from apps.jobs.models import Job


class Exposure(models.Model):
    """The figures are null where nothing could be scored."""

    entropy_bits = models.FloatField(null=True)
    conditional_bits = models.FloatField(null=True)
    given_away_bits = models.FloatField(null=True)

    class Meta:
        abstract = True


class ExposedTrajectory(Exposure):
    """The rows come from `tables/trajectories.parquet`."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="exposed_trajectories")
    trajectory = models.TextField()
    person = models.TextField(null=True)  # noqa: DJ001
    ratio = models.FloatField(null=True)
    reason = models.TextField(help_text="Why it has no score; empty if it has one")
    started = models.TextField(help_text="Local")
    origin = models.TextField(null=True)  # noqa: DJ001
    destination = models.TextField(null=True)  # noqa: DJ001
    records = models.IntegerField()
    steps = models.IntegerField()
    revealed = models.IntegerField()
    early_arrivals = models.IntegerField()
    waypoints = models.IntegerField()
    lone_steps = models.IntegerField()
    unseen_steps = models.IntegerField()
    fold = models.IntegerField(db_default=0, help_text="Which of the job's chains scored it")

    # One entry for each point.
    states = ArrayField(models.IntegerField())
    shown = ArrayField(models.BooleanField())
    levels = ArrayField(models.FloatField(), help_text="The threshold below which it is a waypoint")
    minutes = ArrayField(models.FloatField())

    def __str__(self) -> str:
        return self.trajectory


class ExposedPerson(Exposure):
    """Means over a person's scored trajectories, and the classical measures, from `tables/people.parquet`."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="exposed_people")
    person = models.TextField()
    scored = models.IntegerField()
    visits = models.IntegerField()
    zones = models.IntegerField()
    random_bits = models.FloatField()
    visit_bits = models.FloatField()
    sequence_bits = models.FloatField(null=True)
    predictability = models.FloatField(null=True)
    singled_out_1 = models.FloatField(null=True)
    singled_out_2 = models.FloatField(null=True)
    singled_out_3 = models.FloatField(null=True)
    singled_out_4 = models.FloatField(null=True)

    def __str__(self) -> str:
        return self.person
