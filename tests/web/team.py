"""Accounts, sessions and jobs on the running product."""

from uuid import uuid4

import httpx
from django.conf import settings
from django.core.files.base import ContentFile

from apps.accounts.models import Account, Membership, Project
from apps.accounts.owner import sign_in_path
from apps.catalog.uploads import save_upload
from apps.jobs.registry import all_kinds
from apps.jobs.submit import submit
from tests.web.product import PATIENCE, eventually


class Visitor(httpx.Client):
    def __init__(self, address, account=None):
        super().__init__(base_url=address, timeout=PATIENCE, trust_env=False)
        self.account = account
        self.get(sign_in_path(account) if account else "/sign-in/")
        self.headers["X-CSRFToken"] = self.cookies[settings.CSRF_COOKIE_NAME]

    def post(self, url, **options):
        self.headers["X-CSRFToken"] = self.cookies[settings.CSRF_COOKIE_NAME]  # signing in changes it
        return super().post(url, **options)


def new_account(**fields):
    return Account.objects.create_user(f"account-{uuid4().hex[:8]}", **fields)


def ended(job):
    def has_ended():
        job.refresh_from_db()
        return not job.is_active

    eventually(has_ended)
    return job


class Team:
    """A project of its own, which keeps tests apart without emptying the database."""

    def __init__(self, address):
        self.address = address
        self.owner = new_account()
        self.project = Project.objects.create_for(self.owner, "Study")
        self.visitor = Visitor(address, self.owner)

    def member(self, role):
        account = new_account()
        Membership.objects.create(project=self.project, account=account, role=role)
        return Visitor(self.address, account)

    def outsider(self, **fields):
        account = new_account(**fields)
        Project.objects.create_for(account, "Another study")
        return Visitor(self.address, account)

    def start(self, kind, inputs=None, name="", **parameters):
        return submit(self.owner, self.project, all_kinds()[kind], inputs or {}, parameters, name)

    def finish(self, kind, inputs=None, **parameters):
        job = ended(self.start(kind, inputs, **parameters))
        assert job.state == "succeeded", job.error
        return job

    def upload(self, text, name="traces.csv"):
        return save_upload(self.project, ContentFile(text.encode(), name))

    def dataset(self, text):
        return self.finish("import-traces", {"file": self.upload(text)}).outputs[0].asset.dataset

    def page(self, url, **query):
        response = self.visitor.get(url, params=query or None)
        assert response.status_code == 200
        return response.text
