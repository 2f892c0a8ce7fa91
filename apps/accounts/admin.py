"""Accounts and projects in Django's admin, under the same rules and log as on a team's page."""

from collections.abc import Iterable
from typing import Any

from django.contrib import admin
from django.contrib.auth.admin import UserAdmin
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db import transaction
from django.forms import BaseInlineFormSet
from django.http import HttpRequest

from apps.accounts import members
from apps.accounts.log import Actor
from apps.accounts.models import Account, Membership, Project

admin.site.site_header = admin.site.site_title = "mobilityweb administration"
admin.site.unregister(Group)  # access goes by project


@admin.register(Account)
class AccountAdmin(UserAdmin):
    def save_model(self, request: HttpRequest, obj: Account, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        if "is_active" in form.changed_data and not obj.is_active:
            members.end_access(Actor.of(request), obj)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> tuple[Any, dict[str, int], set[str], list[str]]:
        listing, counts, perms_needed, protected = super().get_deleted_objects(objs, request)
        administrators = Membership.objects.filter(role=Membership.Role.ADMINISTRATOR, account__is_active=True)
        other_admins = administrators.exclude(account__in=objs).values("project")
        for member in administrators.filter(account__in=objs).exclude(project__in=other_admins):
            protected.append(f"“{member.project}” would have no administrator. Make another member one first.")
        return listing, counts, perms_needed, protected

    def delete_model(self, request: HttpRequest, obj: Account) -> None:
        self.delete_queryset(request, [obj])

    @transaction.atomic
    def delete_queryset(self, request: HttpRequest, queryset: Iterable[Account]) -> None:
        for account in queryset:
            for member in account.memberships.all():
                members.remove(Actor.of(request), member)
            account.delete()


class MembershipFormSet(BaseInlineFormSet):
    def clean(self) -> None:
        super().clean()
        if any(self.errors):
            return
        kept = [form.cleaned_data for form in self.forms if form.cleaned_data and not form.cleaned_data["DELETE"]]
        if not any(row["role"] == Membership.Role.ADMINISTRATOR and row["account"].is_active for row in kept):
            raise ValidationError("A project needs an administrator whose account is active.")


class MembershipInline(admin.TabularInline):
    model = Membership
    formset = MembershipFormSet
    extra = 1


@admin.register(Project)
class ProjectAdmin(admin.ModelAdmin):
    list_display = ["name", "created"]
    search_fields = ["name"]
    inlines = [MembershipInline]

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        actor, project = Actor.of(request), form.instance
        before = {member.account: member.role for member in project.memberships.all()}
        super().save_related(request, form, formsets, change)
        after = {member.account: member.role for member in project.memberships.all()}
        for account in after | before:
            members.record_change(actor, project, account, before.get(account), after.get(account))
