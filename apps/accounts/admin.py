from django.contrib import admin
from django.contrib.auth.admin import UserAdmin
from django.contrib.auth.models import Group

from apps.accounts.models import Account, Membership, Project

admin.site.site_header = admin.site.site_title = "mobilityweb administration"
admin.site.register(Account, UserAdmin)
admin.site.unregister(Group)  # access goes by project


class MembershipInline(admin.TabularInline):
    model = Membership
    extra = 1


@admin.register(Project)
class ProjectAdmin(admin.ModelAdmin):
    list_display = ["name", "created"]
    search_fields = ["name"]
    inlines = [MembershipInline]
