"""Every change to who is in a project. Each is logged, and none leaves the project without an administrator."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.accounts.log import Action, Actor, record
from apps.accounts.models import Account, Invitation, Membership, Project, digest_of

Role = Membership.Role


def require_another_administrator(member: Membership) -> None:
    active = member.project.memberships.filter(role=Role.ADMINISTRATOR, account__is_active=True)
    if list(active) == [member]:
        raise ValidationError(
            f"{member.account} is the only administrator of “{member.project}”. Make another member one first."
        )


def change_role(by: Actor, member: Membership, role: str) -> None:
    if role not in Role.values:
        raise ValidationError(f"Choose one of these roles: {', '.join(Role.values)}.")
    with _locked(member) as current:
        if role != current.role:
            require_another_administrator(current)
            record_change(by, current.project, current.account, current.role, role)
            current.role = role
            current.save(update_fields=["role"])


def remove(by: Actor, member: Membership) -> None:
    with _locked(member) as current:
        require_another_administrator(current)
        record_change(by, current.project, current.account, current.role, None)
        current.delete()


def record_change(
    by: Actor, project: Project, account: Account, was: str | None, role: str | None, how: str = ""
) -> None:
    """Log a change of role, where None is no member, and end what rested on the earlier one."""
    if role is None:
        record(by, project, Action.REMOVED, account, f"was {was}")
        _revoke_all(by, project.invitations.filter(_may_be_held_by(account)), f"as {account} was removed")
        for token in account.tokens.all():
            token.closed_projects.add(project)
    elif was is None:
        record(by, project, Action.ADDED, account, f"as {role}{how}")
        _revoke_all(by, project.invitations.filter(_addressed_to(account.email)), f"as {account} has joined")
    elif was != role:
        record(by, project, Action.CHANGED, account, f"from {was} to {role}")
        _revoke_all(by, project.invitations.filter(sender=account), f"as {account} is no longer an administrator")


@transaction.atomic
def end_access(by: Actor, account: Account) -> None:
    """For an account that is made inactive, so that making it active again brings back no link and no token."""
    held = Invitation.objects.filter(_may_be_held_by(account), project__memberships__account=account)
    _revoke_all(by, held, f"as {account} was made inactive")
    account.tokens.all().delete()


@transaction.atomic
def invite(by: Actor, project: Project, role: str, email: str = "") -> tuple[Invitation, str]:
    """The invitation and the secret of its link, which cannot be had again."""
    secret, now = secrets.token_urlsafe(32), timezone.now()
    project.invitations.filter(expires__lt=now).delete()
    _revoke_all(by, project.invitations.filter(_addressed_to(email)), "as a new one replaces it")
    invitation = project.invitations.create(
        sender=by.account, role=role, email=email, digest=digest_of(secret), expires=now + Invitation.LIFE
    )
    record(by, project, Action.INVITED, invitation, f"as {role}")
    return invitation, secret


@transaction.atomic
def revoke(by: Actor, invitation: Invitation, why: str = "") -> None:
    record(by, invitation.project, Action.REVOKED, invitation, why)
    invitation.delete()


@transaction.atomic
def accept(invitation: Invitation, account: Account) -> None:
    """Call it with the invitation's row locked, so that only one account can use it."""
    project, role, how = invitation.project, invitation.role, f", by {invitation} from {invitation.sender}"
    invitation.delete()
    project.memberships.create(account=account, role=role)
    record_change(Actor(account), project, account, None, role, how)


def _addressed_to(email: str) -> Q:
    return Q(email__iexact=email) & ~Q(email="")


def _may_be_held_by(account: Account) -> Q:
    """A link with no address may be in anyone's hands."""
    return Q(sender=account) | _addressed_to(account.email) | Q(email="")


def _revoke_all(by: Actor, invitations: QuerySet[Invitation], why: str) -> None:
    for invitation in invitations.filter(expires__gt=timezone.now()):
        revoke(by, invitation, why)


@contextmanager
def _locked(member: Membership) -> Iterator[Membership]:
    """The member as they now are. Changes take turns, or two administrators could each count on the other."""
    with transaction.atomic():
        Project.objects.select_for_update(no_key=True).get(pk=member.project_id)
        if not (current := Membership.objects.filter(pk=member.pk).first()):
            raise ValidationError(f"{member.account} is no longer a member.")
        yield current
