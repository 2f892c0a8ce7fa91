"""Writes a project's log: who downloaded, deleted, erased or moved what, and who changed its members."""

from functools import singledispatch
from typing import Any, NamedTuple, Self

from django.db.models import Model
from django.http import HttpRequest

from apps.accounts.models import Invitation, LogEntry, Project

Action = LogEntry.Action


class Actor(NamedTuple):
    account: Any
    way: str = "page"

    @classmethod
    def of(cls, request: HttpRequest) -> Self:
        if token := getattr(request, "auth", None):
            return cls(request.user, f"API, token “{token}”")
        in_admin = request.resolver_match and request.resolver_match.namespace == "admin"
        return cls(request.user, "admin" if in_admin else "page")


def subject_of(row: Model) -> str:
    return f"{getattr(row, 'noun', row._meta.verbose_name)} #{row.pk}"


@singledispatch
def name_of(row: Model) -> str:
    return str(row)


@name_of.register
def _invited(invitation: Invitation) -> str:
    return invitation.email or "Whoever has the link"


def record(actor: Actor, project: Project, action: Action, row: Model, detail: str = "") -> None:
    project.log.create(
        who=str(actor.account), way=actor.way, action=action, subject=subject_of(row), name=name_of(row), detail=detail
    )
