"""Who signs in, and what they may see."""

from typing import Any, ClassVar, Self, TypeVar

from django.contrib.auth.models import AbstractUser
from django.db import models, transaction
from django.urls import reverse

Row = TypeVar("Row", bound=models.Model, covariant=True)


class Account(AbstractUser):
    class Meta:
        verbose_name = "account"


class MembersOnly(models.QuerySet[Row]):
    """The one guard of pages, pickers, tiles, downloads and sockets. Even a superuser must be a member."""

    project_field: ClassVar[str] = "project"

    def visible_to(self, account: Any) -> Self:
        projects = Membership.objects.filter(account=account.pk, account__is_active=True).values("project")
        return self.filter(**{f"{self.project_field}__in": projects})


class Projects(MembersOnly["Project"]):
    project_field = "pk"

    @transaction.atomic
    def create_for(self, account: Account, name: str) -> "Project":
        project = self.create(name=name)
        Membership.objects.create(project=project, account=account)
        return project


class Project(models.Model):
    name = models.CharField(max_length=100)
    created = models.DateTimeField(auto_now_add=True)

    objects = Projects.as_manager()

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("project", args=[self.pk])

    def is_editable_by(self, account: Any) -> bool:
        """Whether the account may upload files, and start and cancel jobs."""
        members = self.memberships.filter(account=account.pk, account__is_active=True)
        return members.exclude(role=Membership.Role.VIEWER).exists()


class Membership(models.Model):
    class Role(models.TextChoices):
        VIEWER = "viewer"
        ANALYST = "analyst"

    project = models.ForeignKey(Project, models.CASCADE, related_name="memberships")
    account = models.ForeignKey(Account, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=20, choices=Role, default=Role.ANALYST)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "account"], name="one_role_in_a_project")]

    def __str__(self) -> str:
        return f"{self.account} in {self.project}"
