from datetime import timedelta
from typing import Any

from django.db import migrations
from django.db.models import Q

LIFE = timedelta(days=7)


def close_projects(apps: Any, schema_editor: Any) -> None:
    """To the tokens that an account had when the log says that it was removed."""
    tokens, log = apps.get_model("accounts", "Token").objects, apps.get_model("accounts", "LogEntry").objects
    tokens.filter(account__is_active=False).delete()
    for token in tokens.all():
        removals = log.filter(action="removed", subject=f"account #{token.account_id}", created__gt=token.created)
        token.closed_projects.add(*removals.values_list("project", flat=True))


def end_invitations(apps: Any, schema_editor: Any) -> None:
    """Their links were tied to no address, so anyone who was removed since may hold any of them."""
    for invitation in apps.get_model("accounts", "Invitation").objects.all():
        project, sender = invitation.project, invitation.sender
        ends = Q(action="removed") | Q(action="changed", subject=f"account #{sender.pk}")
        if invitation.email:  # a reload made a second link, and the first was used
            for twin in project.log.filter(action="invited", name__iexact=invitation.email):
                ends |= Q(action="added", detail__contains=f"by {twin.subject} from")
        may_invite = sender.is_active and project.memberships.filter(account=sender, role="administrator").exists()
        if not may_invite or project.log.filter(ends, created__gt=invitation.expires - LIFE).exists():
            invitation.delete()


class Migration(migrations.Migration):
    dependencies = [("accounts", "0004_token_closed_projects")]

    operations = [
        migrations.RunPython(close_projects, migrations.RunPython.noop),
        migrations.RunPython(end_invitations, migrations.RunPython.noop),
    ]
