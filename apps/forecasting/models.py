from django.db import models

from apps.jobs.models import Job


class ScoredPerson(models.Model):
    """How often a model named one test person's next zone. The rows come from `tables/people.parquet`."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="scored_people")
    person = models.TextField()
    items = models.BigIntegerField(help_text="Their slots that were scored")
    fingerprint = models.BigIntegerField(help_text="Of the times and the zones of those")
    acc_at_1 = models.BigIntegerField(help_text="In how many the first guess was right")
    acc_at_3 = models.BigIntegerField()
    acc_at_10 = models.BigIntegerField()

    def __str__(self) -> str:
        return self.person
