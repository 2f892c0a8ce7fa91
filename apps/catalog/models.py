"""Assets: what jobs take and make. They never change once published."""

import builtins
from itertools import count
from pathlib import PurePath
from typing import Any, ClassVar
from uuid import uuid4

from django.contrib.gis.db import models
from django.contrib.postgres.fields import ArrayField
from django.db import connection
from django.urls import reverse

from apps.accounts.models import MembersOnly, Project

NAME_LENGTH = 200
DESCRIPTION_LENGTH = 5000


class Asset(models.Model):
    TYPE: ClassVar[str]

    project = models.ForeignKey(Project, models.PROTECT, related_name="assets")
    type = models.CharField(max_length=20)
    name = models.CharField(max_length=NAME_LENGTH)
    description = models.TextField(blank=True, max_length=DESCRIPTION_LENGTH)
    digest = models.CharField(max_length=64, help_text="SHA-256 of the files that it was published from")
    created = models.DateTimeField(auto_now_add=True)
    folder = models.CharField(max_length=100, blank=True, help_text="Where its files lie in storage")
    files = ArrayField(models.TextField(), default=list)
    stored_bytes = models.BigIntegerField(default=0, help_text="Of its rows, their indexes and its files")
    deleted = models.DateTimeField(null=True, help_text="From then on only this row is left, to keep lineage whole")

    objects = MembersOnly.as_manager()

    class Meta:
        ordering = ["-pk"]
        constraints = [
            models.UniqueConstraint(
                fields=["project", "type", "name"], condition=models.Q(deleted=None), name="asset_names_are_unique"
            )
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse(self.type, args=[self.pk])

    @property
    def subclass(self) -> "builtins.type[Asset]":
        return next(subclass for subclass in Asset.__subclasses__() if self.type == subclass.TYPE)

    @property
    def noun(self) -> str:
        return str(self.subclass._meta.verbose_name)

    @classmethod
    def create_named(cls, project: Project, name: str, **fields: Any) -> Any:
        """Create the asset under this name or, if it is taken, the next free one. Call it in a transaction."""
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, %s))", [name, project.pk])
        shortened = name[: NAME_LENGTH - 10]
        names = (name[:NAME_LENGTH] if number == 1 else f"{shortened} ({number})" for number in count(1))
        free = next(name for name in names if not cls.objects.filter(project=project, name=name).exists())
        return cls.objects.create(project=project, type=cls.TYPE, name=free, **fields)


class Upload(Asset):
    """One file or several, as the analyst gave them."""

    TYPE = "upload"

    class Meta:
        verbose_name = "file"

    @property
    def stem(self) -> str:
        return PurePath(self.files[0].removesuffix(".gz")).stem if len(self.files) == 1 else self.name


class Dataset(Asset):
    """Its records are a partition of `catalog_record`. publishing.py fills and empties that and its other tables."""

    TYPE = "dataset"

    class Origin(models.TextChoices):
        OBSERVED = "observed"
        SIMULATED = "simulated"
        GENERATED = "generated"
        IMPUTED = "imputed"

    IS_ORIGINAL = ~models.Q(origin=Origin.GENERATED) & models.Q(profile__filled_records=0)  # no model made any of it

    timezone = models.CharField(max_length=64)
    origin = models.CharField(max_length=20, choices=Origin)
    records = models.BigIntegerField(default=0, help_text="Without the filled ones")
    filled_records = models.BigIntegerField(default=0, help_text="That a model filled in")
    people = models.BigIntegerField(default=0)
    venues = models.BigIntegerField(default=0)
    first_day = models.DateField(null=True)
    last_day = models.DateField(null=True)
    profile = models.JSONField(null=True, help_text="The figures of its page, unless it has no records")
    bounds = ArrayField(models.FloatField(), default=list, help_text="West, south, east, north of the bulk of it")
    density_peaks = ArrayField(models.BigIntegerField(), default=list, help_text="The fullest cell at each zoom")
    density_peaks_with_filled = ArrayField(models.BigIntegerField(), default=list)

    class Meta:
        verbose_name = "data set"

    @classmethod
    def originals(cls, project: Project) -> models.QuerySet["Dataset"]:
        """The newest first, and the analyst's own before simulated ones."""
        own_first = models.Case(models.When(origin=cls.Origin.OBSERVED, then=0), default=1)
        return cls.objects.filter(cls.IS_ORIGINAL, project=project).order_by(own_first, "-pk")


class ZoneSet(Asset):
    TYPE = "zones"

    origin = models.CharField(max_length=20, choices=Dataset.Origin)
    size = models.IntegerField()
    bounds = ArrayField(models.FloatField())
    ranges = models.JSONField(help_text="The least and the greatest value of each numeric attribute")

    class Meta:
        verbose_name = "zone set"


class Zone(models.Model):
    zone_set = models.ForeignKey(ZoneSet, models.CASCADE, related_name="zones")
    code = models.TextField()
    shape = models.MultiPolygonField()
    attributes = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["zone_set", "code"], name="zone_codes_are_unique")]

    def __str__(self) -> str:
        return self.code


class SavedModel(Asset):
    TYPE = "model"

    method = models.CharField(max_length=40, help_text="The stored type, which picks the loader")
    erased_people = models.PositiveIntegerField(default=0, help_text="People it learnt from who were erased since")

    class Meta:
        verbose_name = "model"


class StorageMark(models.Model):
    """The one row that names a file by which this database knows its storage."""

    key = models.UUIDField(default=uuid4)

    def __str__(self) -> str:
        return self.file

    @property
    def file(self) -> str:
        return f"marks/{self.key}"
