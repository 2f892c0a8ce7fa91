from django.db import models

from apps.jobs.models import Job


class ComparedPerson(models.Model):
    """Someone on both sides of a comparison. The rows come from `tables/people.parquet`."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="compared_people")
    person = models.TextField()
    real_records = models.IntegerField()
    synthetic_records = models.IntegerField()
    scored = models.FloatField(help_text="The divergence of their places by hour, in bits")
    floor = models.FloatField()
    markov = models.FloatField()
    portrait = models.TextField(help_text="JSON: each side's tracks, and its counts by place and hour")

    def __str__(self) -> str:
        return self.person
